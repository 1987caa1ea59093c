import { FlotillaError } from '../../wire/errors.ts';
import type { SubscriptionEvent } from '../../wire/events.ts';
import type { Request, RequestId } from '../../wire/requests.ts';
import type { SubscribeResult } from '../../wire/results.ts';
import type { Deadline } from '../core/deadline.ts';
import type { KeyPin, Principal } from '../core/operation.ts';
import type { GroupGateway } from '../core/services.ts';
import type { DeliveryOutput } from './delivery.ts';
import { type RecordTest, recordTest } from './filter.ts';
import type { ReadPath } from './read-path.ts';
import { Subscription } from './subscription.ts';

/** Where one session's subscriptions deliver. */
export interface EventSink {
  /** The socket has more than enough to send. */
  readonly congested: boolean;
  /** Where the connection comes from. */
  readonly remoteAddress?: string;
  event(request: Request<'subscribe'>, event: SubscriptionEvent): void;
  error(id: RequestId, error: FlotillaError): void;
}

interface Slot {
  readonly request: Request<'subscribe'>;
  /** Requests that are pipelined behind the `subscribe` wait here, in order. */
  readonly opened: Promise<Subscription | undefined>;
  subscription?: Subscription;
  started: boolean;
}

/** One session's subscriptions, by the id of their `subscribe`. */
export class Subscriptions {
  readonly principal: () => Principal;
  private readonly services: { reads: ReadPath; groups: GroupGateway };
  private readonly sink: EventSink | undefined;
  private readonly slots = new Map<RequestId, Slot>();

  constructor(
    services: { reads: ReadPath; groups: GroupGateway },
    sink: EventSink | undefined,
    principal: () => Principal,
  ) {
    this.services = services;
    this.sink = sink;
    this.principal = principal;
  }

  async open(request: Request<'subscribe'>, deadline: Deadline): Promise<SubscribeResult> {
    const { id } = request;
    const limit = this.services.reads.tuning.maxSubscriptionsPerSession;
    if (this.sink === undefined)
      throw new FlotillaError('INVALID_REQUEST', 'this connection cannot subscribe');
    if (this.slots.has(id)) throw new FlotillaError('INVALID_REQUEST', 'a live subscription has this id');
    if (this.slots.size >= limit) {
      throw new FlotillaError('LIMIT_EXCEEDED', `a connection may have at most ${limit} subscriptions`);
    }
    const opening = Subscription.open(
      this.services,
      request,
      new Output(this, request, this.sink),
      deadline,
      this.sink.remoteAddress,
    );
    const slot: Slot = { request, opened: opening.catch(() => undefined), started: false };
    this.slots.set(id, slot);
    slot.subscription = await opening;
    if (this.slots.get(id) !== slot) slot.subscription.close();
    return slot.subscription.result;
  }

  /** The result has been sent, so events may follow. */
  start(request: Request<'subscribe'>): void {
    const slot = this.slotOf(request);
    if (slot === undefined) return;
    slot.started = true;
    slot.subscription?.start();
  }

  /** Ends a subscription without a word to the client. */
  drop(request: Request<'subscribe'>): void {
    const slot = this.slotOf(request);
    if (slot === undefined) return;
    this.slots.delete(request.id);
    slot.subscription?.close();
  }

  /** Undefined if it has ended, which a client may not have heard yet. */
  async find(id: RequestId): Promise<Subscription | undefined> {
    const slot = this.slots.get(id);
    const subscription = await slot?.opened;
    return this.slots.get(id) === slot ? subscription : undefined;
  }

  async unsubscribe(id: RequestId, deadline: Deadline): Promise<void> {
    const slot = this.slots.get(id);
    const subscription = await this.find(id);
    // Commits that came before this request have their turn first.
    await Promise.resolve();
    if (slot === undefined || subscription === undefined) return;
    subscription.delivery.close();
    try {
      await subscription.member?.leave(deadline);
    } finally {
      this.drop(slot.request);
    }
  }

  /** Ends the subscriptions for which `check` throws. */
  review(check: (request: Request<'subscribe'>) => void): void {
    for (const { request, started, subscription } of [...this.slots.values()]) {
      try {
        if (started) check(request);
        if (started) subscription?.review();
      } catch (error) {
        if (!(error instanceof FlotillaError)) throw error;
        this.fail(request, error);
      }
    }
  }

  emit(request: Request<'subscribe'>, event: SubscriptionEvent): void {
    if (this.slotOf(request) === undefined) return;
    if (event.event === 'ended' && request.group === undefined) this.drop(request);
    this.sink?.event(request, event);
  }

  fail(request: Request<'subscribe'>, error: FlotillaError): void {
    if (this.slotOf(request) === undefined) return;
    this.drop(request);
    this.sink?.error(request.id, error);
  }

  wake(): void {
    for (const { subscription } of this.slots.values()) subscription?.delivery.wake();
  }

  close(): void {
    for (const { request } of [...this.slots.values()]) this.drop(request);
  }

  private slotOf(request: Request<'subscribe'>): Slot | undefined {
    const slot = this.slots.get(request.id);
    return slot?.request === request ? slot : undefined;
  }
}

/** A class, since a literal with a getter and closures takes ten times the memory. */
class Output implements DeliveryOutput {
  readonly owner: EventSink;
  private readonly subscriptions: Subscriptions;
  private readonly request: Request<'subscribe'>;

  constructor(subscriptions: Subscriptions, request: Request<'subscribe'>, sink: EventSink) {
    this.subscriptions = subscriptions;
    this.request = request;
    this.owner = sink;
  }

  get congested(): boolean {
    return this.owner.congested;
  }

  recordTest(): RecordTest | undefined {
    return recordTest(this.request.filter, this.pins());
  }

  pins(): readonly KeyPin[] | undefined {
    return this.subscriptions.principal().pins(this.request.topic, 'read');
  }

  emit(event: SubscriptionEvent): void {
    this.subscriptions.emit(this.request, event);
  }

  fail(error: FlotillaError): void {
    this.subscriptions.fail(this.request, error);
  }
}
