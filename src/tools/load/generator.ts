import { Latencies, type LatencySummary } from './latency.ts';
import { Payloads, type Tally } from './payloads.ts';

/** Sends the run's record number `sequence`, and resolves once it is acknowledged. */
export type Sender = (sequence: number, value: Uint8Array) => Promise<unknown>;

export interface LoadShape {
  readonly recordBytes: number;
  /** The most records that are ever unacknowledged. */
  readonly inFlight: number;
  /** Open loop: records fall due at this rate, and latency counts from then. Absent: as fast as possible. */
  readonly recordsPerSecond?: number;
  /** Sent and checked like the rest, but left out of the figures. */
  readonly warmUpSeconds: number;
  readonly seconds: number;
  /** Ends the run early once this many are sent. */
  readonly maxRecords?: number;
}

export interface Progress {
  readonly elapsedSeconds: number;
  readonly acknowledged: number;
}

export interface LoadHooks {
  /** Ends the run early. What was sent is still awaited. */
  readonly signal?: AbortSignal;
  /** With the time, by `performance.now()`, at which the first record is due. */
  readonly onStart?: (startMs: number) => void;
  /** About once a second. */
  readonly onProgress?: (progress: Progress) => void;
}

export interface LoadResult {
  readonly recordsPerSecond: number;
  /** Of values alone, in millions of bytes. */
  readonly megabytesPerSecond: number;
  /** Null when no record sent after the warm-up was timed. */
  readonly latency: LatencySummary | null;
  /** All that was acknowledged, the warm-up included. */
  readonly written: Tally;
}

/** Timing a record costs a closure, so a full-speed run times about this many of those in flight. */
const TIMED_IN_FLIGHT = 64;

/** Fails with the first write that fails: a figure is worth nothing unless every record arrived. */
export function generateLoad(send: Sender, shape: LoadShape, hooks: LoadHooks = {}): Promise<LoadResult> {
  return new Promise((resolve, reject) => new LoadRun(send, shape, hooks, resolve, reject).start());
}

class LoadRun {
  private readonly payloads: Payloads;
  private readonly latencies = new Latencies();
  private readonly timedEvery: number;
  private readonly startMs: number;
  private timer: NodeJS.Timeout | undefined;
  private acknowledged = 0;
  private sending = true;
  private reportedSeconds = 0;
  /** Where the measured part began. */
  private mark: { readonly atMs: number; readonly acknowledged: number } | undefined;

  constructor(
    private readonly send: Sender,
    private readonly shape: LoadShape,
    private readonly hooks: LoadHooks,
    private readonly resolve: (result: LoadResult) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.payloads = new Payloads(shape.recordBytes);
    // Odd, so that it does not keep meeting the same few partitions.
    this.timedEvery = shape.recordsPerSecond ? 1 : Math.floor(shape.inFlight / TIMED_IN_FLIGHT) | 1;
    this.startMs = performance.now();
  }

  start(): void {
    this.hooks.onStart?.(this.startMs);
    this.timer = setInterval(() => this.watchClock(), this.shape.recordsPerSecond ? 1 : 20);
    this.watchClock();
  }

  private watchClock(): void {
    const { warmUpSeconds, seconds } = this.shape;
    const nowMs = performance.now();
    const elapsedSeconds = (nowMs - this.startMs) / 1000;
    if (elapsedSeconds >= warmUpSeconds) this.mark ??= { atMs: nowMs, acknowledged: this.acknowledged };
    if (elapsedSeconds >= warmUpSeconds + seconds || this.hooks.signal?.aborted) this.sending = false;
    if (elapsedSeconds >= this.reportedSeconds + 1) {
      this.reportedSeconds = Math.floor(elapsedSeconds);
      this.hooks.onProgress?.({ elapsedSeconds, acknowledged: this.acknowledged });
    }
    this.refill();
  }

  private refill(): void {
    const { inFlight, recordsPerSecond, maxRecords = Number.POSITIVE_INFINITY } = this.shape;
    const sent = this.payloads.tally;
    const due = recordsPerSecond
      ? ((performance.now() - this.startMs) * recordsPerSecond) / 1000
      : maxRecords;
    const limit = Math.min(due, maxRecords, this.acknowledged + inFlight);
    while (this.sending && sent.count < limit) this.sendOne(sent.count);
    if (sent.count >= maxRecords) this.sending = false;
    if (!this.sending && this.acknowledged === sent.count) this.finish();
  }

  private sendOne(sequence: number): void {
    const { recordsPerSecond } = this.shape;
    let onAcknowledged = this.onAcknowledged;
    if (this.mark && sequence % this.timedEvery === 0) {
      const dueMs = recordsPerSecond
        ? this.startMs + (sequence * 1000) / recordsPerSecond
        : performance.now();
      onAcknowledged = () => {
        this.latencies.record(performance.now() - dueMs);
        this.onAcknowledged();
      };
    }
    this.send(sequence, this.payloads.next()).then(onAcknowledged, this.onFailed);
  }

  private readonly onAcknowledged = (): void => {
    this.acknowledged++;
    this.refill();
  };

  private readonly onFailed = (error: unknown): void => {
    this.sending = false;
    clearInterval(this.timer);
    this.reject(error);
  };

  private finish(): void {
    clearInterval(this.timer);
    const mark = this.mark ?? { atMs: this.startMs, acknowledged: 0 };
    const recordsPerSecond =
      ((this.acknowledged - mark.acknowledged) * 1000) / (performance.now() - mark.atMs);
    this.resolve({
      recordsPerSecond,
      megabytesPerSecond: (recordsPerSecond * this.shape.recordBytes) / 1e6,
      latency: this.latencies.summary(),
      written: this.payloads.tally,
    });
  }
}
