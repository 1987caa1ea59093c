/**
 * Checks Raft's rules at the moment that each could be broken: when a replica writes to its log, sends
 * a vote or an append reply, or applies an entry. It listens in on those calls and changes none.
 */
import type { Broker } from '../../../src/broker/broker.ts';
import type { LogWrite, ReplicaLog } from '../../../src/log/types.ts';
import { Emitter } from '../../../src/platform/emitter.ts';
import type { Entry, GroupId, Member, NodeId } from '../../../src/raft/types.ts';
import { decodeMembership } from '../../../src/replication/groups/codec.ts';
import type { ItemInput } from '../../../src/replication/groups/generated/envelope.js';
import { RaftReplica } from '../../../src/replication/groups/raft-replica.ts';
import type { Replica } from '../../../src/replication/types.ts';
import { simulatedBytes } from '../platform/bytes.ts';
import { READ_ERRNOS } from '../platform/drive.ts';
import type { SimProcess, World } from '../platform/index.ts';
import { Durability } from './durability.ts';
import { watchFencing } from './fencing.ts';
import { LastingVotes } from './lasting-votes.ts';
import { Ledger } from './ledger.ts';
import { requireLinkBudget } from './link-budgets.ts';
import { Lives } from './lives.ts';
import { ReplicaRules } from './replica-rules.ts';
import { Violation } from './violation.ts';

/** Encoding a state machine's whole state is dear, and a difference does not go away. */
const HASH_EVERY_ENTRIES = 4;

export function asRaftReplica(replica: Replica): RaftReplica {
  if (replica instanceof RaftReplica) return replica;
  throw new Error('the monitor knows only replicas that are a RaftReplica');
}

export class Monitor {
  readonly ledgers = new Map<GroupId, Ledger>();
  readonly durability = new Durability();
  /** How often each rare state was reached. */
  readonly reached: Record<string, number> = {};
  /** Raft messages of any kind, which pings are not. */
  messageCount = 0;
  /** Fires as a node asks for a vote or grants one. */
  readonly voting = new Emitter<[nodeId: NodeId]>();
  /** Fires as a replica is created or recovered. */
  readonly adopted = new Emitter<[group: RaftReplica]>();
  private readonly lives = new Lives();
  private readonly rules = new Map<RaftReplica, ReplicaRules>();
  private readonly votes = new Map<RaftReplica['node'], LastingVotes>();
  readonly started = new Emitter<[broker: Broker, process: SimProcess]>();
  private readonly fail = (error: unknown): void => this.world.scheduler.fail(error);

  constructor(private readonly world: World) {}

  ledger(groupId: GroupId): Ledger {
    const ledger = this.ledgers.get(groupId) ?? new Ledger(groupId);
    this.ledgers.set(groupId, ledger);
    return ledger;
  }

  note(state: string): void {
    this.reached[state] = (this.reached[state] ?? 0) + 1;
  }

  watch(broker: Broker, process: SimProcess): void {
    const { host, store } = broker;
    this.started.emit(broker, process);
    this.check(process, () => this.durability.watch(host.nodeId, host.diskId, process.machine.disk));
    const damaged = ({ descriptor, damage }: ReplicaLog): void => {
      const unharmed = damage.every(({ unreadable }) => unreadable && READ_ERRNOS.includes(unreadable));
      if (unharmed || this.durability.isExcused(host.diskId)) return;
      this.fail(new Violation('a disk that nobody harmed has no damage', { ...descriptor, damage }));
    };
    for (const log of store.logs()) damaged(log);
    store.damaged.on(damaged);
    const watched = new Set<object>();
    const adopt = (replica: Replica): Replica => {
      const group = asRaftReplica(replica);
      if (!watched.has(group.node)) this.watchMessages(group, process);
      if (!watched.has(group)) this.watchGroup(group, process);
      watched.add(group).add(group.node);
      return replica;
    };
    for (const replica of host.replicas()) adopt(replica);
    const create = host.create.bind(host);
    host.create = (descriptor) => adopt(create(descriptor));
  }

  /** A client may hear only of records that are committed, and so durable on a majority. */
  requireCommitted(groupId: GroupId, offset: number, what: string): void {
    if (offset < this.ledger(groupId).committedEnd) return;
    this.fail(new Violation(`only committed records are ${what}`, { groupId, offset }));
  }

  private check(process: SimProcess, look: () => void): void {
    try {
      if (process.alive) look();
    } catch (error) {
      this.fail(error);
    }
  }

