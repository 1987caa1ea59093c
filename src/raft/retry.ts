const MAX_BACKOFF = 8;

/** Says when to ask again: after a pause that doubles, so that a slow peer is not buried in questions. */
export class Retry {
  /** Since the start or the last `reset`. */
  waitedTicks = 0;
  private dueAtTicks: number;

  constructor(private readonly firstPauseTicks: number) {
    this.dueAtTicks = firstPauseTicks;
  }

  /** True if it is time. */
  tick(): boolean {
    if (++this.waitedTicks < this.dueAtTicks) return false;
    this.dueAtTicks += Math.min(this.waitedTicks, this.firstPauseTicks * MAX_BACKOFF);
    return true;
  }

  reset(): void {
    this.waitedTicks = 0;
    this.dueAtTicks = this.firstPauseTicks;
  }
}
