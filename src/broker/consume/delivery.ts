// A subscription's cursors. It queues no records: each cursor is an offset, and one page at a time
// is read for whichever is next, while the client has credit and the socket has room.
import { readBatchHeader } from '../../wire/batch.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { pageBytes, type SubscriptionEvent } from '../../wire/events.ts';
import type { Page } from '../../wire/records.ts';
import type { SubscribeRequest } from '../../wire/requests.ts';
import type { KeyPin } from '../core/operation.ts';
import { RETRY_MS } from '../core/router.ts';
import type { Topic } from '../core/services.ts';
import { filterPage, type RecordTest } from './filter.ts';
import type { KeyFilter } from './keys/key-filter.ts';
import type { CursorWatch } from './partition-readers.ts';
import type { ConfirmedEnds } from './positions.ts';
import type { ReadPath } from './read-path.ts';
import type { Task } from './scheduler.ts';

/** Plain records take several times the room of their batches, and longer to encode. */
const PLAIN_PAGE_SHARE = 4;

export interface DeliveryOutput {
  /** The same for all the subscriptions of one connection. */
  readonly owner: object;
  readonly congested: boolean;
  /** Asked for each page, since a new token may see other keys. */
  recordTest(): RecordTest | undefined;
  pins(): readonly KeyPin[] | undefined;
  emit(event: SubscriptionEvent): void;
  fail(error: FlotillaError): void;
}

interface Cursor {
  readonly partition: number;
  readonly watch: CursorWatch;
  /** Where `until` stops it. */
  readonly limit: number;
  offset: number;
  /** The log's end as a leader has confirmed it, or infinity. Short of it the cursor has not caught up. */
  confirmedEnd: number;
  caughtUp: boolean;
  /** Reads that have failed in a row. */
  failures: number;
  resting: boolean;
}

interface DeliveryPlan {
  readonly topic: Topic;
  readonly request: SubscribeRequest;
  readonly ends?: ReadonlyMap<number, number>;
  readonly keyFilter?: KeyFilter;
}

export class Delivery implements Task {
  private readonly reads: ReadPath;
  private readonly topic: Topic;
  private readonly request: SubscribeRequest;
  private readonly output: DeliveryOutput;
  /** By partition, with `until`. */
  private readonly ends: ReadonlyMap<number, number> | undefined;
  private readonly keyFilter: KeyFilter | undefined;
  private readonly cursors = new Map<number, Cursor>();
  /** Cursors that may have something to do, in the order of their turns. */
  private readonly ready = new Set<Cursor>();
  /** With `until`, the cursors that are short of their ends. */
  private readonly unfinished: Set<Cursor> | undefined;
  private pausedByDefault = false;
  private pauseExceptions: Set<number> | undefined;
  private creditBytes: number;
  private awaitingRead = false;
  /** Waits for a step of its own, as one read may end for many subscriptions at once. */
  private finishRead: (() => void) | undefined;
  private settled = false;
  private ended = false;
  private closed = false;

  constructor(reads: ReadPath, { topic, request, ends, keyFilter }: DeliveryPlan, output: DeliveryOutput) {
    this.reads = reads;
    this.topic = topic;
    this.request = request;
    this.ends = ends;
    this.unfinished = ends && new Set();
    this.keyFilter = keyFilter;
    this.output = output;
    this.creditBytes = request.creditBytes ?? Number.POSITIVE_INFINITY;
  }

  get owner(): object {
    return this.output.owner;
  }

  add(partition: number, offset: number, confirmed?: ConfirmedEnds): void {
    if (this.closed) return;
    this.remove(partition);
    const changed = (): void => this.markReady(cursor);
    const cursor: Cursor = {
      partition,
      offset,
      watch:
        this.keyFilter?.watch(partition, confirmed, changed) ??
        this.reads.readers.watch(this.topic, partition, changed),
      limit: this.ends === undefined ? Number.POSITIVE_INFINITY : (this.ends.get(partition) ?? 0),
      confirmedEnd: Number.POSITIVE_INFINITY,
      caughtUp: false,
      failures: 0,
      resting: false,
    };
    this.cursors.set(partition, cursor);
    this.move(cursor, offset);
    if (confirmed !== undefined) this.confirmEnd(partition, confirmed);
  }

  confirmEnd(partition: number, { end, stableEnd }: ConfirmedEnds): void {
    const cursor = this.cursors.get(partition);
    if (cursor === undefined) return;
    cursor.confirmedEnd = end;
    cursor.watch.reader.raiseEnd(stableEnd);
    this.markReady(cursor);
  }

  remove(partition: number): void {
    const cursor = this.cursors.get(partition);
    if (cursor === undefined) return;
    this.cursors.delete(partition);
    this.ready.delete(cursor);
    this.unfinished?.delete(cursor);
    cursor.watch.close();
    this.wake();
  }

  /** The highest committed offset known for a partition that has a cursor here. */
  endOf(partition: number): number | undefined {
    return this.cursors.get(partition)?.watch.reader.endOffset;
  }

  seek(partition: number, offset: number): void {
    const cursor = this.cursors.get(partition);
    if (cursor !== undefined) this.move(cursor, offset);
  }

  setPaused(paused: boolean, partitions: readonly number[] | undefined): void {
    if (partitions === undefined) {
      this.pausedByDefault = paused;
      this.pauseExceptions = undefined;
    }
    for (const partition of partitions ?? []) {
      this.pauseExceptions ??= new Set();
      if (paused === this.pausedByDefault) this.pauseExceptions.delete(partition);
      else this.pauseExceptions.add(partition);
    }
    if (!paused) for (const cursor of this.cursors.values()) this.markReady(cursor);
  }

