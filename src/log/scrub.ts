import type { Clock, Timer } from '../platform/clock.ts';
import { totalSizeBytes } from './entry-format.ts';
import { isShortage } from './files.ts';
import type { LogReader } from './log-reader.ts';
import type { LogState } from './log-state.ts';
import type { StoreTuning } from './tuning.ts';

interface ScrubbedLog {
  readonly state: LogState;
  readonly reader: LogReader;
}

/** Reads every segment file slowly, again and again, so that damage is found while peers still have copies. */
export class Scrub {
  private stopped = false;
  private timer: Timer | undefined;
  private wake: (() => void) | undefined;
  private readonly running: Promise<void>;
  private readonly clock: Clock;
  private readonly tuning: StoreTuning;

  constructor(
    clock: Clock,
    tuning: StoreTuning,
    logs: () => Iterable<ScrubbedLog>,
    failed: (error: unknown) => void,
  ) {
    this.clock = clock;
    this.tuning = tuning;
    this.running = tuning.scrubBytesPerSecond > 0 ? this.run(logs).catch(failed) : Promise.resolve();
  }

  stop(): Promise<void> {
    this.stopped = true;
    this.timer?.cancel();
    this.wake?.();
    return this.running;
  }

  private async run(logs: () => Iterable<ScrubbedLog>): Promise<void> {
    await this.rest(this.tuning.scrubStartMs);
    while (!this.stopped) {
      for (const log of [...logs()]) {
        await this.scrub(log).catch((error) => {
          if (!isShortage(error)) throw error;
        });
      }
      await this.rest(this.tuning.scrubPauseMs);
    }
  }

  private async scrub({ state, reader }: ScrubbedLog): Promise<void> {
    for (const segment of [...state.segments]) {
      if (this.stopped || segment.written.position === 0) continue;
      const { index } = segment.storedEnd;
      for await (const entries of reader.salvage(segment)) {
        await this.rest((totalSizeBytes(entries) / this.tuning.scrubBytesPerSecond) * 1000);
        // What is written meanwhile waits for the next time, or a busy log would hold up all others.
        if (this.stopped || (entries.at(-1)?.index ?? index) >= index) break;
      }
    }
  }

  private rest(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      if (this.stopped) return resolve();
      this.wake = resolve;
      this.timer = this.clock.after(Math.ceil(delayMs), resolve);
    });
  }
}
