import { DEFAULT_RAFT_OPTIONS, type RaftOptions } from '../../../src/raft/environment.ts';
import type { Message, SnapshotOffer } from '../../../src/raft/messages.ts';
import type { Entry, Member, NodeId } from '../../../src/raft/types.ts';
import { SeededRandom } from '../../sim/platform/random.ts';
import { Peer } from './peer.ts';
import { Safety } from './safety.ts';

export interface Packet {
  readonly from: NodeId;
  readonly to: NodeId;
  readonly message: Message;
}

export interface Transfer {
  readonly from: NodeId;
  readonly to: NodeId;
  readonly offer: SnapshotOffer;
  readonly entries: readonly Entry[];
  ended(): void;
}

const MAX_SETTLE_ROUNDS = 2000;
const MAX_TICKS = 1000;

/** One Raft group on nodes 1 to `size`, with nothing happening unless the test says so. */
export class Group {
  readonly safety = new Safety();
  readonly options: RaftOptions;
  readonly inFlight: Packet[] = [];
  readonly transfers: Transfer[] = [];
  /** Every packet posted, lost or not. */
  readonly sent: Packet[] = [];
  /** Packets that match are lost, and no link notices. */
  drop: (packet: Packet) => boolean = () => false;
  preferredLeaders: readonly NodeId[] = [];
  private readonly byNode = new Map<NodeId, Peer>();
  private readonly blocked = new Set<string>();
  private readonly source: SeededRandom;
  private lastEpoch = 0;

  constructor(size: number, options: Partial<RaftOptions> = {}, seed = 1) {
    this.options = { ...DEFAULT_RAFT_OPTIONS, ...options };
    this.source = new SeededRandom(seed);
    const founders = Array.from({ length: size }, (_, position) => memberOf(position + 1, position + 1));
    for (const member of founders) this.place(member, founders);
    for (const peer of this.peers) {
      for (const other of this.peers) if (other !== peer) peer.epochs.set(other.id, ++this.lastEpoch);
      peer.raft.start();
    }
  }

  get peers(): Peer[] {
    return [...this.byNode.values()];
  }

  /** The leader of the highest term. */
  get leader(): Peer | undefined {
    return this.peers.filter((peer) => peer.leads).sort((one, other) => other.raft.term - one.raft.term)[0];
  }

  get asleep(): boolean {
    return this.peers.every((peer) => !peer.awake);
  }

  find(id: NodeId): Peer | undefined {
    return this.byNode.get(id);
  }

  at(id: NodeId): Peer {
    const peer = this.find(id);
    if (!peer) throw new Error(`no node ${id}`);
    return peer;
  }

  random(): number {
    return this.source.fraction();
  }

  /** Starts an empty replica with a new id on that node, in place of any earlier one. */
  create(id: NodeId): Peer {
    if (this.find(id)?.up) this.crash(id);
    const peer = this.place(memberOf(id, this.safety.replicas.size + 1), []);
    this.restart(id);
    return peer;
  }

  crash(id: NodeId, survivingWrites = 0): void {
    this.at(id).losePower(survivingWrites);
    this.noticeLinks();
  }

  restart(id: NodeId): void {
    const peer = this.at(id);
    peer.up = true;
    peer.raft.start();
    this.noticeLinks();
  }

  /** Blocks one direction. Nobody knows until `noticeLinks`. */
  block(from: NodeId, to: NodeId): void {
    this.blocked.add(`${from}>${to}`);
  }

  isolate(id: NodeId, others = this.peers.map((peer) => peer.id)): void {
    for (const other of others) {
      this.block(id, other);
      this.block(other, id);
    }
    this.noticeLinks();
  }

  heal(): void {
    this.blocked.clear();
    this.drop = () => false;
    this.noticeLinks();
  }

  /** Has these nodes' pings find out which links work, both ways. */
  noticeLinks(peers = this.peers): void {
    const changes: [Peer, Peer][] = [];
    for (const peer of peers.filter(({ up }) => up)) {
      for (const other of this.peers) {
        const works =
          other !== peer && other.up && this.isOpen(peer.id, other.id) && this.isOpen(other.id, peer.id);
        if (works === peer.epochs.has(other.id)) continue;
        if (works) peer.epochs.set(other.id, ++this.lastEpoch);
        else peer.epochs.delete(other.id);
        changes.push([peer, other]);
      }
    }
    for (const [peer, other] of changes) peer.raft.linkChanged(other.id, !other.up);
  }