  addCredit(bytes: number): void {
    this.creditBytes += bytes;
    this.wake();
  }

  /** Whether all the partitions that are to come have been added. */
  setSettled(settled: boolean): void {
    this.settled = settled;
    this.wake();
  }

  wake(): void {
    if (!this.closed && !this.awaitingRead) this.reads.scheduler.wake(this);
  }

  close(): void {
    this.closed = true;
    for (const partition of [...this.cursors.keys()]) this.remove(partition);
  }

  step(): number {
    const { finishRead } = this;
    this.finishRead = undefined;
    if (finishRead !== undefined) {
      finishRead();
      return 0;
    }
    for (const cursor of this.ready) {
      if (this.awaitingRead || this.output.congested) return 0;
      const unread = cursor.offset < Math.min(cursor.watch.reader.endOffset, cursor.limit);
      if (unread && this.creditBytes <= 0) return 0;
      this.ready.delete(cursor);
      if (!unread) this.reportProgress(cursor);
      else if (!cursor.resting && !this.isPaused(cursor)) return this.read(cursor);
    }
    this.reportEnd();
    return 0;
  }

  private move(cursor: Cursor, offset: number): void {
    cursor.offset = offset;
    cursor.caughtUp = false;
    this.ended = false;
    if (offset < cursor.limit) this.unfinished?.add(cursor);
    else this.unfinished?.delete(cursor);
    this.markReady(cursor);
  }

  private markReady(cursor: Cursor): void {
    if (this.cursors.get(cursor.partition) !== cursor) return;
    const { failure } = cursor.watch.reader;
    // A cursor that has finished needs its partition no longer.
    if (failure !== undefined && cursor.offset < cursor.limit) this.output.fail(failure);
    else this.ready.add(cursor);
    this.wake();
  }

  private isPaused({ partition }: Cursor): boolean {
    return this.pausedByDefault !== (this.pauseExceptions?.has(partition) ?? false);
  }

  private read(cursor: Cursor): number {
    const { offset } = cursor;
    const { pageBytes: packedBytes } = this.reads.tuning;
    const maxBytes = Math.min(
      this.creditBytes,
      Math.ceil(packedBytes / (this.request.packed ? 1 : PLAIN_PAGE_SHARE)),
    );
    let page: Page | Promise<Page>;
    try {
      page = cursor.watch.reader.read(offset, cursor.limit, maxBytes);
    } catch (error) {
      this.readFailed(cursor, error);
      return 0;
    }
    if (!(page instanceof Promise)) return this.deliver(cursor, page);

    this.awaitingRead = true;
    const resume = (act: () => void): void => {
      this.awaitingRead = false;
      this.finishRead = () => {
        const current = this.cursors.get(cursor.partition) === cursor && cursor.offset === offset;
        if (current && !this.isPaused(cursor)) act();
        this.wake();
      };
      this.wake();
    };
    page.then(
      (found) => resume(() => this.deliver(cursor, found)),
      (error: unknown) => resume(() => this.readFailed(cursor, error)),
    );
    return maxBytes;
  }

  private deliver(cursor: Cursor, stored: Page): number {
    const { bytes, counters } = this.reads.platform;
    const page = filterPage(stored, this.output.recordTest(), bytes);
    const sizeBytes = pageBytes(page);
    cursor.offset = page.next;
    cursor.failures = 0;
    this.creditBytes -= sizeBytes;
    counters.add('deliveredRecords', recordCount(page));
    counters.add('deliveredBytes', sizeBytes);
    this.output.emit({ event: 'records', page });
    this.afterAdvance(cursor);
    return page === stored ? sizeBytes : pageBytes(stored);
  }

  private readFailed(cursor: Cursor, error: unknown): void {
    if (!(error instanceof FlotillaError)) throw error;
    const { platform, tuning } = this.reads;
    if (error.code === 'OFFSET_OUT_OF_RANGE' && error.lost !== undefined && this.request.onGap === 'skip') {
      const to = Math.min(error.lost.to, cursor.limit);
      this.output.emit({ event: 'gap', partition: cursor.partition, from: cursor.offset, to });
      cursor.offset = to;
      this.afterAdvance(cursor);
    } else if (error.retryable && ++cursor.failures * RETRY_MS < tuning.patienceMs) {
      cursor.resting = true;
      platform.clock.after(RETRY_MS, () => {
        cursor.resting = false;
        this.markReady(cursor);
      });
      this.wake();
    } else {
      this.output.fail(error);
    }
  }

  private afterAdvance(cursor: Cursor): void {
    if (cursor.offset < Math.min(cursor.watch.reader.endOffset, cursor.limit)) this.markReady(cursor);
    else this.reportProgress(cursor);
    if (this.ready.size > 0) this.wake();
    this.reportEnd();
  }

  private reportProgress(cursor: Cursor): void {
    const { partition, offset } = cursor;
    if (offset >= cursor.limit) this.unfinished?.delete(cursor);
    if (
      this.closed ||
      cursor.caughtUp ||
      offset < Math.max(cursor.confirmedEnd, cursor.watch.reader.endOffset)
    )
      return;
    cursor.caughtUp = true;
    this.output.emit({ event: 'caughtUp', partition, next: offset });
  }

  private reportEnd(): void {
    if (this.unfinished?.size !== 0 || this.ended || this.closed || !this.settled) return;
    this.ended = true;
    this.output.emit({ event: 'ended' });
  }
}

function recordCount({ batches }: Page): number {
  let count = 0;
  for (const batch of batches) count += readBatchHeader(batch).count;
  return count;
}
