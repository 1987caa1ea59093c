import { deferred } from '../../platform/deferred.ts';
import type { Unsubscribe } from '../../platform/emitter.ts';
import { randomId } from '../../platform/random.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { checkNames, checkOptions, checkWhole, invalid } from '../arguments.ts';
import { DEFAULT_CALL_TIMEOUT_MS } from '../transport/calls.ts';
import type { Pool } from '../transport/pool.ts';
import type { Limits } from '../transport/scope.ts';
import { abortedError, closedError } from '../transport/signals.ts';
import { notHeld } from './assignment.ts';
import type { Feed, FeedContext } from './feed.ts';
import { GroupFeed } from './group-feed.ts';
import { Inbox } from './inbox.ts';
import { checkSubscription, type Position, type SubscribeOptions, type TopicPartition } from './options.ts';
import { PlainFeed } from './plain-feed.ts';
import { Reader } from './reader.ts';
import type { ConsumedRecord } from './record.ts';
import type { Track } from './track.ts';

const CLOSE_TIMEOUT_MS = 5000;
const GRACE_MS = 1000;
const DEFAULT_CONCURRENCY = 16;

export interface CloseOptions {
  readonly timeoutMs?: number;
  /** In a consumer group: how long a record in hand may take to be finished, and so committed. */
  readonly graceMs?: number;
}

/** Every topic, or every partition, where none is named. */
export interface Selection {
  readonly topic?: string;
  readonly partitions?: readonly number[];
}

export class Subscription implements AsyncIterable<ConsumedRecord> {
  readonly memberId: string | undefined;
  private readonly pool: Pool;
  private readonly inbox: Inbox;
  private readonly feeds: readonly Feed[];
  private readonly announced = deferred();
  private readonly onClosed: () => void;
  private stopWatchingSignal: Unsubscribe | undefined;
  private closing: Promise<void> | undefined;

  /** Use `client.subscribe`. */
  constructor(pool: Pool, topics: readonly string[], options: SubscribeOptions, onClosed: () => void) {
    checkSubscription(topics, options);
    this.pool = pool;
    this.onClosed = onClosed;
    this.inbox = new Inbox(pool.platform.clock, () => this.feeds.every((feed) => feed.exhausted));
    const context: FeedContext = { pool, options, inbox: this.inbox, fail: (error) => this.fail(error) };
    const memberId =
      options.group === undefined ? undefined : (options.memberId ?? randomId(pool.platform.random));
    this.memberId = memberId;
    this.feeds = [...new Set(topics)].map((topic) =>
      memberId === undefined
        ? new PlainFeed(context, topic)
        : new GroupFeed(context, topic, memberId, this.announced.promise),
    );
  }

  /** Use `client.subscribe`. */
  static async start(subscription: Subscription, limits: Limits): Promise<void> {
    const { pool, feeds } = subscription;
    const { timeoutMs = DEFAULT_CALL_TIMEOUT_MS, signal } = limits;
    try {
      await Promise.all(feeds.map(({ stream }) => stream.open({ timeoutMs, signal })));
    } catch (error) {
      for (const { stream } of feeds) stream.close(closedError('subscription'));
      void subscription.close();
      throw error;
    } finally {
      pool.platform.clock.defer(() => subscription.announced.resolve());
    }
    if (signal === undefined || subscription.closing !== undefined) return;
    subscription.stopWatchingSignal = pool.scope.signals.on(signal, () => {
      subscription.fail(abortedError());
      void subscription.close();
    });
  }

  /** The partitions where `from: { last }` met the broker's scan limit before it had found enough. */
  get scanLimited(): TopicPartition[] {
    return this.feeds.flatMap(({ topic, scanLimited }) =>
      scanLimited.map((partition) => ({ topic, partition })),
    );
  }

  /** Leaving the loop closes the subscription. */
  [Symbol.asyncIterator](): AsyncIterableIterator<ConsumedRecord> {
    return this.reader((track) => track.take());
  }

  /** Each list is from one partition, in order, and is done when the loop asks for the next. */
  batches(options: { readonly maxRecords?: number } = {}): AsyncIterableIterator<ConsumedRecord[]> {
    checkNames(options, ['maxRecords'], 'the options of batches');
    checkWhole(options.maxRecords, 'maxRecords', 1);
    return this.reader((track) => track.takeMany(options.maxRecords ?? Number.POSITIVE_INFINITY));
  }

  /**
   * Handles up to `concurrency` partitions at once, each in order. Resolves as a loop would end. If
   * a handler throws, the others finish their records, and the subscription closes and rejects.
   */
  async each(
    handler: (record: ConsumedRecord) => unknown,
    options: { readonly concurrency?: number } = {},
  ): Promise<void> {
    checkNames(options, ['concurrency'], 'the options of each');
    checkWhole(options.concurrency, 'concurrency', 1);
    const { inbox } = this;
    inbox.concurrency = options.concurrency ?? DEFAULT_CONCURRENCY;
    const work = async (): Promise<void> => {
      try {
        for await (const record of new Reader(inbox, (track) => track.take())) await handler(record);
      } catch (error) {
        inbox.failure ??= { error };
        inbox.stopped = true;
        inbox.notify();
      }
    };
    await Promise.all(Array.from({ length: inbox.concurrency }, work));
    await this.close();
    if (inbox.failure !== undefined) throw inbox.failure.error;
  }