  /** One end of a link is replaced, too quickly to be seen down. */
  renewLink(peer: Peer, other: NodeId): void {
    if (!peer.epochs.has(other)) return;
    peer.epochs.set(other, ++this.lastEpoch);
    peer.raft.linkChanged(other, false);
  }

  post(packet: Packet): void {
    this.sent.push(packet);
    this.inFlight.push(packet);
  }

  deliver(packet: Packet): void {
    const peer = this.find(packet.to);
    if (peer?.up && this.isOpen(packet.from, packet.to) && !this.drop(packet)) {
      peer.raft.receive(packet.from, packet.message);
    }
  }

  carry({ from, to, offer, entries, ended }: Transfer): void {
    const peer = this.find(to);
    if (peer?.up && this.isOpen(from, to)) peer.install(from, offer, entries);
    ended();
  }

  /** Runs disks and the network until nothing is left to do, in no time. Throws if that never happens. */
  settle(): void {
    for (let round = 0; round < MAX_SETTLE_ROUNDS; round++) if (!this.runRound()) return;
    throw new Error(`the replicas never stop talking: ${JSON.stringify(this.sent.slice(-6))}`);
  }

  tick(count = 1): void {
    this.settle();
    for (let tick = 0; tick < count; tick++) {
      for (const peer of this.peers) peer.tick();
      this.settle();
    }
  }

  /** Lets time pass until the condition holds, and returns how many ticks that took. */
  until(condition: () => boolean): number {
    this.settle();
    for (let ticks = 0; ticks < MAX_TICKS; ticks++) {
      if (condition()) return ticks;
      this.tick();
    }
    throw new Error(`never came true: ${condition}`);
  }

  sleep(): void {
    this.until(() => this.asleep);
  }

  /** Has that node campaign until it wins, while time stands still for the others. */
  elect(id: NodeId): void {
    const peer = this.at(id);
    for (let ticks = 0; ticks < MAX_TICKS && !peer.leads; ticks++) {
      peer.raft.campaign();
      this.settle();
      peer.tick();
    }
    if (!peer.leads) throw new Error(`node ${id} cannot win`);
  }

  commit(id: NodeId, text: string): Entry {
    const entry = this.at(id).propose(text);
    this.until(() => this.safety.isCommitted(entry));
    return entry;
  }

  private runRound(): boolean {
    let busy = this.inFlight.length + this.transfers.length > 0;
    for (const packet of this.inFlight.splice(0)) this.deliver(packet);
    for (const transfer of this.transfers.splice(0)) this.carry(transfer);
    for (const peer of this.peers) {
      const syncs = !peer.diskHangs && peer.log.unsynced.length > 0;
      busy ||= syncs || peer.flushDue || peer.loads.length > 0;
      for (const load of peer.loads.splice(0)) load();
      if (peer.flushDue) peer.flush();
      if (syncs) peer.log.sync();
    }
    return busy;
  }

  private isOpen(from: NodeId, to: NodeId): boolean {
    return !this.blocked.has(`${from}>${to}`);
  }

  private place(member: Member, founders: readonly Member[]): Peer {
    const peer = new Peer(this, member, founders);
    this.byNode.set(member.nodeId, peer);
    this.safety.replicas.set(member.replicaId, peer);
    return peer;
  }
}

function memberOf(nodeId: NodeId, replicaId: number): Member {
  return { nodeId, replicaId, diskId: `disk-${replicaId}` };
}

/** A group that node 1 leads in term 1, fast asleep. */
export function sleepingGroup(size = 3, options: Partial<RaftOptions> = {}): Group {
  const group = new Group(size, options);
  group.sleep();
  group.sent.length = 0;
  return group;
}

/** Has the leader add a new replica on that node as a learner. */
export function addLearner(group: Group, leader: Peer, nodeId: NodeId): Peer {
  const learner = group.create(nodeId);
  const { voters, learners } = leader.raft.membership;
  leader.raft.changeMembership({ voters, learners: [...learners, learner.member] });
  return learner;
}

export function setRole(leader: Peer, member: Member, role: 'voter' | 'learner' | 'removed'): void {
  const others = (members: readonly Member[]): Member[] =>
    members.filter(({ replicaId }) => replicaId !== member.replicaId);
  const next = {
    voters: others(leader.raft.membership.voters),
    learners: others(leader.raft.membership.learners),
  };
  if (role !== 'removed') next[`${role}s`].push(member);
  leader.raft.changeMembership(next);
}
