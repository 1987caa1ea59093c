import { deferred } from '../../platform/deferred.ts';
import type { Unsubscribe } from '../../platform/emitter.ts';
import { type BatchProducer, setBatchProducer } from '../../wire/batch.ts';
import { BatchBuilder } from '../../wire/batch-builder.ts';
import { unpackBatch } from '../../wire/batch-reader.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { Signals } from '../transport/signals.ts';
import type { BufferPool } from './buffer-pool.ts';
import type { AppendReceipt, Draft, Receipt, Write } from './write.ts';

/** Records share a batch, and so a deadline, if theirs differ by at most this part of the timeout. */
const DEADLINE_SLACK = 1 / 8;

type Terms = Pick<Write, 'many' | 'deadlineMs' | 'signal' | 'expectedOffset' | 'expectedKeyOffset'>;

/** What was known as an attempt left. */
export interface Attempt {
  /** An offset that the partition had reached. */
  readonly sinceOffset: number;
  /** Whichever broker leads will refuse a retry that it could not recognise. */
  readonly guarded: boolean;
  readonly wallMs: number;
  readonly monotonicMs: number;
}

/**
 * In order. More records may join an `open` batch, and a `numbered` one has a place in the present
 * sequence. A refusal takes it back to `numbered`, a new epoch to `closed`. It may settle at any time.
 */
type BatchState = 'open' | 'closed' | 'numbered' | 'in-flight' | 'settled';

/** Records on their way to one partition, which succeed or fail together. */
export class Batch {
  readonly many: boolean;
  readonly deadlineMs: number;
  readonly signal: AbortSignal | undefined;
  readonly expectedOffset: number | undefined;
  readonly expectedKeyOffset: number | undefined;
  count = 0;
  /** Before compression. */
  sizeBytes = 0;
  state: BatchState = 'open';
  /** The first attempt that ended without telling whether it was written. */
  doubt: Attempt | undefined;
  /** For batches of other producers. */
  waiting = false;
  private readonly partition: number;
  private readonly bufferPool: BufferPool;
  private readonly written = deferred();
  readonly done = this.written.promise;
  private stopWatchingSignal: Unsubscribe | undefined;
  private attempt: Attempt | undefined;
  private memory: Uint8Array | undefined;
  private contents: BatchBuilder | Uint8Array | undefined;
  private atomic = false;
  /** Once settled: the offset of its first record, its failure, or the halves that took its records. */
  private result: number | FlotillaError | readonly [Batch, Batch] = 0;
  private receiptsTaken = 0;

  constructor(bufferPool: BufferPool, partition: number, first: Terms, expectedBytes: number) {
    this.bufferPool = bufferPool;
    this.partition = partition;
    this.many = first.many;
    this.deadlineMs = first.deadlineMs;
    this.signal = first.signal;
    this.expectedOffset = first.expectedOffset;
    this.expectedKeyOffset = first.expectedKeyOffset;
    this.contents = new BatchBuilder(bufferPool.tools, expectedBytes, bufferPool);
  }

  /** Once numbered. */
  get bytes(): Uint8Array {
    return this.contents as Uint8Array;
  }

  get divisible(): boolean {
    return this.count > 1 && !this.atomic && !this.doubt;
  }

  /** Once settled: its failure, or undefined for a success. One that was split has several. */
  get failures(): (FlotillaError | undefined)[] {
    const { result } = this;
    if (typeof result === 'number') return [undefined];
    return result instanceof FlotillaError ? [result] : result.flatMap((half) => half.failures);
  }

  accepts(write: Write): boolean {
    if (this.state !== 'open' || write.signal !== this.signal || write.many !== this.many) return false;
    if (write.deadlineMs === this.deadlineMs) return true;
    const lateMs = write.deadlineMs - this.deadlineMs;
    return lateMs > 0 && Number.isFinite(lateMs) && lateMs <= write.timeoutMs * DEADLINE_SLACK;
  }

  add({ key, value, headers, timestamp }: Draft, maxBytes: number): boolean {
    const builder = this.contents as BatchBuilder;
    if (!builder.append(key, value, headers, timestamp, maxBytes)) return false;
    this.count = builder.count;
    this.sizeBytes = builder.sizeBytes;
    return true;
  }

