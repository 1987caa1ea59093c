import { type Deferred, deferred } from '../../platform/deferred.ts';
import type { Unsubscribe } from '../../platform/emitter.ts';
import { Queue } from '../../platform/queue.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { TopicLocation } from '../../wire/results.ts';
import { call } from '../transport/calls.ts';
import { abortedError } from '../transport/signals.ts';
import { Layout } from './layout.ts';
import type { Backlog, Sender } from './sender.ts';
import { detached, estimateBytes, type Receipt, type Write } from './write.ts';

/** Metadata this old is fetched again beside the writes, which is how added partitions are found. */
const REFRESH_MS = 2000;
/** Metadata this old is fetched again before the writes. */
const STALE_MS = 10_000;
const MAX_WAITING_BYTES = 1024 ** 3;
const WAITER_OVERHEAD_BYTES = 400;
const KEPT_LAYOUTS = 4;
const GONE_CODES = new Set(['TOPIC_DELETED', 'TOPIC_NOT_FOUND']);

interface Waiter {
  /** Undefined once it has been placed or has failed. */
  write: Write | undefined;
  readonly sizeBytes: number;
  /** How many lookups had begun at the time of the call. A later, confirmed one may refuse it. */
  readonly lookups: number;
  readonly result: Deferred<Receipt | Promise<Receipt>>;
  stopWatchingSignal?: Unsubscribe;
}

/** The writes to one topic name. They queue here, in call order, for metadata or for room. */
export class TopicWriter implements Backlog {
  private readonly sender: Sender;
  private readonly topic: string;
  private readonly waiters = new Queue<Waiter>();
  /**
   * By topic id, the latest last. Order and sequence numbers must outlive a lagging node's word that
   * the id is another, and one partition's word that it is deleted while others still take writes.
   */
  private readonly layouts = new Map<string, Layout>();
  private layout: Layout | undefined;
  private locatedAtMs = Number.NEGATIVE_INFINITY;
  private lookupsBegun = 0;
  private lookupsDone = 0;
  private lastConfirmedLookup = 0;
  /** Lookups up to this one began before a change that we know of. */
  private outdatedLookups = 0;

  constructor(sender: Sender, topic: string) {
    this.sender = sender;
    this.topic = topic;
  }

  get unsettled(): { done: Promise<unknown> }[] {
    return this.waiting().map(({ result }) => ({ done: result.promise }));
  }

  write(write: Write, nowMs: number): Promise<Receipt> {
    const ageMs = nowMs - this.locatedAtMs;
    if (ageMs > REFRESH_MS) {
      if (ageMs > STALE_MS) this.layout = undefined;
      this.locate();
    }
    if (this.layout !== undefined && this.waiters.length === 0 && this.sender.hasRoom) {
      try {
        return this.layout.place(write);
      } catch (error) {
        if (!restsOnMetadata(error)) throw error;
      }
    }
    return this.enqueue(write);
  }

  /** The topic has changed: later writes wait for new metadata. */
  invalidate(): void {
    this.layout = undefined;
    this.outdatedLookups = this.lookupsBegun;
  }

  advance(): void {
    for (let waiter = this.waiters.at(0); waiter !== undefined; waiter = this.waiters.at(0)) {
      if (waiter.write !== undefined && !this.place(waiter, waiter.write)) return;
      this.waiters.shift();
    }
    this.sender.backlogs.delete(this);
  }

  expire(nowMs: number): number {
    let nextMs = Number.POSITIVE_INFINITY;
    let late: FlotillaError | undefined;
    for (const waiter of this.waiting()) {
      const deadlineMs = waiter.write?.deadlineMs ?? nowMs;
      if (deadlineMs > nowMs) {
        nextMs = Math.min(nextMs, deadlineMs);
        continue;
      }
      const why =
        this.layout === undefined ? `topic "${this.topic}" could not be looked up` : 'the buffer stayed full';
      late ??= this.sender.lateError(new FlotillaError('TIMEOUT', `${why} until the write's deadline`));
      this.fail(waiter, late);
    }
    this.advance();
    return nextMs;
  }

  failAll(error: FlotillaError): void {
    for (const waiter of this.waiters.drain()) this.fail(waiter, error);
    this.sender.backlogs.delete(this);
  }

