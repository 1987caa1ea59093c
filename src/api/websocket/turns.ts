import type { Clock } from '../../platform/clock.ts';

export interface TurnTaker {
  /** Runs requests for as long as `Turns.run` allows. */
  work(): void;
  /** Sends the replies that have gathered. */
  flush(): void;
}

/**
 * Shares the event loop out. One small frame can cost a tenth of a second, as a batch that expands
 * a thousandfold does; without a budget, a few clients could keep the node from its peers' pings.
 */
export class Turns {
  private readonly clock: Clock;
  private readonly turnMs: number;
  private readonly ended: () => void;
  private readonly waiting = new Set<TurnTaker>();
  private unflushed = new Set<TurnTaker>();
  private spentMs = 0;
  private scheduled = false;

  constructor(clock: Clock, turnMs: number, ended: () => void) {
    this.clock = clock;
    this.turnMs = turnMs;
    this.ended = ended;
  }

  /** Repeats `step` until it returns false. If the turn runs out first, `taker` joins the line. */
  run(taker: TurnTaker, step: () => boolean): void {
    const startMs = this.clock.monotonicMs() - this.spentMs;
    let more = true;
    while (more && this.spentMs < this.turnMs) {
      more = step();
      this.spentMs = this.clock.monotonicMs() - startMs;
    }
    if (more) this.waiting.add(taker);
    this.schedule();
  }

  /** All that a connection is told in one turn leaves together, and no timer holds it back. */
  flushSoon(taker: TurnTaker): void {
    this.unflushed.add(taker);
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    this.clock.defer(() => this.endTurn());
  }

  private endTurn(): void {
    this.scheduled = false;
    this.spentMs = 0;
    for (const taker of this.waiting) {
      if (this.spentMs >= this.turnMs) break;
      this.waiting.delete(taker);
      taker.work();
    }
    if (this.waiting.size > 0) this.schedule();
    const { unflushed } = this;
    this.unflushed = new Set();
    for (const taker of unflushed) taker.flush();
    this.ended();
  }
}
