import type { Clock } from '../../platform/clock.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { checkRequest } from '../../wire/proto-client.ts';
import { checkLimits, checkNames, checkWhole, invalid } from '../arguments.ts';
import { DEFAULT_CALL_TIMEOUT_MS } from '../transport/calls.ts';
import type { Pool } from '../transport/pool.ts';
import { abortedError, closedError } from '../transport/signals.ts';
import { type ProducerSettings, Sender } from './sender.ts';
import { TopicWriter } from './topic-writer.ts';
import {
  type AppendOptions,
  type AppendReceipt,
  type Draft,
  draftOf,
  type ProduceOptions,
  type Receipt,
  type RecordInput,
} from './write.ts';

const PRODUCE_OPTIONS = ['partition', 'timeoutMs', 'signal'];
const APPEND_OPTIONS = [...PRODUCE_OPTIONS, 'expectedOffset'];
const NO_OPTIONS: AppendOptions = {};

/** The way in for writes. A call goes from here to a `TopicWriter`, its `Layout`, and a `Lane`. */
export class Producer {
  accepting = true;
  private readonly clock: Clock;
  private readonly sender: Sender;
  private readonly writers = new Map<string, TopicWriter>();
  private wallMs = Number.NaN;
  private monotonicMs = 0;

  constructor(pool: Pool, settings: ProducerSettings) {
    this.clock = pool.platform.clock;
    this.sender = new Sender(pool, settings);
  }

  produce(topic: string, record: RecordInput, options: ProduceOptions = NO_OPTIONS): Promise<Receipt> {
    try {
      if (options !== NO_OPTIONS) checkWriteOptions(options, PRODUCE_OPTIONS, 'the options of produce');
      return this.write(topic, draftOf(record, this.readClocks()), options);
    } catch (error) {
      return refuse(error);
    }
  }

  append(topic: string, records: readonly RecordInput[], options = NO_OPTIONS): Promise<AppendReceipt> {
    try {
      checkWriteOptions(options, APPEND_OPTIONS, 'the options of append');
      if (!Array.isArray(records)) throw invalid('append takes a list of records');
      const nowMs = this.readClocks();
      const drafts = records.map((record) => draftOf(record, nowMs));
      return this.write(topic, drafts, options) as Promise<AppendReceipt>;
    } catch (error) {
      return refuse(error);
    }
  }

  async flush(): Promise<void> {
    await Promise.allSettled(this.sender.unsettled);
  }

  invalidate(topic: string): void {
    this.writers.get(topic)?.invalidate();
  }

  abandon(): void {
    this.sender.failAll(new FlotillaError('CLOSED', 'the client closed before the write was confirmed'));
  }

  /** Reading a clock is a good part of what a call costs, so the second is read once a millisecond. */
  private readClocks(): number {
    const wallMs = this.clock.wallMs();
    if (wallMs !== this.wallMs) {
      this.wallMs = wallMs;
      this.monotonicMs = this.clock.monotonicMs();
    }
    return wallMs;
  }

  private write(topic: string, drafts: Draft | Draft[], options: AppendOptions): Promise<Receipt> {
    const { partition, expectedOffset, signal, timeoutMs = DEFAULT_CALL_TIMEOUT_MS } = options;
    if (!this.accepting) throw closedError('client');
    if (signal?.aborted) throw abortedError();
    const write = {
      drafts,
      partition,
      expectedOffset,
      signal,
      timeoutMs,
      deadlineMs: this.monotonicMs + timeoutMs,
    };
    return (this.writers.get(topic) ?? this.addWriter(topic)).write(write, this.monotonicMs);
  }

  private addWriter(topic: string): TopicWriter {
    checkRequest({ id: 1, op: 'locateTopic', name: topic });
    const writer = new TopicWriter(this.sender, topic);
    this.writers.set(topic, writer);
    // Asked for now, it travels with the first lookup.
    this.sender.producerId();
    return writer;
  }
}

function checkWriteOptions(options: AppendOptions, known: readonly string[], what: string): void {
  checkNames(options, known, what);
  checkLimits(options);
  checkWhole(options.partition, 'partition');
  checkWhole(options.expectedOffset, 'expectedOffset');
}

function refuse(error: unknown): Promise<never> {
  return Promise.reject(error instanceof FlotillaError ? error.withOutcome('not-written') : error);
}
