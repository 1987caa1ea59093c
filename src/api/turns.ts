import type { Clock, Timer } from '../platform/clock.ts';

/** A single request that takes this many turns' time marks its connection as costly. */
const COSTLY_TURNS = 5;
/** The mark lasts this many times as long as the request took. */
const MARK_PER_COST = 50;
const MAX_REST_MS = 1_000;

export interface TurnTaker {
  /** Runs requests for as long as `Turns.run` allows. */
  work(): void;
  /** Sends the replies that have gathered. */
  flush(): void;
}

/**
 * Shares the event loop out. One small frame can cost a tenth of a second, as a batch that expands
 * a thousandfold does; without a budget, a few clients could keep the node from its peers' pings.
 *
 * Taking turns is not enough for that: a write needs several turns, and would wait for a costly
 * request in each. So after one, all the costly connections rest for as long as it took.
 */
export class Turns {
  private readonly clock: Clock;
  private readonly turnMs: number;
  private readonly ended: () => void;
  private readonly waiting = new Set<TurnTaker>();
  private readonly resting = new Set<TurnTaker>();
  private readonly costlyUntilMs = new WeakMap<TurnTaker, number>();
  private rest: Timer | undefined;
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
    let nowMs = this.clock.monotonicMs();
    if (this.rest !== undefined && (this.costlyUntilMs.get(taker) ?? 0) > nowMs) {
      this.resting.add(taker);
      return;
    }
    let more = true;
    while (more && this.spentMs < this.turnMs) {
      more = step();
      const costMs = this.clock.monotonicMs() - nowMs;
      nowMs += costMs;
      this.spentMs += costMs;
      if (costMs < this.turnMs * COSTLY_TURNS) continue;
      this.costlyUntilMs.set(taker, nowMs + costMs * MARK_PER_COST);
      this.rest?.cancel();
      this.rest = this.clock.after(Math.min(costMs, MAX_REST_MS), () => this.endRest());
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

  private endRest(): void {
    this.rest = undefined;
    for (const taker of this.resting) this.waiting.add(taker);
    this.resting.clear();
    this.serveLine();
  }

  private serveLine(): void {
    for (const taker of this.waiting) {
      if (this.spentMs >= this.turnMs) break;
      this.waiting.delete(taker);
      taker.work();
    }
    if (this.waiting.size > 0) this.schedule();
  }

  private endTurn(): void {
    this.scheduled = false;
    this.spentMs = 0;
    this.serveLine();
    const { unflushed } = this;
    this.unflushed = new Set();
    for (const taker of unflushed) taker.flush();
    this.ended();
  }
}
