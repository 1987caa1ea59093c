import { DEFAULT_RAFT_OPTIONS, type RaftOptions } from '../raft/environment.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** Every timing and size of a host. All nodes of a cluster should have the same. */
export interface HostTuning extends RaftOptions {
  readonly pingMs: number;
  /** A peer that sends no ping for this long is taken for dead. */
  readonly suspectMs: number;
  /** So is one that pings but reads none of the data that waits for it. */
  readonly stuckMs: number;
  /** A link is late while a ping's round trip takes this long, or data waits this much longer than a ping. */
  readonly lateMs: number;
  /** A link that carries this much is busy rather than late, however long its backlog. */
  readonly busyBytesPerSecond: number;
  /** The least time for which a node counts as slow. It doubles with each relapse. */
  readonly blameMs: number;
  readonly handshakeMs: number;
  /** Incoming connections that are not part of a session yet. */
  readonly maxHandshakes: number;
  readonly minRedialMs: number;
  readonly maxRedialMs: number;
  /** How long a joining node puts up with refusals, as news of `cluster add` may be on its way. */
  readonly joinGraceMs: number;
  /** How long a link gets to form again before requests take a detour through another node. */
  readonly detourMs: number;
  /** A relay closes a detour rather than add to a link that has more than this unsent. */
  readonly maxRelayBufferBytes: number;

  /** In handshakes and on ping connections. */
  readonly maxControlFrameBytes: number;
  readonly maxDataFrameBytes: number;
  /** A frame of this size leaves at once, without waiting for the end of the turn. */
  readonly frameBytes: number;
  /** The longest that news of a commit waits for a frame to ride on. */
  readonly newsMs: number;
  /** A link with more than this unsent is reset. */
  readonly maxLinkBufferBytes: number;
  /** A wall clock that has jumped is believed after between one and two times this. */
  readonly clockSettleMs: number;

  readonly tickMs: number;
  /** With more groups awake than this, ticks slow down in proportion, as answers do. */
  readonly groupsPerTick: number;
  /** How many groups get a share of background work before sockets and timers run again. */
  readonly groupsPerTurn: number;
  /** How many groups of a node that has come up look for a leader at once, and how long each counts at most. */
  readonly maxStartingGroups: number;
  readonly startingMs: number;
  /** Each group is audited once in this time, as far as the rate allows. */
  readonly auditMs: number;
  readonly maxAuditsPerSecond: number;
  /** Messages kept for replicas that may be about to be created here. */
  readonly maxEarlyMessages: number;
  /** How long `confirm` waits for this replica to catch up with the leader's answer. */
  readonly confirmMs: number;
  /** A disk that has owed a sync for this long counts as hung. */
  readonly hungMs: number;
  readonly resignMs: number;
  /** The pause between two looks at the leaders that should hand over or change members. */
  readonly steerMs: number;
  readonly handoversPerSteer: number;
  /** A preferred leader gets its groups back once it has been linked for this long. */
  readonly settleMs: number;

  /** Proposed here, and not yet both applied and synced. */
  readonly writeBudgetBytes: number;
  /** Taken from leaders, and not yet synced. */
  readonly followerBudgetBytes: number;
  /** One group's share of either budget. */
  readonly groupBudgetBytes: number;
  /** Held by the store on the way to segments. */
  readonly storeBudgetBytes: number;
  /** Entries are put on a link only while it has less than this unsent. Also its widest window. */
  readonly linkBudgetBytes: number;
  /** A link whose data waits this long to be read gets a window of what it carries in this time. */
  readonly linkLagMs: number;
  readonly firstLinkWindowBytes: number;
  readonly minLinkWindowBytes: number;
  /** An append up to this size need not wait for its turn on a slow link. */
  readonly smallAppendBytes: number;
  /** Old entries are read for a peer only while its link has less than this unsent. */
  readonly catchUpBufferBytes: number;
  /** Reads from disk under way, for applying and again for each peer's catching up. */
  readonly maxColdReads: number;
  /** Snapshots and new replicas' backlogs, sent by this node. */
  readonly moveBytesPerSecond: number;

  /** Snapshots under way to each peer, and from all together. Each holds one chunk in memory. */
  readonly maxTransfers: number;
  readonly chunkBytes: number;
  readonly maxSnapshotStateBytes: number;
  /** How far the transfers to one peer may together fall behind logs that they keep from shrinking. */
  readonly pinBudgetBytes: number;
  readonly pinCheckMs: number;
  /** Between a transfer that was given up for that and the next try. */
  readonly transferPauseMs: number;
  /** How long either side of a transfer or repair waits for the other's next step. */
  readonly exchangeMs: number;
  readonly repairRetryMs: number;
}

export const DEFAULT_HOST_TUNING: HostTuning = {
  ...DEFAULT_RAFT_OPTIONS,
  pingMs: 200,
  suspectMs: 1200,
  stuckMs: 5000,
  lateMs: 1200,
  busyBytesPerSecond: MIB,
  blameMs: 5000,
  handshakeMs: 3000,
  maxHandshakes: 256,
  minRedialMs: 20,
  maxRedialMs: 500,
  joinGraceMs: 3000,
  detourMs: 1000,
  maxRelayBufferBytes: 64 * MIB,

  maxControlFrameBytes: 64 * KIB,
  maxDataFrameBytes: 80 * MIB,
  frameBytes: 256 * KIB,
  newsMs: 5,
  maxLinkBufferBytes: 512 * MIB,
  clockSettleMs: 10_000,

  tickMs: 100,
  groupsPerTick: 400,
  groupsPerTurn: 512,
  maxStartingGroups: 128,
  startingMs: 1000,
  auditMs: 120_000,
  maxAuditsPerSecond: 10,
  maxEarlyMessages: 20_000,
  confirmMs: 3000,
  hungMs: 3000,
  resignMs: 5000,
  steerMs: 100,
  handoversPerSteer: 100,
  settleMs: 1000,

  writeBudgetBytes: 64 * MIB,
  followerBudgetBytes: 128 * MIB,
  groupBudgetBytes: 24 * MIB,
  storeBudgetBytes: 320 * MIB,
  linkBudgetBytes: 64 * MIB,
  linkLagMs: 1000,
  firstLinkWindowBytes: MIB,
  minLinkWindowBytes: 16 * KIB,
  smallAppendBytes: 4 * KIB,
  catchUpBufferBytes: 16 * MIB,
  maxColdReads: 16,
  moveBytesPerSecond: 64 * MIB,

  maxTransfers: 4,
  chunkBytes: MIB,
  maxSnapshotStateBytes: 512 * MIB,
  pinBudgetBytes: 32 * MIB,
  pinCheckMs: 500,
  transferPauseMs: 5000,
  exchangeMs: 30_000,
  repairRetryMs: 1000,
};
