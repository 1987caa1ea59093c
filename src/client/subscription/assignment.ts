import { deferred } from '../../platform/deferred.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { checkWhole } from '../arguments.ts';
import type { FeedContext } from './feed.ts';
import type { Stream } from './stream.ts';
import type { Track } from './track.ts';

export interface AssignmentOwner {
  readonly stream: Stream;
  seek(track: Track, offset: number): void;
  commitSoon(assignment: Assignment): void;
}

/**
 * A member's hold on one partition for one epoch. In order: `onAssign`, records, the record in hand
 * is finished, `onRevoke`, the last commit. Only then may the partition be released to the next member.
 */
export class Assignment {
  readonly track: Track;
  readonly epoch: number;
  lost = false;
  private readonly context: FeedContext;
  private readonly owner: AssignmentOwner;
  private readonly started: Promise<void>;
  private onAssign: 'due' | 'called' | 'returned' = 'due';
  private connected = true;
  private ending: Promise<void> | undefined;
  private readonly idle = deferred();
  private readonly gone = deferred();
  /** The position to commit, and whether that is still to be sent. */
  private done: number;
  private dirty = false;
  private sending: Promise<void> = Promise.resolve();
  private queued: Promise<void> | undefined;

  /** @param after the end of the partition's previous assignment. */
  constructor(context: FeedContext, owner: AssignmentOwner, track: Track, after: Promise<void>) {
    this.context = context;
    this.owner = owner;
    this.track = track;
    this.epoch = track.epoch ?? 0;
    this.done = track.position;
    track.suspended = true;
    track.onDone = () => this.loopIsDone();
    track.onAbandoned = () => this.abandon();
    this.started = after.then(() => this.start()).catch((error) => context.fail(error));
  }

  /** Between connections the partition may pass to another member, so nothing is handed over. */
  setConnected(connected: boolean): void {
    this.connected = connected;
    this.resumeIfSure();
  }

  /** Marks everything below `next` as done, and resolves once that is durable. */
  commitThrough(next: number): Promise<void> {
    if (next > this.done) this.markDone(next);
    this.checkIdle();
    return this.commit();
  }

  moved(): void {
    if (this.context.options.autoCommit === false) this.done = Math.min(this.done, this.track.position);
    else this.markDone(this.track.position);
  }

  /** One commit is in flight at a time, as a retried one could undo a later one. */
  commit(): Promise<void> {
    this.queued ??= this.sending.then(() => {
      this.queued = undefined;
      this.sending = this.sendCommit();
      return this.sending;
    });
    return this.queued;
  }

  /** The record in hand will not be finished. */
  abandon(): void {
    this.track.onDone = undefined;
    this.idle.resolve();
  }

  lose(): void {
    this.lost = true;
    this.gone.resolve();
    void this.end();
  }

  /** Resolves when the application has let go of the partition and all that it did is committed. */
  end(): Promise<void> {
    this.ending ??= this.windUp().catch((error) => {
      if (!this.lost || !(error instanceof FlotillaError)) this.context.fail(error);
    });
    return this.ending;
  }

  private async start(): Promise<void> {
    const { track, epoch } = this;
    if (track.stopped) return;
    const { topic, partition, position } = track;
    this.onAssign = 'called';
    const offset = await this.context.options.onAssign?.({ topic, partition, epoch, offset: position });
    if (typeof offset === 'number' && offset !== track.position && !track.stopped) {
      checkWhole(offset, 'the offset that onAssign returns');
      this.owner.seek(track, offset);
    }
    this.onAssign = 'returned';
    this.resumeIfSure();
  }

  private resumeIfSure(): void {
    this.track.suspended = this.onAssign !== 'returned' || !this.connected;
    this.context.inbox.offer(this.track);
    this.context.inbox.notify();
  }

  private async windUp(): Promise<void> {
    const { track, epoch } = this;
    track.stop();
    this.context.inbox.notify();
    this.checkIdle();
    await this.started;
    // A loss is told at once, so that the application can break off what it is doing.
    await Promise.race([this.idle.promise, this.gone.promise]);
    const revoked = { topic: track.topic, partition: track.partition, epoch, lost: this.lost };
    if (this.onAssign !== 'due') await this.context.options.onRevoke?.(revoked);
    await this.idle.promise;
    if (!this.lost) await Promise.race([this.commit(), this.gone.promise]);
  }

  private loopIsDone(): void {
    const { position } = this.track;
    if (this.context.options.autoCommit !== false && position !== this.done) this.markDone(position);
    this.checkIdle();
  }

  private checkIdle(): void {
    const { stopped, inHand, lastHanded } = this.track;
    if (stopped && (!inHand || this.done > lastHanded)) this.idle.resolve();
  }

  private markDone(next: number): void {
    this.done = next;
    if (this.dirty) return;
    this.dirty = true;
    this.owner.commitSoon(this);
  }

  private async sendCommit(): Promise<void> {
    const { topic, partition } = this.track;
    if (this.lost) throw notHeld(topic, partition);
    if (!this.dirty) return;
    this.dirty = false;
    try {
      await this.owner.stream.insist('commit', { partition, next: this.done, epoch: this.epoch });
    } catch (error) {
      if ((error as FlotillaError).code === 'FENCED') this.lose();
      throw error;
    }
  }
}

export function notHeld(topic: string, partition: number): FlotillaError {
  return new FlotillaError('FENCED', `this member no longer holds partition ${partition} of "${topic}"`, {
    partition,
  });
}
