import type { ReplicaLog } from '../../log/types.ts';
import type { LogChange, WriteId } from '../../raft/environment.ts';
import { Raft } from '../../raft/raft.ts';
import {
  type Entry,
  type Fate,
  type GroupId,
  InvariantError,
  type LogIndex,
  type Membership,
  type NodeId,
  type Placement,
  type Proposal,
  type Replica,
  type ReplicaId,
  type StateMachine,
  type Term,
} from '../types.ts';
import { Applier } from './applier.ts';
import { costOf, Holdings } from './budgets.ts';
import { entryAfter, NO_ENTRIES } from './codec.ts';
import { Confirmations } from './confirmations.ts';
import { GroupEnvironment } from './environment.ts';
import type { Node } from './node.ts';
import type { Scheduled } from './scheduler.ts';

/**
 * One replica: the Raft core, its log and its state machine. The core's effects only leave notes
 * here, and `work` acts on them in the node's next turn, so nothing re-enters the core.
 */
export class RaftReplica implements Replica, Scheduled {
  readonly node: Node;
  readonly log: ReplicaLog;
  readonly applier: Applier;
  readonly holdings = new Holdings();
  /** Undefined once the replica is removed or the node has stopped, which makes late callbacks inert. */
  raft: Raft | undefined;
  machine: StateMachine | undefined;
  removed = false;
  /** It is to be removed, once its group is known to hold all that it does. */
  retiring = false;
  placement: Placement | undefined;
  confirmations: Confirmations | undefined;
  /** The other replicas that have reported damage, by node. */
  damagedPeers: Map<NodeId, ReplicaId> | undefined;
  /** The end of the log when the membership or the leader last changed. */
  backlogIndex: LogIndex = 0;
  /** This follower has refused records for lack of disk space, and taken none since. */
  starved = false;
  flushRequested = false;
  /** The term for which the state machine has been told that it leads, or 0. */
  private ledTerm: Term = 0;
  private toldTerm: Term;
  private toldLeader: NodeId | undefined;
  private toldLinked = false;
  private wasTransferring = false;
  private visiting = false;
  private reviewRequested = false;

  constructor(node: Node, log: ReplicaLog) {
    this.node = node;
    this.log = log;
    this.toldTerm = log.ballot.term;
    this.applier = new Applier(this);
    this.raft = new Raft(log, new GroupEnvironment(this), node.tuning);
  }

  get groupId(): GroupId {
    return this.log.descriptor.groupId;
  }

  get replicaId(): ReplicaId {
    return this.log.descriptor.replicaId;
  }

  get term(): Term {
    return this.raft?.term ?? this.toldTerm;
  }

  get leader(): NodeId | undefined {
    return this.raft?.leader?.nodeId;
  }

  get leading(): boolean {
    return this.raft?.role === 'leader' && this.raft.term === this.ledTerm;
  }

  get writable(): boolean {
    return this.leading && !this.raft?.transferring;
  }

  get linked(): boolean {
    const { leader } = this;
    if (leader === this.node.nodeId) return this.leading;
    return leader !== undefined && !this.applier.blocked && !(this.starved && this.node.diskFull);
  }

  get appliedIndex(): LogIndex {
    return this.applier.index;
  }

  get membership(): Membership {
    return this.applier.membership;
  }

  get disksAreFull(): boolean {
    return this.node.diskFull || this.node.fullDisks.blockMajority(this.membership);
  }

  hasRoom(sizeBytes: number): boolean {
    return this.node.budgets.admitsWrite(this, sizeBytes);
  }

  propose(proposal: Proposal, settled: (fate: Fate) => void): Entry {
    const { raft, node } = this;
    if (!raft || !this.writable)
      throw new InvariantError('only a writable replica takes proposals', this.log.descriptor);
    const entry = entryAfter(
      node.platform.bytes,
      this.log.last,
      raft.term,
      node.mesh.clock.earliestMs(),
      proposal,
    );
    this.applier.expect(entry, settled);
    raft.propose(entry);
    return entry;
  }

  confirm(): Promise<boolean> {
    if (!this.raft) return Promise.resolve(false);
    this.node.starter.hurry(this);
    this.confirmations ??= new Confirmations(this.node);
    this.visit();
    return this.confirmations.join();
  }

  place(placement: Placement): void {
    if (placement.version < (this.placement?.version ?? 0)) return;
    this.placement = placement;
    if (this.raft?.role === 'leader') this.changed();
  }

  /** A report ends with its replica: one that is removed while damaged never takes it back. */
  isDamagedAt(nodeId: NodeId): boolean {
    const reporter = this.damagedPeers?.get(nodeId);
    if (reporter === undefined || !this.raft) return false;
    const { voters, learners } = this.raft.membership;
    return [...voters, ...learners].some(({ replicaId }) => replicaId === reporter);
  }

