import { FOLDER_VERSION } from './versions.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** Every size and pace of the store. Tests shrink them, so that rare steps happen all the time. */
export interface StoreTuning {
  /** Also the node's highest cluster level. The simulator lowers it, to stand in for an older release. */
  readonly maxFolderVersion: number;
  /** A segment that gains this much in one round is synced itself, and the frame only refers to it. */
  readonly bulkBytes: number;
  /** Frames start at multiples of this, so that no write tears the frame before. Fixed with the folder. */
  readonly sectorBytes: number;
  /** Journal files grow from the first size to the full one, so that a new node starts at once. */
  readonly firstJournalFileBytes: number;
  readonly journalFileBytes: number;
  /** After this much silence an empty frame proves the last round durable. */
  readonly idleMs: number;

  /** Inline bytes go to their segment once it is owed this many... */
  readonly writePieceBytes: number;
  /** ...or all segments together this many. */
  readonly writeBehindBytes: number;
  /** A log's newest segment has no file while it is this small: checkpoints carry it. */
  readonly residentBytes: number;

  /** A checkpoint starts at the first of these four limits, which bound the work of a restart. */
  readonly checkpointJournalBytes: number;
  readonly checkpointBulkBytes: number;
  readonly checkpointEntries: number;
  readonly checkpointMs: number;
  /** With less unchanged state than this, a checkpoint holds all of it and names no idle file. */
  readonly minIdleFileBytes: number;
  readonly maxIdleFileMs: number;

  /** Until a log is configured. */
  readonly segmentBytes: number;
  /** The largest segment of a log that is released behind its snapshots, unless those are large. */
  readonly stateSegmentBytes: number;
  readonly indexIntervalBytes: number;
  /** A growing segment's index goes to its file in pieces of this many marks. */
  readonly indexPieceMarks: number;
  /** How many marks of index files stay in memory. */
  readonly indexCacheMarks: number;
  /** Memory for the newest entries of all logs. With more, bulk buffers live until a full garbage collection. */
  readonly cacheBytes: number;
  readonly openFiles: number;
  /** How much long work reads at a time. */
  readonly sliceBytes: number;

  readonly freeFloorBytes: number;
  /** Given up to the journal and the checkpoint when the disk is full. */
  readonly reserveBytes: number;
  /** How often free space, the checkpoint's age and waiting releases are looked at. */
  readonly upkeepMs: number;

  /** Memory for the keys of one compaction pass. A node runs one pass at a time. */
  readonly compactionKeyBytes: number;
  /** Younger segments are left alone, since a follower that lacks their end would need an install. */
  readonly compactionDelayMs: number;
  /** A pass with little to gain waits until rewriting the log averages no more than this. */
  readonly compactionIdleBytesPerSecond: number;

  /** 0 turns the scrub off. */
  readonly scrubBytesPerSecond: number;
  readonly scrubStartMs: number;
  readonly scrubPauseMs: number;
}

export const DEFAULT_TUNING: StoreTuning = {
  maxFolderVersion: FOLDER_VERSION,
  bulkBytes: 64 * KIB,
  sectorBytes: 4 * KIB,
  firstJournalFileBytes: MIB,
  journalFileBytes: 16 * MIB,
  idleMs: 50,
  writePieceBytes: 256 * KIB,
  writeBehindBytes: 16 * MIB,
  residentBytes: KIB,
  checkpointJournalBytes: 64 * MIB,
  checkpointBulkBytes: 256 * MIB,
  checkpointEntries: 100_000,
  checkpointMs: 30_000,
  minIdleFileBytes: 64 * KIB,
  maxIdleFileMs: 3_600_000,
  segmentBytes: 128 * MIB,
  stateSegmentBytes: 4 * MIB,
  indexIntervalBytes: 64 * KIB,
  indexPieceMarks: 32,
  indexCacheMarks: 100_000,
  cacheBytes: 8 * MIB,
  openFiles: 1536,
  sliceBytes: 256 * KIB,
  freeFloorBytes: 128 * MIB,
  reserveBytes: 8 * MIB,
  upkeepMs: 1000,
  compactionKeyBytes: 64 * MIB,
  compactionDelayMs: 1000,
  compactionIdleBytesPerSecond: 256 * KIB,
  scrubBytesPerSecond: 4 * MIB,
  scrubStartMs: 5000,
  scrubPauseMs: 600_000,
};
