// One partition's batches, in the order of the calls.
//
// The broker takes a batch only if its sequence number follows the last one written, and answers a
// repeat of one of its last few with the first result. So any batch may be sent again as it is, and
// the rest of this file is about the batch that never gets written:
//
// - It leaves a hole that no later number can pass. The producer then starts a new epoch at sequence 0,
//   which also fences any copy of the old batches that is still on its way.
// - A doubtful batch never gets a new number, or it could be written twice. It is asked about under
//   its old one, and fails as `unknown` if that does not settle it.
// - A partition that does not know the producer takes any number. Until a batch of the epoch is
//   acknowledged, only one is in flight: else the second could overtake a refused first.
// - A partition forgets producers, and would then take a retry for a new batch. So each batch names an
//   offset from before it left, and is refused if anything since may have been forgotten.
import type { Timer } from '../../platform/clock.ts';
import { Queue } from '../../platform/queue.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { REMEMBERED_BATCHES } from '../../wire/limits.ts';
import type { Results } from '../../wire/results.ts';
import { noKeysInOldRelease } from '../arguments.ts';
import { backoffMs } from '../transport/backoff.ts';
import { asCause, attemptMs, leavesDoubt, worthRetrying } from '../transport/calls.ts';
import type { Connection } from '../transport/connection.ts';
import { abortedError } from '../transport/signals.ts';
import type { Attempt, Batch } from './batch.ts';
import type { ProducerId } from './producer-id.ts';
import type { Sender } from './sender.ts';

const SEQUENCE_MODULUS = 2 ** 31;
const MAX_EPOCH = 2 ** 15 - 1;
/** Less than the 15 minutes for which even a crowded partition of 0.1.0 remembers a producer. */
const TRUSTED_MS = 600_000;
/** Below it, a write may be forwarded to a broker that ignores `sinceOffset`. */
const GUARDED_LEVEL = 2;
/** Refusals that depend on what was written before the batch. */
const ORDER_CODES = new Set(['OUT_OF_SEQUENCE', 'SEQUENCE_REUSED', 'FENCED']);

export interface Destination {
  readonly topic: string;
  readonly topicId: string;
  /** The broker refused a batch for something that the topic's metadata should have told. */
  outdated(error: FlotillaError): void;
}

/** `confirmed`: the partition has acknowledged a batch of this epoch. `broken`: the sequence has a hole. */
type SequenceState =
  { readonly kind: 'unconfirmed' | 'broken' } | { readonly kind: 'confirmed'; readonly wallMs: number };

export class PartitionProducer {
  readonly partition: number;
  /** How large the last batch grew. */
  usualBytes = 0;
  last: Batch | undefined;
  /** A broker id, or 0 to send by any node, which forwards and says where to. */
  leader = 0;
  private readonly sender: Sender;
  private readonly destination: Destination;
  private readonly idSource: ProducerId;
  private readonly maxInFlight: number;
  /** The first is never settled. Only the first `REMEMBERED_BATCHES` are given numbers. */
  private readonly batches = new Queue<Batch>();
  /** In a row. */
  private failures = 0;
  private producerId: number | undefined;
  private epoch = 0;
  private sequence = 0;
  private state: SequenceState = { kind: 'unconfirmed' };
  /** An offset that the partition is known to have reached. */
  private sinceOffset = 0;
  private inFlight = 0;
  private connection: Connection | undefined;
  private backoff: Timer | undefined;
  private cause: FlotillaError | undefined;
  /** The batch that `cause` is about, unless it is about the partition. */
  private causeOf: Batch | undefined;

  constructor(
    sender: Sender,
    destination: Destination,
    partition: number,
    idSource = sender.producerId(),
    maxInFlight = REMEMBERED_BATCHES,
  ) {
    this.idSource = idSource;
    this.maxInFlight = maxInFlight;
    this.sender = sender;
    this.destination = destination;
    this.partition = partition;
  }

  get unsettled(): Batch[] {
    return this.batches.peek().filter((batch) => batch.state !== 'settled');
  }

  get idle(): boolean {
    return this.batches.length === 0 && this.inFlight === 0;
  }

  get retrying(): boolean {
    return this.failures > 0 && this.batches.length > 0;
  }

  /** What brokers have answered counts for more than the topic's metadata. */
  suggestLeader(leader: number): void {
    if (this.failures === 0) this.leader ||= leader;
  }

  /** @param earlier batches of other producers, which must be settled before this one leaves. */
  push(batch: Batch, earlier: readonly Batch[] = []): void {
    if (earlier.length > 0) batch.follow(earlier, () => this.sender.wake(this));
    this.last?.close();
    this.last = batch;
    this.batches.push(batch);
    batch.onAbort(this.sender.pool.scope.signals, () => this.fail(batch, abortedError()));
    this.sender.admit(this, batch);
  }

