// Calls from one broker to another, over their link or a detour. A call is sent once: if its link breaks
// it fails with the outcome `unknown`, and only `callLeader` tries again.
import protobuf from 'protobufjs/minimal.js';
import type { Timer } from '../../platform/clock.ts';
import type { BrokerPlatform } from '../../platform/platform.ts';
import type { GroupId, Host, NodeId } from '../../replication/types.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { Deadline } from './deadline.ts';
import { backedUp, noLeader } from './errors.ts';
import { fromFailure, toFailure } from './failure.ts';
import { Envelope, type EnvelopeInput } from './generated/call.js';
import { KeyedEmitter, type Watchable } from './keyed-emitter.ts';

/** A generated protobuf message. */
export interface Codec<Input, Decoded> {
  encode(message: Input): { finish(): Uint8Array };
  decode(bytes: Uint8Array): Decoded;
}

export interface Method<RequestInput, Request, ReplyInput, Reply> {
  /** Part of the peer protocol: never rename one. */
  readonly name: string;
  readonly request: Codec<RequestInput, Request>;
  readonly reply: Codec<ReplyInput, Reply>;
}

type Handler<Request, Reply> = (request: Request, deadline: Deadline, from: NodeId) => Reply | Promise<Reply>;

interface PendingCall {
  readonly nodeId: NodeId;
  readonly linkEpoch: number | undefined;
  readonly timer: Timer;
  readonly release: (() => void) | undefined;
  resolve(body: Uint8Array): void;
  reject(error: FlotillaError): void;
}

/** How often a call is tried again when no change of leader prompts it. */
export const RETRY_MS = 100;
/** Of one method's calls to one broker. A relay cannot slow its senders, so they hold back by themselves. */
const MAX_DETOUR_BYTES = 16 * 1024 * 1024;
/** A longer answer is not added to a link that is backed up. */
const SHORT_REPLY_BYTES = 4096;

export class Router {
  private readonly platform: BrokerPlatform;
  private readonly host: Host;
  private readonly handlers = new Map<string, Handler<Uint8Array, Uint8Array>>();
  private readonly pending = new Map<number, PendingCall>();
  private readonly leaderWatchers = new KeyedEmitter<GroupId>();
  /** The bytes of the unanswered calls that have taken a detour, by broker and method. */
  private readonly detourBytes = new Map<string, number>();
  private nextCallId = 1;
  stopped = false;

  constructor(platform: BrokerPlatform, host: Host) {
    this.platform = platform;
    this.host = host;
    host.received.on((from, message) => this.receive(from, message));
    host.peerChanged.on((nodeId) => this.failCalls((call) => call.nodeId === nodeId && this.isCutOff(call)));
    host.leadershipChanged.on((groupId) => this.leaderWatchers.emit(groupId));
  }

  /** Handlers start in the order of one caller's calls. They refuse by throwing a `FlotillaError`. */
  serve<Request, ReplyInput>(
    method: Method<never, Request, ReplyInput, unknown>,
    handler: Handler<Request, NoInfer<ReplyInput>>,
  ): void {
    this.handlers.set(method.name, async (body, deadline, from) =>
      method.reply.encode(await handler(method.request.decode(body), deadline, from)).finish(),
    );
  }

  /** `nodeId` may be this node. */
  async call<RequestInput, Reply>(
    nodeId: NodeId,
    method: Method<RequestInput, unknown, never, Reply>,
    request: NoInfer<RequestInput>,
    deadline: Deadline,
  ): Promise<Reply> {
    const body = method.request.encode(request).finish();
    const reply =
      nodeId === this.host.nodeId
        ? deadline.race(this.dispatch(method.name, body, deadline, nodeId), () => noAnswer(nodeId))
        : this.callPeer(nodeId, method.name, body, deadline);
    return method.reply.decode(await reply);
  }

  /**
   * Calls the group's leader, again and again while it is `UNAVAILABLE`, so the handler must be safe
   * to repeat. After one doubtful try, a failure to get through has the outcome `unknown`.
   */
  async callLeader<RequestInput, Reply>(
    groupId: GroupId,
    method: Method<RequestInput, unknown, never, Reply>,
    request: NoInfer<RequestInput>,
    deadline: Deadline,
  ): Promise<Reply> {
    let doubtful = false;
    let failure: FlotillaError | undefined;
    while (!deadline.passed && !this.stopped) {
      const leader = this.leaderOf(groupId);
      try {
        if (leader !== undefined) return await this.call(leader, method, request, deadline);
      } catch (error) {
        if (!(error instanceof FlotillaError)) throw error;
        if (error.code !== 'UNAVAILABLE')
          throw doubtful && error.retryable ? error.withOutcome('unknown') : error;
        doubtful ||= error.outcome === 'unknown';
        failure = error;
      }
      if (this.leaderOf(groupId) === leader) await deadline.wait(RETRY_MS, this.leaderChanged(groupId));
    }
    throw (failure ?? noLeader(groupId)).withOutcome(doubtful ? 'unknown' : 'not-written');
  }

