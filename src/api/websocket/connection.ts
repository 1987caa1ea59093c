// One WebSocket client's connection. Requests pass from the inbox to the broker as room allows, and
// replies wait in the outbox for the socket. Nothing is dropped when either side is slow: a full
// inbox stops the reading of the socket, and a full outbox stops the subscriptions.
import type { Broker } from '../../broker/broker.ts';
import type { Holder } from '../../broker/core/client-memory.ts';
import { LARGE_REQUEST_BYTES } from '../../broker/core/large-requests.ts';
import { SMALL_REQUEST_BYTES, type TurnTaker } from '../../broker/core/turns.ts';
import type { Session, SessionSink } from '../../broker/session.ts';
import type { MessageSocket } from '../../platform/sockets.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { SubscriptionEvent } from '../../wire/events.ts';
import { DEFAULT_TIMEOUT_MS, MAX_FRAME_BYTES } from '../../wire/limits.ts';
import { CLOSE } from '../../wire/protocols.ts';
import type { Page } from '../../wire/records.ts';
import { type Op, type Request, type RequestId, writesRecords } from '../../wire/requests.ts';
import type { Results } from '../../wire/results.ts';
import { type Incoming, Refusal, type ServerCodec } from '../../wire/server-codec.ts';
import { type Arrival, Inbox } from './inbox.ts';
import { Liveness } from './liveness.ts';
import { Outbox } from './outbox.ts';
import { type NodeTotals, Running } from './running.ts';
import type { WebSocketTuning } from './tuning.ts';

/** Up to this much, requests wait without pausing the socket, whose pongs stay audible. */
const INBOX_BYTES = 1024 * 1024;
const MAX_PING_BYTES = 256;
/** How long a client has to answer our close frame. */
const CLOSING_MS = 2_000;

/** What all of a node's connections share. */
export interface ProtocolContext extends NodeTotals {
  readonly broker: Broker;
  readonly tuning: WebSocketTuning;
  stopping: boolean;
  closed(connection: WebSocketConnection): void;
}

export class WebSocketConnection implements SessionSink, TurnTaker, Holder {
  private readonly context: ProtocolContext;
  private readonly socket: MessageSocket;
  private readonly codec: ServerCodec<unknown>;
  private readonly session: Session;
  private readonly inbox = new Inbox();
  private readonly running: Running;
  private readonly outbox: Outbox<unknown>;
  private readonly liveness: Liveness;
  /** It held bytes at the last tick, and has not got clear of them since. */
  private behind = false;
  private paused = false;
  private wasCongested = false;
  private everSignedIn: boolean;
  private signedOutMs = 0;
  private partialBytes = 0;
  private partialMs = 0;
  private closingMs: number | undefined;
  /** How much of its wait for the quota the client has been told of. */
  private toldThrottledMs = 0;

  constructor(
    context: ProtocolContext,
    socket: MessageSocket,
    codec: ServerCodec<unknown>,
    encoded: Map<Page, unknown>,
  ) {
    const { broker, tuning } = context;
    this.context = context;
    this.socket = socket;
    this.codec = codec;
    this.running = new Running(tuning, context);
    this.liveness = new Liveness(tuning, () => socket.ping());
    this.outbox = new Outbox({
      codec,
      encoded,
      socket,
      tuning,
      tools: broker.platform.bytes,
      flushSoon: () => broker.turns.flushSoon(this),
      sent: (sizeBytes) => this.liveness.sent(sizeBytes),
    });
    this.session = broker.openSession({ sink: this, unthrottled: () => broker.turns.flushSoon(this) });
    this.everSignedIn = this.session.signedIn;
    socket.listen({
      message: (frame) => this.receive(frame),
      receiving: (partialBytes) => this.receiving(partialBytes),
      pong: () => this.liveness.pong(),
      drain: () => {
        this.caughtUp();
        broker.turns.flushSoon(this);
      },
      close: () => {
        this.leave();
        this.caughtUp();
        context.closed(this);
      },
    });
  }

  get remoteAddress(): string {
    return this.socket.remoteAddress;
  }

  get congested(): boolean {
    this.wasCongested ||= this.outbox.congested;
    return this.outbox.congested;
  }

  result(request: Request, result: Results[Op]): void {
    this.running.succeeded(request);
    this.everSignedIn ||= this.session.signedIn;
    if (request.op === 'fetch') this.outbox.fetched(request.id, result as Page, request.packed ?? false);
    else this.outbox.reply(() => this.encodeResult(request, result));
    // No other reply could share its frame, so it need not wait for the turn's end.
    if (this.running.empty && this.inbox.heldBytes === 0) this.outbox.flush();
  }

  event(request: Request<'subscribe'>, event: SubscriptionEvent): void {
    if (event.event === 'ended' && request.group === undefined) this.running.ended(request.id);
    if (event.event === 'records') this.outbox.records(request.id, event.page, request.packed ?? false);
    else this.outbox.reply((codec) => codec.notice(request.id, event));
  }

