import { Emitter } from '../../platform/emitter.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { SubscriptionEvent } from '../../wire/events.ts';
import type { Requests, SubscribeRequest } from '../../wire/requests.ts';
import type { SubscribeResult } from '../../wire/results.ts';
import { backoffMs } from '../transport/backoff.ts';
import { attemptMs, persist } from '../transport/calls.ts';
import type { Answer, Connection } from '../transport/connection.ts';
import type { Pool } from '../transport/pool.ts';
import type { Limits, Scope } from '../transport/scope.ts';

/** A subscription that is cut off sooner than this counts as a failed attempt. */
const SETTLED_MS = 1000;

type StreamOp = 'credit' | 'pause' | 'resume' | 'seek' | 'commit' | 'release' | 'unsubscribe';
type Fields<Which extends StreamOp> = Omit<Requests[Which], 'subscription'>;

export interface StreamOwner {
  /** What to ask for, to go on from where delivery stands now. */
  request(): SubscribeRequest;
  opened(result: SubscribeResult, request: SubscribeRequest): void;
  event(event: SubscriptionEvent): void;
  interrupted(): void;
  /** Whether to subscribe again after an error that is not retryable. */
  survives?(error: FlotillaError): boolean;
  failed(error: FlotillaError): void;
}

interface Live {
  readonly connection: Connection;
  readonly id: number;
  readonly sinceMs: number;
}

/** Keeps one of the protocol's subscriptions alive, on whichever node will have it. */
export class Stream {
  live: Live | undefined;
  private readonly pool: Pool;
  private readonly scope: Scope;
  private readonly owner: StreamOwner;
  private readonly resumeTimeoutMs: number | undefined;
  private readonly opened = new Emitter();
  /** Forgotten, but perhaps alive at its broker until the next one replaces it. */
  private former: Live | undefined;
  private opening = false;
  private reopenings = 0;

  constructor(pool: Pool, owner: StreamOwner, resumeTimeoutMs: number | undefined) {
    this.pool = pool;
    this.scope = pool.scope.child();
    this.owner = owner;
    this.resumeTimeoutMs = resumeTimeoutMs;
  }

  async open(limits: Limits): Promise<void> {
    this.opening = true;
    await this.scope.within(limits, (scope) =>
      persist(this.pool, scope, 'read', (connection, timeoutMs) => this.subscribe(connection, timeoutMs)),
    );
  }

  /** Forgets the present subscription, if any, and makes another. */
  reopen(): void {
    this.former = this.live ?? this.former;
    this.forget();
    if (this.opening || this.scope.reason !== undefined) return;
    this.opening = true;
    this.owner.interrupted();
    this.scope
      .sleep(backoffMs(++this.reopenings, this.pool.platform.random))
      .then(() => this.open({ timeoutMs: this.resumeTimeoutMs }))
      .catch((error: FlotillaError) => {
        if (this.scope.reason === undefined) this.fail(error);
      });
  }

  forget(): void {
    this.live?.connection.ignore(this.live.id);
    this.live = undefined;
  }

  /** Does nothing between two subscriptions, and passes on no answer that outlives this one. */
  send<Which extends StreamOp>(op: Which, fields: Fields<Which>, answer?: Answer<Which>): void {
    const { live } = this;
    live?.connection.send(op, { ...fields, subscription: live.id } as Requests[Which], (result) => {
      if (this.live === live) answer?.(result);
    });
  }

  /** Repeats the request, on later subscriptions too, until it has a final answer. */
  async call<Which extends StreamOp>(op: Which, fields: Fields<Which>): Promise<void> {
    await this.callLive(op, fields);
  }

  /** Waits for the broker's answer. While it did, another subscription may have been made, which must end too. */
  async unsubscribe(): Promise<void> {
    for (;;) {
      const ended = await this.callLive('unsubscribe', {});
      if (this.live === ended || this.live === undefined) return this.forget();
    }
  }

  /** Without waiting for an answer. */
  close(reason: FlotillaError): void {
    this.send('unsubscribe', {});
    this.live?.connection.flush();
    this.end(reason);
  }

  /** Resolves to the subscription that answered. */
  private async callLive<Which extends StreamOp>(op: Which, fields: Fields<Which>): Promise<Live> {
    for (let failures = 0; ; failures++) {
      while (this.live === undefined) await this.scope.next(this.opened);
      const { live } = this;
      const request = { ...fields, subscription: live.id } as Requests[Which];
      const timeoutMs = attemptMs(failures, Number.POSITIVE_INFINITY);
      try {
        await live.connection.call(op, { ...request, timeoutMs });
        return live;
      } catch (error) {
        if (!(error instanceof FlotillaError) || (this.live === live && !error.retryable)) throw error;
      }
      await this.scope.sleep(backoffMs(failures + 1, this.pool.platform.random));
    }
  }

  private end(reason: FlotillaError): void {
    const { former } = this;
    this.former = undefined;
    former?.connection.send('unsubscribe', { subscription: former.id });
    this.forget();
    this.scope.end(reason);
  }

  private subscribe(connection: Connection, timeoutMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const request = this.owner.request();
      // Release 0.1.0 would refuse the field.
      const clientName = request.group !== undefined && connection.level ? this.pool.name : undefined;
      const id = connection.send('subscribe', { ...request, clientName, timeoutMs }, (answer) => {
        if (answer instanceof FlotillaError) return reject(answer);
        resolve();
        if (this.scope.reason !== undefined) return void connection.send('unsubscribe', { subscription: id });
        this.live = { connection, id, sinceMs: this.pool.platform.clock.monotonicMs() };
        this.former = undefined;
        this.opening = false;
        connection.listen(id, {
          event: (event) => this.owner.event(event),
          error: (error) => this.cutOff(error),
        });
        this.owner.opened(answer, request);
        this.opened.emit();
      });
    });
  }

  private cutOff(error: FlotillaError): void {
    const { live, pool } = this;
    if (live === undefined) return;
    pool.blame(live.connection, error);
    if (pool.platform.clock.monotonicMs() - live.sinceMs >= SETTLED_MS) this.reopenings = 0;
    if (error.retryable || this.owner.survives?.(error)) {
      pool.events.retry('subscription', error);
      this.forget();
      this.reopen();
    } else {
      this.fail(error);
    }
  }

  private fail(error: FlotillaError): void {
    this.end(error);
    this.owner.failed(error);
  }
}