  /** For the record added last. Reactions run in order, so one counter serves all, with no closures. */
  recordReceipt(): Promise<Receipt> {
    return this.done.then(this.takeReceipt);
  }

  /** For all its records, which no other may join or part. */
  wholeReceipt(): Promise<AppendReceipt> {
    this.close();
    this.atomic = true;
    return this.done.then(() => Object.assign(this.takeReceipt(), { count: this.count }));
  }

  onAbort(signals: Signals, listener: () => void): void {
    if (this.signal !== undefined) this.stopWatchingSignal = signals.on(this.signal, listener);
  }

  follow(earlier: readonly Batch[], ready: () => void): void {
    this.waiting = true;
    void Promise.allSettled(earlier.map(({ done }) => done)).then(() => {
      this.waiting = false;
      ready();
    });
  }

  close(): void {
    if (this.state === 'open') this.state = 'closed';
  }

  number(producer: BatchProducer, gzip: boolean): void {
    this.state = 'numbered';
    if (this.contents instanceof BatchBuilder) {
      this.memory = this.contents.bytes;
      this.contents = this.contents.finish({ gzip, ...producer });
    } else {
      setBatchProducer(this.bytes, producer, this.bufferPool.tools);
    }
  }

  dropNumber(): void {
    if (this.state === 'numbered') this.state = 'closed';
  }

  sent(attempt: Attempt): void {
    this.state = 'in-flight';
    this.attempt = attempt;
  }

  refused(mayBeWritten: boolean): void {
    if (this.state === 'in-flight') this.state = 'numbered';
    if (mayBeWritten) this.doubt ??= this.attempt;
  }

  succeed(offset: number): void {
    // A doubtful attempt may still wait in some socket's buffer.
    if (this.memory && !this.doubt) this.bufferPool.release(this.memory);
    this.settle(offset);
    this.written.resolve();
  }

  fail(error: FlotillaError): void {
    const doubtful = this.state === 'in-flight' || (this.doubt !== undefined && !this.overtaken(error));
    const failure = error.withOutcome(doubtful ? 'unknown' : 'not-written');
    this.settle(failure);
    this.written.reject(failure);
  }

  /** Hands its records on to two batches, whose fates its callers then share. */
  split(): readonly Batch[] {
    const records = unpackBatch(this.bytes, this.bufferPool.tools);
    const half = (drafts: Draft[]): Batch => {
      const batch = new Batch(this.bufferPool, this.partition, this, this.sizeBytes >> 1);
      for (const draft of drafts) batch.add(draft, Number.POSITIVE_INFINITY);
      batch.close();
      return batch;
    };
    const middle = Math.floor(records.length / 2);
    const halves = [half(records.slice(0, middle)), half(records.slice(middle))] as const;
    this.settle(halves);
    void Promise.allSettled(halves.map(({ done }) => done)).then(() => this.written.resolve());
    return halves;
  }

  private readonly takeReceipt = (): Receipt => {
    const { result } = this;
    const index = this.receiptsTaken++;
    if (typeof result === 'number') return { partition: this.partition, offset: result + index };
    if (result instanceof FlotillaError) throw result;
    return result[index < result[0].count ? 0 : 1].takeReceipt();
  };

  /**
   * The broker looks for a duplicate first, so a mismatch says that no attempt has been written. One that is
   * still on its way can never be, once the key is past the offset. Only -1 can come back, with a tombstone.
   */
  private overtaken({ keyOffset = -1 }: FlotillaError): boolean {
    const { expectedKeyOffset = -1 } = this;
    return expectedKeyOffset >= 0 && keyOffset > expectedKeyOffset;
  }

  private settle(result: Batch['result']): void {
    this.state = 'settled';
    this.waiting = false;
    this.result = result;
    this.contents = undefined;
    this.memory = undefined;
    this.stopWatchingSignal?.();
  }
}

/** Settles after the last of them. Its failure is `not-written` only if all of theirs are. */
export async function allWritten(batches: readonly Batch[]): Promise<undefined> {
  await Promise.allSettled(batches.map(({ done }) => done));
  const failures = batches.flatMap((batch) => batch.failures);
  const first = failures.find((failure) => failure !== undefined);
  if (first === undefined) return;
  throw failures.every((failure) => failure?.outcome === 'not-written')
    ? first
    : first.withOutcome('unknown');
}
