import type { Inbox } from './inbox.ts';
import type { Track } from './track.ts';

const END = { done: true, value: undefined } as const;

/**
 * One loop over a subscription. It has one partition at a time, and no other reader has that one.
 * Written out, as a generator would cost several promises a record and could not be ended while it waits.
 */
export class Reader<Item> implements AsyncIterableIterator<Item> {
  private readonly inbox: Inbox;
  private readonly take: (track: Track) => Item;
  private readonly leave: (() => Promise<void>) | undefined;
  private track: Track | undefined;
  private waiting: Promise<unknown> | undefined;
  private finished = false;

  /** @param leave awaited before the loop ends, in whatever way. */
  constructor(inbox: Inbox, take: (track: Track) => Item, leave?: () => Promise<void>) {
    this.inbox = inbox;
    this.take = take;
    this.leave = leave;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<Item, undefined>> {
    if (this.waiting !== undefined) return this.waiting.then(() => this.next());
    if (this.finished) return Promise.resolve(END);
    const { track, inbox } = this;
    if (track !== undefined) {
      track.inHand = false;
      track.onDone?.();
      if (track.unpacked && !inbox.stopped && !inbox.overdue) {
        return Promise.resolve({ done: false, value: this.take(track) });
      }
      this.track = undefined;
      inbox.giveBack(track);
    }
    const result = this.wait();
    const clear = (): void => {
      this.waiting = undefined;
    };
    this.waiting = result.then(clear, clear);
    return result;
  }

  async return(): Promise<IteratorResult<Item, undefined>> {
    if (this.finished) return END;
    this.finished = true;
    this.inbox.notify();
    this.track?.onAbandoned?.();
    await this.leave?.();
    return END;
  }

  private async wait(): Promise<IteratorResult<Item, undefined>> {
    try {
      for (;;) {
        const track = await this.inbox.claim(() => !this.finished);
        if (track === undefined) return await this.return();
        // It may have been revoked or paused while the claim was on its way here.
        if (track.unpacked && !this.finished && !this.inbox.stopped) {
          this.track = track;
          return { done: false, value: this.take(track) };
        }
        this.inbox.giveBack(track);
      }
    } catch (error) {
      await this.return();
      throw error;
    }
  }
}
