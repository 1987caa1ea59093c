import type { SubscriptionEvent } from '../../wire/events.ts';
import type { SubscribeRequest } from '../../wire/requests.ts';
import type { SubscribeResult } from '../../wire/results.ts';
import { Feed } from './feed.ts';
import type { Track } from './track.ts';

/** A topic read outside any consumer group. It resumes by naming the offsets that it has reached. */
export class PlainFeed extends Feed {
  override request(): SubscribeRequest {
    const request = super.request();
    if (this.topicId === undefined) return request;
    return { ...request, from: { offsets: this.offsets((track) => track.received) } };
  }

  override opened(result: SubscribeResult, request: SubscribeRequest): void {
    super.opened(result, request);
    for (const [partition, offset] of Object.entries(result.offsets)) {
      const track = this.trackFor(Number(partition), offset);
      // There was a seek while the request was on its way.
      if (track.received !== offset) this.realign(track);
    }
  }

  override event(event: SubscriptionEvent): void {
    super.event(event);
    if (event.event !== 'ended') return;
    // The broker has forgotten the subscription, so a seek that crossed the end needs a new one.
    if (this.ended) this.stream.forget();
    else this.stream.reopen();
  }

  /** An unknown partition is one that has been added to the topic. */
  protected trackFor(partition: number, offset: number): Track {
    return this.tracks.get(partition) ?? this.addTrack(partition, offset);
  }

  protected restart(): void {
    this.stream.send('unsubscribe', {});
    this.stream.reopen();
  }
}