  private watchGroup(group: RaftReplica, process: SimProcess): void {
    const { log, machine } = group;
    const ledger = this.ledger(group.groupId);
    this.check(process, () => this.lives.begin(group, this.durability.isExcused(group.node.store.diskId)));
    const rules = new ReplicaRules(group, (look) => this.check(process, look));
    this.rules.set(group, rules);
    this.adopted.emit(group);
    const write = log.write.bind(log);
    log.write = (change, durable) => {
      this.check(process, () => this.writing(group, ledger, change));
      write(change, durable);
    };
    if (machine === undefined) return;
    watchFencing(machine, (look) => this.check(process, look));
    const apply = machine.apply.bind(machine);
    machine.apply = (entry) => {
      this.check(process, () => this.applying(group, ledger, entry));
      this.check(process, () => rules.committed());
      const result = apply(entry);
      if (entry.index % HASH_EVERY_ENTRIES !== 0) return result;
      this.check(process, () => ledger.reachedState(entry.index, simulatedBytes.crc32c(machine.snapshot())));
      return result;
    };
  }

  private writing(group: RaftReplica, ledger: Ledger, { truncateFrom, entries = [] }: LogWrite): void {
    const { log, raft } = group;
    if (truncateFrom !== undefined) {
      this.note('a log was truncated');
      ledger.truncating(log, truncateFrom);
    }
    const [first] = entries;
    if (first === undefined) return;
    if (raft?.role === 'leader' && first.index === raft.termStartIndex) ledger.elected(log, first.term);
    let previousTerm = log.termAt(first.index - 1);
    for (const entry of entries) {
      ledger.wrote(entry, previousTerm);
      this.lives.wrote(group, entry);
      previousTerm = entry.term;
    }
  }

  private applying(group: RaftReplica, ledger: Ledger, entry: Entry): void {
    if (!ledger.applied(entry, group.term)) return;
    const before = ledger.membership ?? group.membership;
    ledger.membership = group.membership;
    if (entry.type === 'membership') this.note('a membership change committed');
    if (entry.term < group.term) this.note('an entry committed in a later term');
    // A follower may apply first, and lack the membership under which its leader counted.
    const later = new Set([...group.log.membershipEntries, ...ledger.membershipEntriesOf(group.term)]);
    const memberships = [before, ...[...later].filter((it) => it.index >= entry.index).map(decodeMembership)];
    this.durability.requireMajority(group.groupId, memberships, entry).catch(this.fail);
  }

  private watchMessages({ node }: RaftReplica, process: SimProcess): void {
    const { outbox, groups } = node;
    this.votes.set(node, new LastingVotes(process, () => this.durability.isExcused(node.store.diskId)));
    const send = outbox.send.bind(outbox);
    outbox.send = (nodeId, item, body) => {
      const group = item.groupId ? groups.get(item.groupId) : undefined;
      if (group) this.check(process, () => this.sending(group, item));
      if (item.append && body) this.check(process, () => requireLinkBudget(node, nodeId));
      return send(nodeId, item, body);
    };
  }

  private sending(group: RaftReplica, item: ItemInput): void {
    const { groupId, replicaId, node, log } = group;
    this.rules.get(group)?.sending(item);
    this.messageCount++;
    const self: Member = { replicaId, nodeId: node.nodeId, diskId: node.store.diskId };
    const ledger = this.ledger(groupId);
    const index = item.appended?.matchIndex ?? 0;
    const term = log.termAt(index);
    if (index > 0 && term !== undefined) {
      const claim = { index, term, entry: ledger.entryAt(index, term) };
      this.durability.requireEntry(groupId, self, claim).catch(this.fail);
    }
    const ballot = item.vote ?? (item.voteReply?.granted ? item.voteReply : undefined);
    if (ballot) {
      const candidate = item.vote ? replicaId : (ballot.to ?? 0);
      ledger.voted(replicaId, ballot.term ?? 0, candidate);
      this.durability.requireVote(groupId, self, ballot.term ?? 0, candidate).catch(this.fail);
      this.votes.get(node)?.voted(group, ballot.term ?? 0, candidate);
      this.voting.emit(node.nodeId);
    }
    if (item.diverged)
      throw new Violation('a replica diverges only if a majority forgot', { groupId, ...self });
    if (item.mismatch) this.note('an append did not fit');
    if (item.takeOver) this.note('a leadership was handed over');
    if (item.appended?.full) this.note('a follower had no room');
  }
}
