import { type Clock, nextTurn } from '../../platform/clock.ts';
import { type Deferred, deferred } from '../../platform/deferred.ts';
import { Queue } from '../../platform/queue.ts';
import type { Track } from './track.ts';

/** A loop that never waits would starve the sockets, and with them credit, commits and pongs. */
const MAX_RUN_MS = 20;

/** Where a subscription's partitions line up for its readers. */
export class Inbox {
  /** How many readers there are at once. */
  concurrency = 1;
  /** What the loop throws when it has nothing left to hand over. */
  failure: { readonly error: unknown } | undefined;
  stopped = false;
  private readonly clock: Clock;
  private readonly exhausted: () => boolean;
  private readonly line = new Queue<Track>();
  private change: Deferred<void> | undefined;
  private runningSinceMs = 0;

  /** @param exhausted whether every partition has been read up to its `until`. */
  constructor(clock: Clock, exhausted: () => boolean) {
    this.clock = clock;
    this.exhausted = exhausted;
  }

  get overdue(): boolean {
    return this.clock.monotonicMs() - this.runningSinceMs > MAX_RUN_MS;
  }

  /** Call it whenever the track may have become deliverable. */
  offer(track: Track): void {
    if (track.queued || track.claimed || !track.deliverable) return;
    track.queued = true;
    this.line.push(track);
    this.notify();
  }

  notify(): void {
    this.change?.resolve();
    this.change = undefined;
  }

  /** The next track with a record to take, or undefined at the end or once `wanted` turns false. */
  async claim(wanted: () => boolean): Promise<Track | undefined> {
    if (this.overdue) await this.wait(nextTurn(this.clock));
    while (wanted() && !this.stopped) {
      const track = this.line.shift();
      if (track === undefined) {
        if (this.failure !== undefined || this.exhausted()) break;
        this.change ??= deferred();
        await this.wait(this.change.promise);
        continue;
      }
      track.queued = false;
      track.claimed = true;
      track.unpack();
      if (track.unpacked) return track;
      this.giveBack(track);
    }
    // Other readers may be waiting for the same end.
    this.notify();
    if (this.failure !== undefined && wanted()) throw this.failure.error;
    return undefined;
  }

  giveBack(track: Track): void {
    track.claimed = false;
    this.offer(track);
  }

  private async wait(event: Promise<void>): Promise<void> {
    await event;
    this.runningSinceMs = this.clock.monotonicMs();
  }
}