  leaderOf(groupId: GroupId): NodeId | undefined {
    return this.host.replica(groupId)?.leading ? this.host.nodeId : this.host.leadership(groupId)?.nodeId;
  }

  /** One group's share of `host.leadershipChanged`, so that thousands can wait cheaply. Asking hurries its election. */
  leaderChanged(groupId: GroupId): Watchable {
    if (this.leaderOf(groupId) === undefined) this.host.needLeader(groupId);
    return this.leaderWatchers.of(groupId);
  }

  stop(): void {
    this.stopped = true;
    this.failCalls(() => true);
  }

  private callPeer(
    nodeId: NodeId,
    method: string,
    body: Uint8Array,
    deadline: Deadline,
  ): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      const callId = this.nextCallId++;
      const timeoutMs = deadline.remainingMs;
      // The callee gives up first, so that its reason arrives in time.
      const envelope = { callId, method, timeoutMs: Math.floor(timeoutMs - Math.min(timeoutMs / 10, 100)) };
      if (this.host.isBackedUp(nodeId)) throw backedUp(nodeId).withOutcome('not-written');
      const release = this.host.peer(nodeId)?.alive
        ? undefined
        : this.reserveDetour(nodeId, method, body.length);
      if (this.stopped || !this.send(nodeId, envelope, body)) {
        release?.();
        throw new FlotillaError('UNAVAILABLE', `broker ${nodeId} is unreachable`, { outcome: 'not-written' });
      }
      const timer = this.platform.clock.after(timeoutMs, () => this.take(callId)?.reject(noAnswer(nodeId)));
      const linkEpoch = this.host.linkEpoch(nodeId);
      this.pending.set(callId, { nodeId, linkEpoch, timer, release, resolve, reject });
    });
  }

  /** Returns what gives the room back. */
  private reserveDetour(nodeId: NodeId, method: string, sizeBytes: number): () => void {
    const key = `${nodeId} ${method}`;
    const held = (): number => this.detourBytes.get(key) ?? 0;
    if (held() >= MAX_DETOUR_BYTES) {
      throw new FlotillaError('UNAVAILABLE', `the detour to broker ${nodeId} is busy`, {
        outcome: 'not-written',
      });
    }
    this.detourBytes.set(key, held() + sizeBytes);
    return () => this.detourBytes.set(key, held() - sizeBytes);
  }

  private send(nodeId: NodeId, envelope: EnvelopeInput, body?: Uint8Array): boolean {
    const head = Envelope.encode(envelope, protobuf.Writer.create().fork()).ldelim().finish();
    return this.host.send(nodeId, body === undefined ? [head] : [head, body]);
  }

  private receive(from: NodeId, message: Uint8Array): void {
    const reader = protobuf.Reader.create(message);
    const { callId, method, timeoutMs, failure } = Envelope.decode(reader, reader.uint32());
    const body = message.subarray(reader.pos);
    if (method === '') {
      if (failure === null) this.take(callId)?.resolve(body);
      else this.take(callId)?.reject(fromFailure(failure));
      return;
    }
    // A caller that has restarted uses the same call ids again: answer on this link or not at all.
    const linkEpoch = this.host.linkEpoch(from);
    const answer = (envelope: EnvelopeInput, reply?: Uint8Array): void => {
      if (this.host.linkEpoch(from) === linkEpoch) this.send(from, envelope, reply);
    };
    this.dispatch(method, body, new Deadline(this.platform.clock, timeoutMs), from).then(
      (reply) => {
        if (reply.length <= SHORT_REPLY_BYTES || !this.host.isBackedUp(from)) answer({ callId }, reply);
        else answer({ callId, failure: toFailure(backedUp(from).withOutcome('unknown')) });
      },
      (error: unknown) => {
        if (!(error instanceof FlotillaError)) throw error;
        answer({ callId, failure: toFailure(error) });
      },
    );
  }

  private async dispatch(
    method: string,
    body: Uint8Array,
    deadline: Deadline,
    from: NodeId,
  ): Promise<Uint8Array> {
    const handler = this.handlers.get(method);
    if (handler !== undefined) return handler(body, deadline, from);
    throw new FlotillaError('UNAVAILABLE', `broker ${this.host.nodeId} runs a release without ${method}`, {
      outcome: 'not-written',
    });
  }

  private take(callId: number): PendingCall | undefined {
    const call = this.pending.get(callId);
    this.pending.delete(callId);
    call?.timer.cancel();
    call?.release?.();
    return call;
  }

  private isCutOff(call: PendingCall): boolean {
    return this.host.linkEpoch(call.nodeId) !== call.linkEpoch;
  }

  private failCalls(matches: (call: PendingCall) => boolean): void {
    for (const [callId, call] of this.pending) {
      if (!matches(call)) continue;
      const message = `the link to broker ${call.nodeId} broke`;
      this.take(callId)?.reject(new FlotillaError('UNAVAILABLE', message, { outcome: 'unknown' }));
    }
  }
}

function noAnswer(nodeId: NodeId): FlotillaError {
  return new FlotillaError('TIMEOUT', `broker ${nodeId} did not answer in time`, { outcome: 'unknown' });
}