  error(id: RequestId, error: FlotillaError): void {
    this.running.ended(id);
    this.refuse(id, error);
  }

  work(): void {
    const { turns } = this.context.broker;
    if (this.inbox.heldBytes > 0) turns.run(this, () => this.startNext(), this.inbox.heldBytes);
    const waitingBytes = this.inbox.heldBytes + (this.running.signingIn ? this.partialBytes : 0);
    const pause =
      waitingBytes > (this.everSignedIn ? INBOX_BYTES : this.context.tuning.maxFrameBytesBeforeSignIn) ||
      (this.readsLargeFrame && !turns.large.mayRead(this));
    if (pause === this.paused) return;
    this.paused = pause;
    if (pause) this.socket.pause();
    else this.socket.resume();
  }

  flush(): void {
    if (this.session.closed) return;
    this.liveness.member = this.running.hasMember;
    this.outbox.flush();
    if (this.wasCongested && !this.outbox.congested) {
      this.wasCongested = false;
      this.session.drained();
    }
    this.work();
    if (this.context.stopping && this.running.idle && this.inbox.heldBytes === 0) {
      this.end(CLOSE.shuttingDown, 'the node is shutting down');
    }
  }

  tick(): void {
    const { tickMs, signInMs, maxFrameMs } = this.context.tuning;
    const heldBytes = this.partialBytes + this.inbox.heldBytes + this.outbox.unsentBytes;
    // Only bytes that stay count. One page passes through thousands of connections that keep up.
    if (this.behind) this.context.broker.memory.hold(this, heldBytes);
    this.behind = heldBytes > 0;
    if (this.closingMs !== undefined) {
      this.closingMs += tickMs;
      if (this.closingMs > CLOSING_MS) this.socket.close();
      return;
    }
    this.signedOutMs = this.session.signedIn ? 0 : this.signedOutMs + tickMs;
    if (this.partialBytes > 0 && !this.paused) this.partialMs += tickMs;
    // A client that we do not read cannot be heard. If it does not read either, that is its doing.
    const audible = !this.paused || this.outbox.unsentBytes >= this.context.tuning.maxUnsentBytes;
    if (!audible) this.liveness.heard();
    this.showLife();

    if (this.signedOutMs > signInMs) this.end(CLOSE.policy, `no valid token within ${signInMs} ms`);
    else if (this.partialMs > maxFrameMs)
      this.end(CLOSE.policy, `a frame took over ${maxFrameMs} ms to arrive`);
    else if (audible && !this.liveness.tick()) this.close('it answers no pings');
    // A drain can go unreported, when the last bytes in the buffer were not ours.
    else if (this.wasCongested || this.inbox.heldBytes > 0) this.context.broker.turns.flushSoon(this);
  }

  close(reason: string): void {
    const { remoteAddress } = this.socket;
    this.context.broker.platform.logger.info({ remoteAddress, reason }, 'dropped a client');
    this.leave();
    this.socket.close();
  }

  private get readsLargeFrame(): boolean {
    return this.partialBytes > LARGE_REQUEST_BYTES && !this.session.closed;
  }

  /** The clock of requests' timeouts, which stands still while the quota holds them back. */
  private get requestClockMs(): number {
    return this.context.broker.platform.clock.monotonicMs() - (this.session.access.throttle?.waitedMs ?? 0);
  }

  /** A client's probes wait behind the requests that we hold back, and it would take us for dead. */
  private showLife(): void {
    const throttledMs = Math.floor((this.session.access.throttle?.waitedMs ?? 0) - this.toldThrottledMs);
    if (throttledMs <= 0 && !this.context.broker.turns.large.holdsBack(this)) return;
    if (this.outbox.congested) return;
    this.toldThrottledMs += throttledMs;
    if (this.paused) this.liveness.showLife();
    this.outbox.reply((codec) => codec.holding?.(throttledMs));
  }

  private caughtUp(): void {
    if (this.behind) this.context.broker.memory.hold(this, 0);
    this.behind = false;
  }

  private end(code: number, reason: string): void {
    if (this.session.closed) return;
    this.outbox.flush();
    this.leave();
    this.socket.end(code, reason);
  }

  private leave(): void {
    this.closingMs ??= 0;
    this.session.close();
    this.running.clear();
    this.inbox.clear();
    this.context.broker.turns.large.forget(this);
  }

  private receiving(partialBytes: number): void {
    this.liveness.heard();
    this.partialBytes = partialBytes;
    if (this.everSignedIn && this.readsLargeFrame) this.work();
    if (this.everSignedIn || partialBytes <= this.context.tuning.maxFrameBytesBeforeSignIn) return;
    // Having been told to go, it keeps sending.
    if (this.session.closed) this.socket.pause();
    else if (this.accepts(partialBytes)) this.work();
  }

