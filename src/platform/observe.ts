type LogMethod = (fields: object, message: string) => void;

/** The part of pino that the broker uses. Users' text goes in `fields`, never in `message`. */
export interface Logger {
  readonly debug: LogMethod;
  readonly info: LogMethod;
  readonly warn: LogMethod;
  readonly error: LogMethod;
}

export type CounterName =
  | 'producedRecords'
  | 'producedBytes'
  | 'deliveredRecords'
  | 'deliveredBytes'
  | 'backedUpBytes'
  | 'restoredBytes'
  | 'refusedWrites'
  | 'quotaDelayedWrites'
  | 'quotaRefusedConnections'
  | 'journalRounds'
  | 'checkpoints'
  | 'checkpointBytes'
  | 'compactions'
  | 'keyReads'
  | 'keyIndexSaves'
  | 'keyIndexMerges'
  | 'keyIndexRebuilds'
  | 'elections'
  | 'leaderChanges'
  | 'snapshotsInstalled'
  | 'damageFound'
  | 'repairs'
  | 'rebalances'
  | 'offsetCommits'
  | 'transactionsCommitted'
  | 'transactionsAborted'
  | 'transactionsTimedOut'
  | 'jobsAcknowledged'
  | 'jobsFailed'
  | 'jobsLost'
  | 'leasesLapsed'
  | 'deadLetters';

export type DurationName = 'commit' | 'sync';

/** What the console charts. Totals are since the process started. */
export interface Load {
  readonly uptimeMs: number;
  readonly producedRecords: number;
  readonly producedBytes: number;
  readonly deliveredRecords: number;
  readonly deliveredBytes: number;
  readonly commitP50Us: number | null;
  readonly commitP99Us: number | null;
  readonly syncP50Us: number | null;
  readonly syncP99Us: number | null;
  readonly connections: number;
}

export interface Counters {
  /** Absent where nothing is kept. */
  load?(): Load;
  /** With `topicId`, it counts for that topic too. */
  add(name: CounterName, amount: number, topicId?: string): void;
  time(name: DurationName, durationMs: number): void;
}

const ignore = (): void => {};
export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
export const noCounters: Counters = { add: ignore, time: ignore };
