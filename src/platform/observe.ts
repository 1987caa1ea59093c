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
  | 'refusedWrites'
  | 'journalRounds'
  | 'checkpoints'
  | 'compactions'
  | 'elections'
  | 'leaderChanges'
  | 'snapshotsInstalled'
  | 'damageFound'
  | 'repairs'
  | 'rebalances'
  | 'offsetCommits';

export type DurationName = 'commit' | 'sync';

export interface Counters {
  add(name: CounterName, amount: number): void;
  time(name: DurationName, durationMs: number): void;
}

const ignore = (): void => {};
export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
export const noCounters: Counters = { add: ignore, time: ignore };