  sendReady(): void {
    if (this.backoff !== undefined || this.batches.length === 0) return;
    const broken = this.state.kind === 'broken';
    const recovering = broken || this.failures > 0;
    if (recovering && this.inFlight > 0) return;
    if (broken && !this.batches.at(0)?.doubt) this.startEpoch();

    const window = recovering || !this.confirmed ? 1 : this.maxInFlight;
    for (let position = 0; position < window; position++) {
      const batch = this.batches.at(position);
      if (batch === undefined || batch.waiting) return;
      if (batch.state === 'in-flight' || batch.state === 'settled') continue;
      // Time in flight is the only linger: it lets the next batch fill.
      if (batch.state === 'open' && this.inFlight > (this.sender.saturated ? 0 : 1)) return;
      if (!this.send(batch, position === 0)) return;
    }
  }

  /** Fails the batches whose time is up, and returns the next deadline. */
  expire(nowMs: number): number {
    let nextMs = Number.POSITIVE_INFINITY;
    for (const batch of this.unsettled) {
      const cause = (this.causeOf ?? batch) === batch ? this.cause : undefined;
      if (batch.deadlineMs <= nowMs) this.fail(batch, this.sender.lateError(cause));
      else nextMs = Math.min(nextMs, batch.deadlineMs);
    }
    return nextMs;
  }

  failAll(error: FlotillaError): void {
    for (const batch of this.unsettled) this.fail(batch, error);
  }

  private get confirmed(): boolean {
    const { state, sender } = this;
    // The wall clock, since the other one may stand still while a laptop sleeps.
    return state.kind === 'confirmed' && Math.abs(sender.clock.wallMs() - state.wallMs) < TRUSTED_MS;
  }

  private send(batch: Batch, leading: boolean): boolean {
    const { sender, partition, epoch, sequence } = this;
    const remainingMs = batch.deadlineMs - sender.pool.writeClock.nowMs;
    if (remainingMs <= 0 || (batch.state === 'numbered' && !worthRetrying(remainingMs))) return false;

    this.producerId ??= this.idSource.get();
    const connection = sender.pool.toBroker(this.leader) ?? sender.pool.any();
    if (this.producerId === undefined || connection === undefined) {
      sender.block(this);
      return false;
    }
    // On two routes at once, batches would overtake each other.
    if (this.inFlight > 0 && connection !== this.connection) return false;

    if (batch.doubt && this.mayPassForNew(batch.doubt)) {
      this.fail(batch, this.lostAnswer('PRODUCER_FORGOTTEN'));
      return false;
    }
    if (batch.expectedKeyOffset !== undefined && connection.level === undefined) {
      this.fail(batch, noKeysInOldRelease(connection.url));
      return false;
    }
    const attempt = batch.doubt ?? this.newAttempt(connection);
    if (batch.state !== 'numbered') {
      batch.number({ producerId: this.producerId, epoch, sequence }, sender.settings.gzip);
      this.sequence = (sequence + batch.count) % SEQUENCE_MODULUS;
      this.usualBytes = batch.sizeBytes;
    }
    batch.sent(attempt);
    this.inFlight++;
    this.connection = connection;
    const { topic, topicId } = this.destination;
    const { bytes, expectedOffset, expectedKeyOffset } = batch;
    const timeoutMs = attemptMs(this.failures, remainingMs);
    const sinceOffset = connection.level === undefined ? undefined : attempt.sinceOffset;
    const request = {
      topic,
      topicId,
      partition,
      batch: bytes,
      expectedOffset,
      expectedKeyOffset,
      sinceOffset,
      timeoutMs,
    };
    sender.send(connection, request, (answer) => {
      this.inFlight--;
      if (answer instanceof FlotillaError) this.refused(batch, leading, connection, answer);
      else this.acknowledged(batch, connection, answer);
      if (this.batches.length > 0) sender.wake(this);
    });
    return true;
  }

  private newAttempt({ level = 1 }: Connection): Attempt {
    const { sinceOffset } = this;
    const { clock } = this.sender;
    const guarded = level >= GUARDED_LEVEL;
    return { sinceOffset, guarded, wallMs: clock.wallMs(), monotonicMs: clock.monotonicMs() };
  }

  /** Without the brokers' guard only our clocks can tell. One stands still in sleep, and one may be set back. */
  private mayPassForNew({ guarded, wallMs, monotonicMs }: Attempt): boolean {
    const { clock } = this.sender;
    const elapsedMs = Math.max(Math.abs(clock.wallMs() - wallMs), clock.monotonicMs() - monotonicMs);
    return !guarded && elapsedMs >= TRUSTED_MS;
  }