  private receive(frame: string | Uint8Array): void {
    this.liveness.heard();
    this.partialMs = 0;
    this.partialBytes = 0;
    if (this.outbox.unsentBytes === 0 && this.inbox.heldBytes === 0) this.caughtUp();
    if (this.session.closed || !this.accepts(frame.length)) return;
    const requests = this.codec.split(frame);
    const mayOvertake = frame.length <= MAX_PING_BYTES && this.session.access.throttle?.waiting;
    this.inbox.add(
      mayOvertake ? requests.filter((each) => !this.startPing(each)) : requests,
      this.requestClockMs,
    );
    this.work();
  }

  /** A browser cannot see our pings, so its own must not wait behind throttled writes. */
  private startPing({ decode, sizeBytes }: Incoming): boolean {
    const request = decode();
    if (request instanceof Refusal || request.op !== 'ping') return false;
    if (this.outbox.congested || !this.running.hasRoomFor(request)) return false;
    this.start(request, { request, sizeBytes, arrivedMs: this.requestClockMs });
    return true;
  }

  /** Ends the connection if the frame is too large. One that follows an `auth` may wait for its answer. */
  private accepts(frameBytes: number): boolean {
    const trusted = this.everSignedIn || this.running.signingIn || this.inbox.heldBytes > 0;
    const limit = trusted ? MAX_FRAME_BYTES : this.context.tuning.maxFrameBytesBeforeSignIn;
    if (frameBytes <= limit) return true;
    this.end(CLOSE.tooLarge, `a frame may have ${limit} bytes${trusted ? '' : ' before sign-in'}`);
    return false;
  }

  private startNext(): boolean {
    const { turns } = this.context.broker;
    const sizeBytes = this.inbox.firstBytes;
    if (sizeBytes === undefined) return false;
    if (this.outbox.unsentBytes >= this.context.tuning.maxUnsentBytes || this.running.signingIn)
      return this.standAside();
    // Decoded, it could take many times the memory while it waits. So it is taken for a write.
    if (sizeBytes > SMALL_REQUEST_BYTES && this.overQuota(sizeBytes)) return false;
    const large = sizeBytes > (this.codec.costlyBytes ?? LARGE_REQUEST_BYTES);
    if (!turns.mayDecode(this, sizeBytes, large)) return false;
    const arrival = this.inbox.first(large);
    if (arrival === undefined) return true;
    const { request } = arrival;
    if (!(request instanceof Refusal)) {
      if (!this.running.hasRoomFor(request)) return this.standAside();
      if (writesRecords(request) && this.overQuota(sizeBytes)) return false;
    }
    this.inbox.removeFirst();
    this.session.access.throttle?.passed();
    const finished = large ? turns.large.started(this) : undefined;
    if (request instanceof Refusal) {
      this.refuse(request.id, request.error);
      finished?.();
    } else this.start(request, arrival, finished);
    return this.inbox.heldBytes > 0;
  }

  /** A connection that waits for its own sake holds up no other's large request. */
  private standAside(): false {
    this.context.broker.turns.large.giveUpPlace(this);
    return false;
  }

  /** A node that is stopping refuses the write, and the sooner the client hears, the better. */
  private overQuota(sizeBytes: number): boolean {
    return !this.context.stopping && this.session.access.throttle?.admits(sizeBytes) === false;
  }

  private start(request: Request, { sizeBytes, arrivedMs }: Arrival, finished?: () => void): void {
    const waitedMs = Math.floor(this.requestClockMs - arrivedMs);
    const timeoutMs = (request.timeoutMs ?? DEFAULT_TIMEOUT_MS) - waitedMs;
    let refusal: FlotillaError | undefined;
    if (this.context.stopping) refusal = new FlotillaError('UNAVAILABLE', 'this node is shutting down');
    // Credit that is refused would leave its subscription waiting for ever.
    else if (timeoutMs < 0 && request.op !== 'credit') {
      refusal = new FlotillaError(
        'OVERLOADED',
        "the request's time ran out behind this connection's earlier ones",
      );
    } else refusal = this.running.start(request, sizeBytes, finished);

    if (refusal === undefined) {
      this.session.submit(waitedMs > 0 && timeoutMs >= 0 ? { ...request, timeoutMs } : request);
      return;
    }
    this.refuse(request.id, writesRecords(request) ? refusal.withOutcome('not-written') : refusal);
    finished?.();
  }

  /** A result that the protocol cannot carry is a fault, but in one answer: the node's state is sound. */
  private encodeResult({ id, op }: Request, result: Results[Op]): void {
    try {
      this.codec.result(id, op, result);
    } catch (error) {
      this.context.broker.platform.logger.error({ op, err: error }, 'cannot encode a result');
      const message = `the result of ${op} cannot be encoded: see the node's log`;
      this.codec.error(id, new FlotillaError('INTERNAL', message, { outcome: 'unknown' }));
    }
  }

  private refuse(id: RequestId | null, error: FlotillaError): void {
    this.outbox.reply((codec) => codec.error(id, error));
  }
}