  attach(machine: StateMachine): void {
    this.machine = machine;
    this.log.captureWith(() => this.applier.capture(machine));
    if (this.log.snapshot) this.applier.restore(machine, this.log.snapshot);
  }

  /** Falls silent for good, and fails whatever waits. */
  close(): void {
    this.toldTerm = this.term;
    this.raft = undefined;
    this.applier.abandon();
    this.applier.dropTail();
    this.confirmations?.abandon();
    // A destroyed log may never report its last writes as durable.
    this.node.budgets.release(this, 'led', this.holdings.led);
    this.node.budgets.release(this, 'followed', this.holdings.followed);
    this.machine?.roleChanged();
  }

  persist(write: WriteId, change: LogChange): void {
    const { budgets } = this.node;
    const reason = this.raft?.role === 'leader' ? 'led' : 'followed';
    let sizeBytes = 0;
    if (change.truncateFrom !== undefined) this.applier.dropTail();
    if (change.entries) {
      for (const entry of change.entries) sizeBytes += costOf(entry);
      this.applier.appended(change.entries);
      budgets.hold(this, reason, sizeBytes);
    }
    // The turn that sends a leader's entries then comes before the round that writes them: followers take longer.
    if (reason === 'led') this.visit();
    this.log.write(change, () => {
      if (!this.raft) return;
      budgets.release(this, reason, sizeBytes);
      this.raft.persisted(write);
    });
  }

  /** Yields no entries if the read fails. The store reports damage by itself. */
  async tryRead(from: LogIndex, through: LogIndex, maxBytes: number): Promise<readonly Entry[]> {
    try {
      return from > this.log.last.index
        ? NO_ENTRIES
        : await this.log.readEntries(from, Math.min(through, this.log.last.index), maxBytes);
    } catch (error) {
      this.node.noteFailure(this, error, 'cannot read entries for a peer');
      return NO_ENTRIES;
    }
  }

  visit(): void {
    if (this.visiting) return;
    this.visiting = true;
    this.node.scheduler.visit(this);
  }

  /** Asks for a fresh look at the role, the membership and who is in sync. */
  changed(): void {
    this.reviewRequested = true;
    this.visit();
  }

  tick(): boolean {
    return this.raft?.tick() ?? false;
  }

  work(): void {
    const { raft, machine } = this;
    this.visiting = false;
    if (!raft || !machine) return;
    this.confirmations?.ask(raft);
    if (this.flushRequested) {
      this.flushRequested = false;
      raft.flush();
    }
    const { startOffset } = machine;
    this.applier.advance(machine, raft.commitIndex);
    if (machine.startOffset !== startOffset) this.reviewRequested = true;
    if (this.reviewRequested && this.raft) this.review(raft, machine);
    this.confirmations?.applied(this.applier.index);
    if (this.confirmations?.idle) this.confirmations = undefined;
  }

  private review(raft: Raft, machine: StateMachine): void {
    const { node } = this;
    this.reviewRequested = false;
    const ledBefore = this.ledTerm;
    // All that committed has just been applied, so after a handover nothing is left to give up on.
    if (ledBefore !== 0 && !this.leading) {
      this.ledTerm = 0;
      this.applier.abandon();
    }
    if (this.ledTerm === 0 && this.applier.index >= (raft.termStartIndex ?? Number.POSITIVE_INFINITY)) {
      this.ledTerm = raft.term;
      this.backlogIndex = this.applier.index;
      node.platform.counters.add('leaderChanges', 1);
    }
    const { term, leader, linked } = this;
    if (
      this.ledTerm !== ledBefore ||
      term !== this.toldTerm ||
      leader !== this.toldLeader ||
      linked !== this.toldLinked
    ) {
      this.toldTerm = term;
      this.toldLeader = leader;
      this.toldLinked = linked;
      machine.roleChanged();
    }
    node.leaderships.publish(this);
    if (machine.startOffset) this.tellFullFollowers(raft, machine.startOffset);
    if (raft.role === 'leader') node.steering.consider(this);
    else node.steering.forgive(this);
    if (this.wasTransferring && !raft.transferring) node.budgets.wakeWriters();
    this.wasTransferring = raft.transferring;
  }

  private tellFullFollowers(raft: Raft, startOffset: number): void {
    const { node, groupId } = this;
    for (const { member } of raft.followers) {
      if (node.memberLink(member.nodeId, member.diskId)?.full)
        node.outbox.send(member.nodeId, { groupId, startOffset });
    }
  }
}