  private acknowledged(batch: Batch, connection: Connection, result: Results['produce']): void {
    this.leader = result.leader ?? connection.brokerId;
    if (this.state.kind !== 'broken') this.state = { kind: 'confirmed', wallMs: this.sender.clock.wallMs() };
    this.sinceOffset = result.offset;
    this.failures = 0;
    this.cause = undefined;
    this.causeOf = undefined;
    if (batch.state === 'settled') return;
    batch.succeed(result.offset);
    this.remove(batch);
  }

  /** `leading`: when it was sent, every batch before it was settled, so a refusal is its own. */
  private refused(batch: Batch, leading: boolean, connection: Connection, error: FlotillaError): void {
    // Its outcome is about earlier attempts, of which we know more than the broker.
    const forgotten = error.code === 'PRODUCER_FORGOTTEN';
    batch.refused(!forgotten && leavesDoubt(error));
    if (forgotten) {
      this.sinceOffset = error.actual ?? 0;
      if (this.state.kind === 'confirmed') this.state = { kind: 'unconfirmed' };
    }
    // The token has another subject now. A new epoch will bring a new id.
    const disowned = error.code === 'FORBIDDEN' && !this.idSource.isCurrent(this.producerId);
    const outOfOrder = disowned || ORDER_CODES.has(error.code);
    if (error.retryable) {
      this.cause = asCause(error);
      this.causeOf = error.code === 'CONFLICT' ? batch : undefined;
      this.leader = 0;
      this.sender.pool.blame(connection, error);
    }
    if (batch.state === 'settled') return;

    const oversized = error.code === 'RECORD_TOO_LARGE' && batch.divisible;
    const curable = error.retryable || outOfOrder || forgotten || oversized;
    if (!leading && (curable || error.code === 'OFFSET_MISMATCH')) {
      this.failures ||= 1;
    } else if (oversized) {
      this.destination.outdated(error);
      this.splitFirst();
    } else if (error.retryable || ((outOfOrder || forgotten) && !batch.doubt)) {
      if (outOfOrder) this.state = { kind: 'broken' };
      this.sender.pool.events.retry('write', error);
      this.backOff();
    } else {
      this.destination.outdated(error);
      this.fail(batch, outOfOrder ? this.lostAnswer('UNAVAILABLE') : error);
    }
  }

  /** The topic's limit has been lowered since the batch was filled. */
  private splitFirst(): void {
    const [whole, ...rest] = this.batches.drain() as [Batch, ...Batch[]];
    for (const half of whole.split()) this.push(half);
    for (const batch of rest) this.batches.push(batch);
    this.last = rest.at(-1) ?? this.last;
    this.state = { kind: 'broken' };
    this.sender.release(this, whole);
  }

  private backOff(): void {
    const delayMs = backoffMs(++this.failures, this.sender.pool.platform.random, 500);
    if (delayMs === 0) return;
    this.backoff ??= this.sender.clock.after(delayMs, () => {
      this.backoff = undefined;
      this.sender.wake(this);
    });
  }

  private startEpoch(): void {
    // A split may have pushed the last numbered batch one place back.
    for (const batch of this.batches.peek(REMEMBERED_BATCHES + 1)) {
      if (batch.doubt) this.fail(batch, this.lostAnswer('UNAVAILABLE'));
      batch.dropNumber();
    }
    this.state = { kind: 'unconfirmed' };
    this.sequence = 0;
    if (this.epoch++ < MAX_EPOCH && this.idSource.isCurrent(this.producerId)) return;
    this.idSource.retire(this.producerId);
    this.producerId = undefined;
    this.epoch = 0;
  }

  /** For a batch in doubt that can no longer be asked about. */
  private lostAnswer(code: 'UNAVAILABLE' | 'PRODUCER_FORGOTTEN'): FlotillaError {
    const where = `partition ${this.partition} of "${this.destination.topic}"`;
    return code === 'UNAVAILABLE'
      ? new FlotillaError(code, `the answer was lost, and an earlier write to ${where} failed`)
      : new FlotillaError(code, `the answer was lost so long ago that ${where} may not recognise a retry`);
  }

  private fail(batch: Batch, error: FlotillaError): void {
    if (batch.state === 'settled') return;
    if (batch.state === 'numbered' || batch.state === 'in-flight') this.state = { kind: 'broken' };
    batch.fail(error);
    this.remove(batch);
    this.sender.wake(this);
  }

  private remove(batch: Batch): void {
    if (this.causeOf === batch) this.cause = this.causeOf = undefined;
    while (this.batches.at(0)?.state === 'settled') this.batches.shift();
    if (this.batches.length === 0) {
      this.last = undefined;
      this.backoff?.cancel();
      this.backoff = undefined;
    }
    this.sender.release(this, batch);
  }
}
