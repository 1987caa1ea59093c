/**
 * Virtual time. Simulated code uses native promises, and only events from this heap resolve them.
 * The loop runs one event, lets every microtask finish, and looks at its waiters. A tick that is
 * scheduled from a microtask runs after the last microtask, which drains as well as `setImmediate`
 * does at a fraction of the cost, because simulated code may not use `nextTick` itself.
 */
import type { Timer } from '../../../src/platform/clock.ts';
import { mix } from './random.ts';

/** Node reports unhandled rejections only when the tick queue is empty, so it must be, at times. */
const EVENTS_PER_REAL_TURN = 2048;

class ScheduledEvent implements Timer {
  constructor(
    readonly atMs: number,
    readonly sequence: number,
    public action: (() => void) | undefined,
  ) {}

  cancel(): void {
    this.action = undefined;
  }

  precedes(other: ScheduledEvent): boolean {
    return this.atMs < other.atMs || (this.atMs === other.atMs && this.sequence < other.sequence);
  }
}

interface Waiter {
  readonly done: () => boolean;
  readonly deadlineMs: number;
  readonly expired: () => Error;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

export class Scheduler {
  nowMs = 0;
  eventCount = 0;
  /** Covers the time and order of every event so far. Equal seeds must give equal hashes. */
  traceHash = 0;
  failure: Error | undefined;
  private readonly heap: ScheduledEvent[] = [];
  private waiters: Waiter[] = [];
  private sequence = 0;
  private running = false;
  private readonly resolved = Promise.resolve();

  at(atMs: number, action: () => void): Timer {
    const event = new ScheduledEvent(Math.max(atMs, this.nowMs), this.sequence++, action);
    let position = this.heap.length;
    while (position > 0) {
      const parent = this.heap[(position - 1) >> 1] as ScheduledEvent;
      if (!event.precedes(parent)) break;
      this.heap[position] = parent;
      position = (position - 1) >> 1;
    }
    this.heap[position] = event;
    return event;
  }

  after(delayMs: number, action: () => void): Timer {
    return this.at(this.nowMs + delayMs, action);
  }

  note(value: number): void {
    this.traceHash = mix(this.traceHash, value);
  }

  /** Time moves only while somebody waits here. */
  waitFor(done: () => boolean, withinMs: number, expired: () => Error): Promise<void> {
    return new Promise((resolve, reject) => {
      this.waiters.push({ done, deadlineMs: this.nowMs + withinMs, expired, resolve, reject });
      if (this.running) return;
      this.running = true;
      this.resolved.then(this.stepAfterMicrotasks);
    });
  }

  /** Ends the run: every present and later waiter gets the first failure. */
  fail(error: unknown): void {
    this.failure ??= error instanceof Error ? error : new Error(String(error));
  }

  private readonly stepAfterMicrotasks = (): void => process.nextTick(this.step);

  private readonly step = (): void => {
    if (this.waiters.length === 0) {
      this.running = false;
      return;
    }
    try {
      if (!this.releaseWaiter()) this.runNextEvent();
    } catch (error) {
      this.fail(error);
    }
    if (this.eventCount % EVENTS_PER_REAL_TURN === 0) setImmediate(this.step);
    else this.resolved.then(this.stepAfterMicrotasks);
  };

  private releaseWaiter(): boolean {
    const nextMs = this.heap[0]?.atMs ?? Number.POSITIVE_INFINITY;
    let urgent: Waiter | undefined;
    for (const waiter of this.waiters) {
      if (this.failure) return this.release(waiter, this.failure);
      if (waiter.done()) return this.release(waiter, undefined);
      if (urgent === undefined || waiter.deadlineMs < urgent.deadlineMs) urgent = waiter;
    }
    if (urgent === undefined || (nextMs <= urgent.deadlineMs && this.heap.length > 0)) return false;
    return this.release(urgent, urgent.expired());
  }

  private release(waiter: Waiter, error: Error | undefined): true {
    this.waiters = this.waiters.filter((other) => other !== waiter);
    if (error) waiter.reject(error);
    else waiter.resolve();
    return true;
  }

  private runNextEvent(): void {
    const event = this.pop();
    if (event.action === undefined) return;
    this.nowMs = event.atMs;
    this.eventCount++;
    this.note(event.sequence ^ (event.atMs * 1024));
    event.action();
  }

  private pop(): ScheduledEvent {
    const { heap } = this;
    const first = heap[0] as ScheduledEvent;
    const last = heap.pop() as ScheduledEvent;
    if (heap.length === 0) return first;
    let position = 0;
    for (let child = 1; child < heap.length; child = 2 * position + 1) {
      if (heap[child + 1]?.precedes(heap[child] as ScheduledEvent)) child++;
      const earlier = heap[child] as ScheduledEvent;
      if (!earlier.precedes(last)) break;
      heap[position] = earlier;
      position = child;
    }
    heap[position] = last;
    return first;
  }
}