  private waiting(): Waiter[] {
    const all = Array.from({ length: this.waiters.length }, (_, at) => this.waiters.at(at) as Waiter);
    return all.filter(({ write }) => write !== undefined);
  }

  private enqueue(write: Write): Promise<Receipt> {
    const { sender } = this;
    const sizeBytes = estimateBytes(write.drafts) + WAITER_OVERHEAD_BYTES;
    if (sender.waitingBytes + sizeBytes > MAX_WAITING_BYTES) {
      throw new FlotillaError(
        'OVERLOADED',
        '1 GiB of writes is waiting for the buffer: await some before the next',
      );
    }
    const waiter: Waiter = {
      write: detached(write),
      sizeBytes,
      lookups: this.lookupsBegun,
      result: deferred(),
    };
    if (write.signal !== undefined) {
      waiter.stopWatchingSignal = sender.pool.scope.signals.on(write.signal, () =>
        this.fail(waiter, abortedError()),
      );
    }
    this.waiters.push(waiter);
    sender.waitingBytes += sizeBytes;
    sender.backlogs.add(this);
    sender.watchDeadline(write.deadlineMs);
    if (this.waiters.length === 1) this.advance();
    // A promise of the caller's own, so that a flush that watches ours does not hide an ignored failure.
    return waiter.result.promise.then((receipt) => receipt);
  }

  /** False if it has to wait on. */
  private place(waiter: Waiter, write: Write): boolean {
    if (this.layout === undefined) {
      this.locate();
      return false;
    }
    if (!this.sender.hasRoom) return false;
    try {
      waiter.result.resolve(this.layout.place(write));
      this.dismiss(waiter);
    } catch (error) {
      if (!(error instanceof FlotillaError)) throw error;
      if (restsOnMetadata(error) && this.lastConfirmedLookup <= waiter.lookups) {
        this.locate(true);
        return false;
      }
      this.fail(waiter, error);
    }
    return true;
  }

  private fail(waiter: Waiter, error: FlotillaError): void {
    if (waiter.write === undefined) return;
    this.dismiss(waiter);
    waiter.result.reject(error.outcome === 'not-written' ? error : error.withOutcome('not-written'));
  }

  private dismiss(waiter: Waiter): void {
    waiter.write = undefined;
    waiter.stopWatchingSignal?.();
    this.sender.waitingBytes -= waiter.sizeBytes;
  }

  /** A node's view may lag, so only a `confirmed` lookup is grounds for refusing a write. */
  private locate(confirmed = false): void {
    if (this.lookupsBegun > this.lookupsDone) return;
    const lookup = ++this.lookupsBegun;
    const finish = (): void => {
      this.lookupsDone = lookup;
      this.advance();
    };
    call(this.sender.pool, 'locateTopic', { name: this.topic, confirmed }, 'read').then(
      (location) => {
        if (lookup > this.outdatedLookups) {
          this.adopt(location);
          if (confirmed) this.lastConfirmedLookup = lookup;
        }
        finish();
      },
      (error: FlotillaError) => {
        if (!error.retryable && lookup > this.outdatedLookups) {
          this.layout = undefined;
          this.failAll(error);
        }
        finish();
      },
    );
  }

  private adopt(location: TopicLocation): void {
    const { id: topicId } = location;
    const layout: Layout =
      this.layouts.get(topicId) ??
      new Layout(this.sender, {
        topic: this.topic,
        topicId,
        outdated: (error) => {
          const gone = GONE_CODES.has(error.code);
          if (this.layout === layout && (gone || restsOnMetadata(error))) this.invalidate();
        },
      });
    layout.update(location);
    this.layouts.delete(topicId);
    this.layouts.set(topicId, layout);
    for (const id of [...this.layouts.keys()].slice(0, -KEPT_LAYOUTS)) this.layouts.delete(id);
    this.layout = layout;
    this.locatedAtMs = this.sender.clock.monotonicMs();
    this.sender.pool.learn(location.brokers);
  }
}

/** Whether the refusal may only mean that the topic has been altered since we looked it up. */
function restsOnMetadata(error: unknown): boolean {
  const { code } = error as FlotillaError;
  return code === 'PARTITION_NOT_FOUND' || code === 'RECORD_TOO_LARGE' || code === 'INVALID_RECORD';
}