  /** Plain JSON that covers every record handed over, and is accepted as `from`. */
  position(): Position {
    const [only, ...others] = this.feeds;
    if (only !== undefined && others.length === 0) return only.position();
    return { topics: Object.fromEntries(this.feeds.map((feed) => [feed.topic, feed.position()])) };
  }

  /** The partitions being read: in a consumer group, those that this member holds now. */
  assignment(): TopicPartition[] {
    const tracks = this.feeds.flatMap((feed) => [...feed.tracks.values()]).filter((track) => !track.stopped);
    return tracks.map(({ topic, partition }) => ({ topic, partition }));
  }

  /** Marks the record and all before it in its partition as done, durably. Fails `FENCED` if it is too late. */
  async commit(
    record: TopicPartition & { readonly offset: number; readonly epoch?: number },
    options: Limits = {},
  ): Promise<void> {
    checkOptions(options, [], 'commit');
    checkWhole(record?.offset ?? -1, "the record's offset");
    const feed = this.feedOf(record.topic);
    if (!(feed instanceof GroupFeed)) throw invalid('commit needs a subscription with a "group"');
    const held = feed.assignments.get(record.partition);
    if (held === undefined || (record.epoch ?? held.epoch) !== held.epoch)
      throw notHeld(feed.topic, record.partition);
    const limits = { timeoutMs: options.timeoutMs ?? DEFAULT_CALL_TIMEOUT_MS, signal: options.signal };
    await this.pool.scope.within(limits, (scope) => scope.race(held.commitThrough(record.offset + 1)));
  }

  /** No record of the selected partitions is handed over until `resume`, also if they are assigned later. */
  pause(selection: Selection = {}): void {
    this.setPaused(true, selection);
  }

  resume(selection: Selection = {}): void {
    this.setPaused(false, selection);
  }

  /** The partition's next record is the one at `offset`. An offset out of range is thrown from the loop. */
  seek(target: { readonly topic?: string; readonly partition: number; readonly offset: number }): void {
    checkNames(target, ['topic', 'partition', 'offset'], 'the target of seek');
    checkWhole(target.offset ?? -1, 'offset');
    if (this.closing !== undefined) throw closedError('subscription');
    const { partition, offset } = target;
    const feed = this.feedOf(target.topic);
    const track = feed.tracks.get(partition);
    if (track?.stopped === false) feed.seek(track, offset);
    else if (feed instanceof GroupFeed) throw notHeld(feed.topic, partition);
    else
      throw new FlotillaError('PARTITION_NOT_FOUND', `partition ${partition} is not subscribed to`, {
        partition,
      });
  }

  /** Stops delivery, commits what is done and leaves the group. Never rejects, and may be called again. */
  close({ timeoutMs = CLOSE_TIMEOUT_MS, graceMs = GRACE_MS }: CloseOptions = {}): Promise<void> {
    this.inbox.stopped = true;
    this.inbox.notify();
    this.stopWatchingSignal?.();
    this.closing ??= this.pool.scope.within({ timeoutMs: timeoutMs + graceMs }, async (scope) => {
      await Promise.all(this.feeds.map((feed) => feed.close(scope, graceMs)));
      this.onClosed();
    });
    return this.closing;
  }

  private reader<Item>(take: (track: Track) => Item): Reader<Item> {
    return new Reader(this.inbox, take, () => this.close());
  }

  private fail(error: unknown): void {
    if (this.closing !== undefined && error instanceof FlotillaError) return;
    this.inbox.failure ??= { error };
    this.inbox.notify();
    // Outside a group, what arrived before the failure is handed over first.
    if (this.memberId !== undefined) void this.close();
    else for (const { stream } of this.feeds) stream.close(closedError('subscription'));
  }

  private setPaused(paused: boolean, selection: Selection): void {
    checkNames(selection, ['topic', 'partitions'], 'a selection');
    for (const partition of selection.partitions ?? []) checkWhole(partition, 'a partition');
    const feeds = selection.topic === undefined ? this.feeds : [this.feedOf(selection.topic)];
    for (const feed of feeds) feed.setPaused(paused, selection.partitions);
  }

  private feedOf(topic: string | undefined): Feed {
    const matches = this.feeds.filter((feed) => topic === undefined || feed.topic === topic);
    if (matches[0] !== undefined && matches.length === 1) return matches[0];
    throw invalid(
      topic === undefined ? 'name the topic: there are several' : `"${topic}" is not subscribed to`,
    );
  }
}
