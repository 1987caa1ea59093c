import type { ReplicaDescriptor, ReplicaLog } from '../log/types.ts';
import type { Emitter } from '../platform/emitter.ts';
import type { Entry, GroupId, LogIndex, Member, Membership, NodeId, ReplicaId, Term } from '../raft/types.ts';
import type { HostTuning } from './tuning.ts';

export { InvariantError } from '../raft/invariant.ts';
export type { Entry, GroupId, LogIndex, Member, Membership, NodeId, ReplicaId, Term };

/** The group that founding creates. Every node of a cluster holds a replica of it. */
export const ROOT_GROUP: GroupId = 'controller';

/** What a Raft group's entries mean. All calls are synchronous. */
export interface StateMachine {
  /** Replaces the whole state: at start, and after an install. */
  restore(state: Uint8Array): void;
  /** Every committed entry, of every type, in order. What it returns goes to the entry's proposer. */
  apply(entry: Entry): unknown;
  snapshot(): Uint8Array;
  /** After each run of `apply` calls, and after `restore`: the moment to wake readers. */
  applied(): void;
  /** `leading`, `leader`, `term` or `linked` changed, or the replica was removed. */
  roleChanged(): void;
  /** The committed start of the log, for a machine that trims it. */
  readonly startOffset?: number;
  /**
   * The leader's `startOffset`, on a follower whose disk is full. The trim entry itself may lie behind
   * records that there is no room for, so this is the only way to learn what may be freed.
   */
  trimmedAhead?(startOffset: number): void;
}

export interface Proposal {
  readonly type: 'records' | 'command';
  readonly payload: Uint8Array;
  readonly offsetCount?: number;
  readonly contentHash?: number;
}

/** `unknown`: this node lost track of the entry, which may yet commit. */
export type Fate = { readonly kind: 'applied'; readonly result: unknown } | { readonly kind: 'unknown' };

/** Where a group's replicas should be. Its leader gets there one safe step at a time. */
export interface Placement extends Membership {
  /** Grows with each change, so that a leader can tell that an earlier one knew a newer placement. */
  readonly version: number;
  /** Members with this id or a higher one are unknown to this placement, so it may not remove them. */
  readonly nextReplicaId: ReplicaId;
  /** The leader hands over to the first of these that is alive, in sync and a voter, unless that is itself. */
  readonly preferredLeaders: readonly NodeId[];
  /** Who stands first when there is no leader, the same on every node. `preferredLeaders`, if absent. */
  readonly succession?: readonly NodeId[];
}

export interface Replica {
  readonly groupId: GroupId;
  readonly replicaId: ReplicaId;
  readonly log: ReplicaLog;
  readonly term: Term;
  readonly leader: NodeId | undefined;
  /** Leader of `term`, with its no-op applied. */
  readonly leading: boolean;
  /** Leading, and not handing over: `propose` may be called. */
  readonly writable: boolean;
  /** Leading, or following a live leader, so that commits will keep arriving. */
  readonly linked: boolean;
  readonly appliedIndex: LogIndex;
  /** As of `appliedIndex`. */
  readonly membership: Membership;
  readonly removed: boolean;
  /** This node's disk is full, or too many of the voters' are: propose no records. */
  readonly disksAreFull: boolean;

  /** Whether the budgets for new writes, the node's and this group's share, have room now. */
  hasRoom(sizeBytes: number): boolean;
  /**
   * Appends an entry at `log.last`. `settled` is called once, in log order, never from inside
   * `propose`, and soon after leadership is lost at the latest.
   */
  propose(proposal: Proposal, settled: (fate: Fate) => void): Entry;
  /**
   * ReadIndex, on a leader or a follower. True once this replica has applied all that was committed
   * before the call; false, in bounded time, if no leader with a quorum could confirm it.
   */
  confirm(): Promise<boolean>;
  /** Remembered while following too. */
  place(placement: Placement): void;
}

/** What a group's leader last told every node. A hint: it may be stale. */
export interface Leadership {
  readonly nodeId: NodeId;
  readonly term: Term;
  /** The committed membership. */
  readonly voters: readonly Pick<Member, 'nodeId' | 'replicaId'>[];
  readonly learners: readonly Pick<Member, 'nodeId' | 'replicaId'>[];
  /** The members that are alive, undamaged and caught up. */
  readonly inSync: readonly NodeId[];
}

/** A replica that has stopped, with its files intact, because it holds another history than its group's leader. */
export interface DivergedReplica {
  readonly nodeId: NodeId;
  readonly groupId: GroupId;
}

/**
 * What is wrong with a slow node's links: a round trip takes too long, too little gets in or out, or no data
 * moves although pings do.
 */
export type Slowness = 'delay' | 'inbound' | 'outbound' | 'stall';

