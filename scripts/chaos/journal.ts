import { appendFileSync } from 'node:fs';

export interface FaultSpan {
  readonly kind: string;
  readonly fromSeconds: number;
  toSeconds: number;
  detail: string;
}

/** The writes that were answered within one slice of time. */
export interface Slice {
  acknowledged: number;
  failed: number;
  totalLatencyMs: number;
  maxLatencyMs: number;
}

const MAX_SLICES = 1200;

/** What happened when: the material for the verdict and the timeline. */
export class Journal {
  readonly faults: FaultSpan[] = [];
  readonly slices: Slice[] = [];
  readonly sliceSeconds: number;
  /** Whatever went wrong that the history of records does not show. */
  readonly problems: string[] = [];
  /** The longest that a write waited for its acknowledgement. */
  longestOutage = { seconds: 0, endedAtSeconds: 0 };
  private readonly startMs = performance.now();

  constructor(
    plannedSeconds: number,
    private readonly path: string,
  ) {
    this.sliceSeconds = Math.max(0.25, plannedSeconds / MAX_SLICES);
  }

  get nowSeconds(): number {
    return (performance.now() - this.startMs) / 1000;
  }

  say(text: string): void {
    const line = `${this.nowSeconds.toFixed(1).padStart(7)} s  ${text}`;
    console.error(line);
    // With the time of day, to be read beside the nodes' logs.
    appendFileSync(this.path, `${Date.now()} ${line}\n`);
  }

  problem(what: string, error?: unknown): void {
    const text = error === undefined ? what : `${what}: ${describeError(error)}`;
    this.problems.push(text);
    this.say(`PROBLEM ${text}`);
  }

  answered(sentAtSeconds: number, acknowledged: boolean): void {
    const { nowSeconds } = this;
    while (this.slices.length <= nowSeconds / this.sliceSeconds) {
      this.slices.push({ acknowledged: 0, failed: 0, totalLatencyMs: 0, maxLatencyMs: 0 });
    }
    const slice = this.slices.at(-1) as Slice;
    if (!acknowledged) {
      slice.failed++;
      return;
    }
    const seconds = nowSeconds - sentAtSeconds;
    slice.acknowledged++;
    slice.totalLatencyMs += seconds * 1000;
    slice.maxLatencyMs = Math.max(slice.maxLatencyMs, seconds * 1000);
    if (seconds > this.longestOutage.seconds) this.longestOutage = { seconds, endedAtSeconds: nowSeconds };
  }
}

function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const code = 'code' in error ? `${error.code} ` : '';
  return `${code}${error.message}${error.cause ? ` (${describeError(error.cause)})` : ''}`;
}
