import { build } from 'hdr-histogram-js';

export interface LatencySummary {
  readonly medianMs: number;
  readonly p99Ms: number;
  readonly maxMs: number;
}

export class Latencies {
  private readonly microseconds = build({ numberOfSignificantValueDigits: 3 });

  record(elapsedMs: number): void {
    this.microseconds.recordValue(Math.max(1, Math.round(elapsedMs * 1000)));
  }

  /** Null when nothing was timed: a zero would read as a very good result. */
  summary(): LatencySummary | null {
    if (this.microseconds.totalCount === 0) return null;
    const atPercentile = (percentile: number): number =>
      this.microseconds.getValueAtPercentile(percentile) / 1000;
    return { medianMs: atPercentile(50), p99Ms: atPercentile(99), maxMs: atPercentile(100) };
  }
}