export interface Peer {
  readonly nodeId: NodeId;
  /** Linked, and answering pings. */
  readonly alive: boolean;
  /** From its last handshake. */
  readonly diskId: string | undefined;
  /** It holds no cluster's state, being new or wiped, and waits for `invite`. */
  readonly stranger: boolean;
  /** It is shutting down or slow, or its disk hangs or is full. */
  readonly unfit: boolean;
  /** Its disk is full, so it takes no records. */
  readonly full: boolean;
  /** A healthy majority finds its links too slow for it to lead or serve. */
  readonly slow: Slowness | undefined;
  /** The highest cluster level that its release has, from its last handshake. */
  readonly maxLevel: number | undefined;
  /** The level that its data folder was last known to be ready for. */
  readonly folderLevel: number;
  /** The peer address that it says it has. */
  readonly address: string | undefined;
  /** Its `announcement`, from its last handshake. */
  readonly announcement: Uint8Array | undefined;
}

export interface HostOptions {
  readonly nodeId: NodeId;
  readonly peerListen: string;
  /** The founders, this node included. With neither this nor `join`, the node is a cluster of one. */
  readonly peers?: ReadonlyMap<NodeId, string>;
  readonly join?: string;
  /** Peers must prove that they hold it, unless their socket is `certified`. */
  readonly secret?: Uint8Array;
  /** Refuse peers whose socket is not `certified`, even if there is no secret. */
  readonly requireCertificate?: boolean;
  /** Shown to every peer. A few kilobytes at most. */
  readonly announcement: Uint8Array;
  readonly tuning?: Partial<HostTuning>;
}

/** One node's Raft groups and its links to the other nodes. */
export interface Host {
  readonly nodeId: NodeId;
  readonly diskId: string;
  /** Undefined until the node has founded or joined a cluster. */
  readonly clusterId: string | undefined;
  /** The nodes that founded the cluster, with the addresses that they then gave. */
  readonly founders: readonly (Member & { readonly address: string })[];
  /** The highest level that all founders had. */
  readonly foundingLevel: number;
  /** The earliest that the time can be, by the nodes' wall clocks: 0 until a majority has been heard. */
  timeMs(): number;
  /** The latest that it can be: infinite until a majority has been heard. */
  latestTimeMs(): number;

  /** Attaches the replicas found on disk, then opens the peer listener and links. */
  start(machineFor: (replica: Replica) => StateMachine): Promise<void>;
  /** Hands leaderships over, within a deadline, and takes no new ones. */
  resign(): Promise<void>;
  /** Closes links and timers. The store is the caller's to close. */
  stop(): void;

  replica(groupId: GroupId): Replica | undefined;
  replicas(): Iterable<Replica>;
  /** A new founding replica that is first among `founders` campaigns at once. */
  create(descriptor: ReplicaDescriptor): Replica;
  /** Deletes the replica and its data. */
  remove(groupId: GroupId): void;
  /**
   * Removes a replica of a group that lives on, once its leader is known to hold all that the replica
   * committed. Otherwise the replica has diverged, and stays. A repeated call does nothing.
   */
  retire(groupId: GroupId, removed: () => void): void;
  /** On this node and on those that it is linked to. */
  divergedReplicas(): readonly DivergedReplica[];
  /** A budget has room again, or a leader's handover ended. */
  readonly roomChanged: Emitter;

  /** Undefined if no live node claims to lead the group. */
  leadership(groupId: GroupId): Leadership | undefined;
  readonly leadershipChanged: Emitter<[groupId: GroupId]>;
  /** A request waits for the group to have a leader. After a start, its election then goes ahead of others. */
  needLeader(groupId: GroupId): void;

  /** Also describes this node. */
  peer(nodeId: NodeId): Peer | undefined;
  /** Why any node, itself included, takes that one for slow. It turns clients away until the last has said otherwise. */
  reportedSlow(nodeId: NodeId): Slowness | undefined;
  /** A field of `Peer` changed, or its link or detour was replaced: messages under way may be lost. */
  readonly peerChanged: Emitter<[nodeId: NodeId]>;
  /** The cluster's nodes and their peer addresses. Any other node is refused. Remembered on disk. Call it
   * as the root group applies the change: its applied index dates the list. */
  setPeers(addresses: ReadonlyMap<NodeId, string>): void;
  /** Tells a stranger with that disk to join this cluster as that replica of the root group. */
  invite(member: Member): void;
  /** Whether a forced recovery has gone on without that disk. */
  isGivenUp(diskId: string): boolean;
  /** Makes this node's folder ready for a level, for good. `peerChanged` tells when it is. */
  raiseFolder(level: number): void;

  /** Of the link to the node, or else of a detour through another. Undefined while there is neither. */
  linkEpoch(nodeId: NodeId): number | undefined;
  /** Whether that node is linked to all that this one is, and to one that this one reaches by a detour. */
  isBetterLinked(nodeId: NodeId): boolean;
  /** Whether that node, or the relay to it, is so far behind in reading that more should not be sent. */
  isBackedUp(nodeId: NodeId): boolean;
  /** Within one link epoch, messages arrive once and in order. False, and not sent, if there is no epoch. */
  send(nodeId: NodeId, chunks: readonly Uint8Array[]): boolean;
  readonly received: Emitter<[from: NodeId, message: Uint8Array]>;
}
