import { FlotillaError } from '../../wire/errors.ts';
import { pageBytes, type SubscriptionEvent } from '../../wire/events.ts';
import { checkRequest } from '../../wire/proto-client.ts';
import type { Offsets, SubscribeRequest } from '../../wire/requests.ts';
import type { SubscribeResult } from '../../wire/results.ts';
import type { Pool } from '../transport/pool.ts';
import type { Scope } from '../transport/scope.ts';
import { closedError } from '../transport/signals.ts';
import type { Inbox } from './inbox.ts';
import { firstRequest, type SubscribeOptions, type TopicPosition } from './options.ts';
import { Stream, type StreamOwner } from './stream.ts';
import { Track, type TrackOwner } from './track.ts';

const DEFAULT_CREDIT_BYTES = 8 * 1024 * 1024;

export interface FeedContext {
  readonly pool: Pool;
  readonly inbox: Inbox;
  readonly options: SubscribeOptions;
  /** Ends the subscription, whose loop throws `error`. */
  fail(error: unknown): void;
}

/** One topic of a subscription: sorts what arrives into tracks, and paces the broker. */
export abstract class Feed implements StreamOwner, TrackOwner {
  readonly topic: string;
  readonly stream: Stream;
  readonly tracks = new Map<number, Track>();
  /** Where `from: { last }` gave up looking. */
  scanLimited: readonly number[] = [];
  protected readonly context: FeedContext;
  protected topicId: string | undefined;
  protected ended = false;
  private readonly first: SubscribeRequest;
  private ends: Offsets | undefined;
  private readonly windowBytes: number;
  private heldBytes = 0;
  /** What the broker may still send. */
  private creditBytes = 0;
  private readonly paused = { all: false, except: new Set<number>() };
  /** Paused at the broker. What they hold is not counted, or they would starve the others. */
  private readonly parked = new Set<number>();

  constructor(context: FeedContext, topic: string, memberId?: string) {
    this.context = context;
    this.topic = topic;
    this.windowBytes = context.options.creditBytes ?? DEFAULT_CREDIT_BYTES;
    this.first = { ...firstRequest(topic, context.options), memberId };
    checkRequest({ id: 1, op: 'subscribe', ...this.first });
    this.stream = new Stream(context.pool, this, context.options.resumeTimeoutMs);
  }

  get exhausted(): boolean {
    if (!this.ended) return false;
    return [...this.tracks.values()].every((track) => track.stopped || (track.empty && !track.suspended));
  }

  position(): TopicPosition {
    return { offsets: this.offsets((track) => track.position), topicId: this.topicId };
  }

  setPaused(paused: boolean, partitions: readonly number[] | undefined): void {
    if (partitions === undefined) Object.assign(this.paused, { all: paused, except: new Set() });
    const { all, except } = this.paused;
    for (const partition of partitions ?? []) except[paused === all ? 'delete' : 'add'](partition);
    for (const track of this.tracks.values()) this.refresh(track);
    this.grantCredit();
  }

  seek(track: Track, offset: number): void {
    track.moveTo(offset);
    this.realign(track);
  }

  request(): SubscribeRequest {
    const until = this.ends === undefined ? this.first.until : { offsets: this.ends };
    const creditBytes = Math.max(1, this.windowBytes - this.heldBytes);
    return { ...this.first, topicId: this.topicId, until, creditBytes };
  }

  opened(result: SubscribeResult, request: SubscribeRequest): void {
    if (this.topicId === undefined) this.scanLimited = result.scanLimited ?? [];
    this.topicId = result.topicId;
    this.ends ??= result.ends;
    this.ended = false;
    this.creditBytes = request.creditBytes ?? 0;
    this.parked.clear();
    for (const track of this.tracks.values()) {
      track.seeking = false;
      this.refresh(track);
    }
    this.grantCredit();
  }

