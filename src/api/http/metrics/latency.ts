import { createHistogram } from 'node:perf_hooks';
import { Histogram, type Registry } from 'prom-client';

const BUCKETS_SECONDS = [
  0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10,
];
const HOUR_US = 3_600_000_000;
/** Durations are counted this many at a time: alone, each would cost a write several microseconds. */
const PENDING_COUNT = 512;

/** One kind of duration: in buckets for Prometheus, and as recent percentiles for the console. */
export class Latency {
  p50Us: number | null = null;
  p99Us: number | null = null;
  private readonly buckets: Histogram;
  private readonly window = createHistogram({ highest: HOUR_US, figures: 2 });
  private readonly pendingMs: number[] = [];

  constructor(registry: Registry, name: string, help: string) {
    const collect = (): void => this.count();
    this.buckets = new Histogram({ name, help, buckets: BUCKETS_SECONDS, registers: [registry], collect });
  }

  record(durationMs: number): void {
    if (this.pendingMs.push(durationMs) >= PENDING_COUNT) this.count();
  }

  /** Takes the percentiles of what was recorded since the last call. */
  closeWindow(): void {
    const { window } = this;
    this.count();
    this.p50Us = window.count === 0 ? null : window.percentile(50);
    this.p99Us = window.count === 0 ? null : window.percentile(99);
    window.reset();
  }

  private count(): void {
    for (const durationMs of this.pendingMs.splice(0)) {
      this.buckets.observe(durationMs / 1000);
      this.window.record(Math.max(1, Math.round(durationMs * 1000)));
    }
  }
}
