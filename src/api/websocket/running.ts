import { FlotillaError } from '../../wire/errors.ts';
import { type Op, type Request, type RequestId, writesIn } from '../../wire/requests.ts';
import type { WebSocketTuning } from './tuning.ts';

/** Writes have small replies. A query's may be large, and a waiting fetch or take may last minutes. */
type Kind = 'signIn' | 'write' | 'query' | 'waitingFetch';

const SMALL_REPLIES: readonly Op[] = [
  'produce',
  'transact',
  'credit',
  'commit',
  'release',
  'settle',
  'ping',
  'unsubscribe',
];
/** What a running request holds besides its own bytes: promises, timers, a place in queues. */
const OVERHEAD_BYTES = 2048;
/** A plain record or a header, once decoded. It may have taken three bytes in the frame. */
const DECODED_ITEM_BYTES = 256;
/** Up to this size a `subscribe` is not counted, so that large ones cannot shut ordinary ones out. */
const ORDINARY_SUBSCRIBE_BYTES = 1024;

interface Started {
  readonly kind: Kind;
  readonly sizeBytes: number;
  readonly finished: (() => void) | undefined;
}

export interface NodeTotals {
  runningBytes: number;
  subscribeBytes: number;
}

function kindOf(request: Request): Kind {
  if (SMALL_REPLIES.includes(request.op)) return 'write';
  if (request.op === 'auth') return 'signIn';
  return (request.op === 'fetch' || request.op === 'take') && request.waitMs ? 'waitingFetch' : 'query';
}

function decodedBytes(request: Request): number {
  let items = 0;
  for (const { records = [] } of writesIn(request))
    for (const { headers } of records) items += 1 + headers.length;
  return items * DECODED_ITEM_BYTES;
}

/** One connection's requests that have started and have no answer yet, and its live subscriptions. */
export class Running {
  private readonly tuning: WebSocketTuning;
  private readonly node: NodeTotals;
  private readonly requests = new Map<RequestId, Started>();
  private readonly counts: Record<Kind, number> = { signIn: 0, write: 0, query: 0, waitingFetch: 0 };
  private sizeBytes = 0;
  private readonly subscriptions = new Set<RequestId>();
  /** The sizes of the large `subscribe` requests, which are kept for as long as their subscriptions. */
  private keptBytes: Map<RequestId, number> | undefined;
  private members: Set<RequestId> | undefined;

  constructor(tuning: WebSocketTuning, node: NodeTotals) {
    this.tuning = tuning;
    this.node = node;
  }

  get signingIn(): boolean {
    return this.counts.signIn > 0;
  }

  get hasMember(): boolean {
    return (this.members?.size ?? 0) > 0;
  }

  /** Nothing runs that will end soon by itself. */
  get idle(): boolean {
    return this.requests.size === this.counts.waitingFetch;
  }

  /** No reply is to come, of any kind. */
  get empty(): boolean {
    return this.requests.size + this.subscriptions.size === 0;
  }

  /** An idle connection always has room, so that no other can starve it. */
  hasRoomFor(request: Request): boolean {
    const { maxRunningBytes, maxRunningBytesPerNode, maxRunningWrites, maxRunningQueries } = this.tuning;
    if (this.idle) return true;
    if (this.signingIn || this.sizeBytes >= maxRunningBytes) return false;
    if (this.node.runningBytes >= maxRunningBytesPerNode) return false;
    return kindOf(request) === 'write'
      ? this.counts.write < maxRunningWrites
      : this.counts.query < maxRunningQueries;
  }

  /** Returns why the request may not start, if so. Otherwise `finished` is called when it is answered. */
  start(request: Request, frameBytes: number, finished?: () => void): FlotillaError | undefined {
    const kind = kindOf(request);
    const { maxWaitingFetches, maxSubscribeBytesPerNode } = this.tuning;
    if (this.requests.has(request.id) || this.subscriptions.has(request.id)) {
      return new FlotillaError(
        'INVALID_REQUEST',
        '"id" is in use by a request in flight or a live subscription',
      );
    }
    if (kind === 'waitingFetch' && this.counts.waitingFetch >= maxWaitingFetches) {
      return new FlotillaError(
        'OVERLOADED',
        `at most ${maxWaitingFetches} fetches and takes may wait on one connection`,
      );
    }
    if (request.op === 'subscribe' && frameBytes > ORDINARY_SUBSCRIBE_BYTES) {
      if (this.node.subscribeBytes + frameBytes > maxSubscribeBytesPerNode) {
        const message = `a node keeps at most ${maxSubscribeBytesPerNode} bytes of large subscribe requests`;
        return new FlotillaError('OVERLOADED', message);
      }
      this.keptBytes ??= new Map();
      this.keptBytes.set(request.id, frameBytes);
      this.node.subscribeBytes += frameBytes;
    }
    const sizeBytes = frameBytes + decodedBytes(request) + OVERHEAD_BYTES;
    this.requests.set(request.id, { kind, sizeBytes, finished });
    this.counts[kind]++;
    this.charge(sizeBytes);
    return undefined;
  }

  succeeded(request: Request): void {
    this.answered(request.id);
    if (request.op === 'unsubscribe' && this.subscriptions.has(request.subscription))
      this.unsubscribed(request.subscription);
    if (request.op !== 'subscribe') return;
    this.subscriptions.add(request.id);
    if (request.group === undefined) return;
    this.members ??= new Set();
    this.members.add(request.id);
  }

  /** The request or the subscription with this id is over. */
  ended(id: RequestId): void {
    this.answered(id);
    this.unsubscribed(id);
  }

  clear(): void {
    for (const id of [...this.requests.keys(), ...(this.keptBytes?.keys() ?? [])]) this.ended(id);
  }

  private answered(id: RequestId): void {
    const request = this.requests.get(id);
    if (request === undefined) return;
    this.requests.delete(id);
    this.counts[request.kind]--;
    this.charge(-request.sizeBytes);
    request.finished?.();
  }

  private unsubscribed(id: RequestId): void {
    this.subscriptions.delete(id);
    this.members?.delete(id);
    this.node.subscribeBytes -= this.keptBytes?.get(id) ?? 0;
    this.keptBytes?.delete(id);
  }

  private charge(sizeBytes: number): void {
    this.sizeBytes += sizeBytes;
    this.node.runningBytes += sizeBytes;
  }
}