  event(event: SubscriptionEvent): void {
    const { topic } = this;
    const { onGap, onCaughtUp } = this.context.options;
    if (event.event === 'records') {
      this.creditBytes -= pageBytes(event.page);
      this.receive(event.page.partition, event.page.offset, (track) => {
        this.heldBytes += track.addPage(event.page);
      });
      this.grantCredit();
    } else if (event.event === 'gap') {
      const { partition, from, to } = event;
      const announce = typeof onGap === 'function' ? () => onGap({ topic, partition, from, to }) : undefined;
      this.receive(partition, from, (track) => track.addNews(to, announce));
    } else if (event.event === 'caughtUp' && onCaughtUp !== undefined) {
      const { partition, next } = event;
      this.receive(partition, next, (track) =>
        track.addNews(next, () => onCaughtUp({ topic, partition, next })),
      );
    } else if (event.event === 'ended') {
      this.ended = ![...this.tracks.values()].some((track) => track.seeking && !track.stopped);
      this.context.inbox.notify();
    }
  }

  interrupted(): void {
    this.ended = false;
  }

  survives(error: FlotillaError): boolean {
    return error.retryable;
  }

  failed(error: FlotillaError): void {
    this.context.fail(error);
  }

  freed(track: Track, sizeBytes: number): void {
    this.heldBytes -= sizeBytes;
    if (this.parked.has(track.partition)) this.park(track);
    this.grantCredit();
  }

  /** Ends delivery. A consumer group's member also commits and leaves, within `scope`. */
  async close(_scope: Scope, _graceMs: number): Promise<void> {
    this.stream.close(closedError('subscription'));
  }

  /** The track that an event of this partition is for, if any. */
  protected abstract trackFor(partition: number, offset: number): Track | undefined;

  /** Gives up the present subscription for a new one. */
  protected abstract restart(): void;

  protected addTrack(partition: number, offset: number, epoch?: number): Track {
    const track = new Track(this.context.pool.platform.bytes, this, {
      topic: this.topic,
      partition,
      offset,
      epoch,
    });
    this.tracks.set(partition, track);
    this.refresh(track);
    return track;
  }

  protected offsets(offsetOf: (track: Track) => number): Offsets {
    return Object.fromEntries([...this.tracks].map(([partition, track]) => [partition, offsetOf(track)]));
  }

  /** Moves the broker's cursor to `track.received`. One seek at a time, as two could swap places. */
  protected realign(track: Track): void {
    this.ended = false;
    if (this.stream.live === undefined) this.stream.reopen();
    if (this.stream.live === undefined || track.seeking) return;
    const { partition, received: offset, moves } = track;
    track.seeking = true;
    this.stream.send('seek', { partition, offset }, (answer) => {
      track.seeking = false;
      if (track.stopped) return;
      if (!(answer instanceof FlotillaError)) {
        if (track.moves !== moves) this.realign(track);
      } else if (answer.retryable || answer.code === 'FENCED') {
        this.restart();
      } else {
        this.failed(answer);
      }
    });
  }

  private receive(partition: number, offset: number, add: (track: Track) => void): void {
    const track = this.trackFor(partition, offset);
    if (track === undefined || track.stopped || track.seeking) return;
    if (offset !== track.received) {
      this.realign(track);
      return;
    }
    add(track);
    this.refresh(track);
  }

  private refresh(track: Track): void {
    track.paused = this.paused.all !== this.paused.except.has(track.partition);
    this.park(track);
    this.context.inbox.offer(track);
  }

  /** Among concurrent readers, a partition with a slow handler is held to its share of the window. */
  private park(track: Track): void {
    const { partition, heldBytes } = track;
    const { concurrency } = this.context.inbox;
    const wasParked = this.parked.has(partition);
    const hoarding = wasParked
      ? heldBytes > 0
      : track.claimed && heldBytes > this.windowBytes / (2 * concurrency);
    const parked = track.paused || (concurrency > 1 && hoarding);
    if (parked === wasParked) return;
    if (parked) this.parked.add(partition);
    else this.parked.delete(partition);
    this.stream.send(parked ? 'pause' : 'resume', { partitions: [partition] });
  }

  private grantCredit(): void {
    let bytes = this.windowBytes - this.heldBytes - this.creditBytes;
    for (const partition of this.parked) bytes += this.tracks.get(partition)?.heldBytes ?? 0;
    const { live } = this.stream;
    if (live === undefined || bytes <= 0 || (bytes < this.windowBytes / 4 && this.creditBytes > 0)) return;
    this.creditBytes += bytes;
    this.stream.send('credit', { bytes });
    // A busy loop may not let the turn end for a while.
    live.connection.flush();
  }
}
