/** A client made of `ws` and JSON alone, as somebody would write it from the protocol's description. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import WebSocket from 'ws';
import type { TopicDescription } from '../../../src/wire/results.ts';
import type { OnRecord, OpenUser, User } from './user.ts';

const RETRY_PAUSE_MS = 50;
const PATIENCE_MS = 60_000;

interface Failure {
  readonly code: string;
  readonly message: string;
  readonly retryable: boolean;
  readonly outcome?: string;
}

interface Frame {
  readonly id: number;
  readonly result?: object;
  readonly error?: Failure;
  readonly event?: string;
  readonly next?: number;
  readonly records?: readonly { readonly offset: number; readonly value: string }[];
}

const DISCONNECTED: Failure = {
  code: 'UNAVAILABLE',
  message: 'The socket closed.',
  retryable: true,
  outcome: 'unknown',
};

class JsonUser implements User {
  private readonly listeners = new Map<number, (frame: Frame) => void>();
  private socket: Promise<WebSocket> | undefined;
  private dials = 0;
  private lastId = 0;
  private closed = false;
  private producer: { producerId: number; epoch: number; sequence: number } | undefined;

  constructor(
    private readonly servers: readonly string[],
    private readonly topic: string,
  ) {}

  async create(): Promise<void> {
    await this.call({ op: 'createTopic', name: this.topic, replicas: 3 });
  }

  describe(): Promise<TopicDescription> {
    return this.call({ op: 'describeTopic', name: this.topic });
  }

  /** One at a time. */
  async produce(value: string, timeoutMs: number): Promise<number> {
    const { topic } = this;
    const producer = this.producer ?? {
      ...(await this.call<{ producerId: number; epoch: number }>({ op: 'initProducer' }, timeoutMs)),
      sequence: 0,
    };
    // After a failure nobody knows whether the sequence was used, so the next write takes a new producer.
    this.producer = undefined;
    const request = { op: 'produce', topic, partition: 0, records: [{ value }], ...producer };
    const { offset } = await this.call<{ offset: number }>(request, timeoutMs);
    this.producer = { ...producer, sequence: producer.sequence + 1 };
    return offset;
  }

  follow(onRecord: OnRecord): Promise<void> {
    return this.read(onRecord, {});
  }

  readToEnd(onRecord: OnRecord): Promise<void> {
    return this.read(onRecord, { until: 'end' });
  }

  async close(): Promise<void> {
    this.closed = true;
    (await this.socket?.catch(() => undefined))?.terminate();
  }

  private async read(onRecord: OnRecord, fields: object): Promise<void> {
    let next = 0;
    while (!this.closed) {
      const request = { op: 'subscribe', topic: this.topic, from: { offsets: { 0: next } }, ...fields };
      const { error } = await this.exchange(request, (frame) => {
        for (const { offset, value } of frame.records ?? []) onRecord(offset, value);
        next = frame.next ?? next;
        return frame.event === 'ended';
      });
      if (!error) return;
      if (!error.retryable) throw Object.assign(new Error(error.message), error);
      await sleep(RETRY_PAUSE_MS);
    }
  }

  private async call<Result>(request: object, timeoutMs = PATIENCE_MS): Promise<Result> {
    const deadlineMs = performance.now() + timeoutMs;
    let doubtful = false;
    for (;;) {
      const { result, error } = await this.exchange(
        { ...request, timeoutMs: Math.min(timeoutMs, 5000) },
        () => true,
      );
      if (!error) return result as Result;
      doubtful ||= error.outcome === 'unknown';
      if (!error.retryable || performance.now() > deadlineMs) {
        throw Object.assign(new Error(error.message), error, doubtful && { outcome: 'unknown' });
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }

  /** Resolves with the first frame that is an error, or for which `isLast` holds. */
  private async exchange(request: object, isLast: (frame: Frame) => boolean): Promise<Frame> {
    const id = ++this.lastId;
    this.socket ??= this.dial();
    const socket = await this.socket.catch(() => undefined);
    if (socket?.readyState !== WebSocket.OPEN) return { id, error: DISCONNECTED };
    return new Promise((resolve) => {
      this.listeners.set(id, (frame) => {
        if (!frame.error && !isLast(frame)) return;
        this.listeners.delete(id);
        resolve(frame);
      });
      socket.send(JSON.stringify({ id, ...request }));
    });
  }

  private async dial(): Promise<WebSocket> {
    const socket = new WebSocket(this.servers[this.dials++ % this.servers.length] ?? '');
    socket.on('message', (data) => {
      const frame: Frame = JSON.parse(String(data));
      this.listeners.get(frame.id)?.(frame);
    });
    socket.on('error', () => socket.terminate());
    socket.on('close', () => {
      this.socket = undefined;
      for (const [id, listener] of this.listeners) listener({ id, error: DISCONNECTED });
    });
    await once(socket, 'open');
    return socket;
  }
}

export const openJsonUser: OpenUser = async (servers, topic) => new JsonUser(servers, topic);
