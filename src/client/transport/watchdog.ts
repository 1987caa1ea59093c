import type { Clock, Timer } from '../../platform/clock.ts';

const TICK_MS = 250;
const BUSY_QUIET_MS = 450;
const LISTENING_QUIET_MS = 1450;

export interface Watched {
  /** `busy` awaits an answer; `listening` has only subscriptions, which may rightly be quiet. */
  activity(): 'busy' | 'listening' | 'idle';
  bufferedBytes(): number;
  probe(): void;
  silent(): void;
}

/**
 * Notices a frozen node or a dead link, which no socket reports. A timer that fires late proves
 * nothing, as the answer may be waiting unread, so a verdict takes both time and several ticks.
 */
export class Watchdog {
  private readonly clock: Clock;
  private readonly patienceMs: number;
  private readonly watched: Watched;
  private timer: Timer | undefined;
  private heard = false;
  private quietSinceMs = 0;
  private probedAtMs: number | undefined;
  private ticksSinceProbe = 0;
  private lastBufferedBytes = 0;

  constructor(clock: Clock, patienceMs: number, watched: Watched) {
    this.clock = clock;
    this.patienceMs = patienceMs;
    this.watched = watched;
  }

  start(): void {
    if (this.timer !== undefined) return;
    this.reset(this.clock.monotonicMs());
    this.timer = this.clock.after(TICK_MS, () => this.tick());
  }

  stop(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }

  hear(): void {
    this.heard = true;
  }

  private reset(quietSinceMs: number): void {
    this.heard = false;
    this.quietSinceMs = quietSinceMs;
    this.probedAtMs = undefined;
  }

  private tick(): void {
    const activity = this.watched.activity();
    this.timer = activity === 'idle' ? undefined : this.clock.after(TICK_MS, () => this.tick());
    if (activity === 'idle') return;

    const nowMs = this.clock.monotonicMs();
    // On a slow link a probe waits behind our own writes, and their leaving is a sign of life.
    const bufferedBytes = this.watched.bufferedBytes();
    const draining = bufferedBytes < this.lastBufferedBytes;
    this.lastBufferedBytes = bufferedBytes;

    if (this.heard || draining) {
      this.reset(nowMs - TICK_MS);
    } else if (this.probedAtMs !== undefined) {
      if (++this.ticksSinceProbe >= 2 && nowMs - this.probedAtMs >= this.patienceMs) this.watched.silent();
    } else if (nowMs - this.quietSinceMs >= (activity === 'busy' ? BUSY_QUIET_MS : LISTENING_QUIET_MS)) {
      this.probedAtMs = nowMs;
      this.ticksSinceProbe = 0;
      this.watched.probe();
    }
  }
}
