import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { WaitingSockets } from '../../platform/node/waiting-sockets.ts';
import type { Logger } from '../../platform/observe.ts';

const WARNING_PAUSE_MS = 10_000;

export interface ConnectionShare {
  /** Of all protocols together. */
  readonly connections: number;
  /** Beyond those, so that probes are answered and clients are told why not. */
  readonly spareSockets: number;
}

/** Keeps the sockets of the client ports within their share of the process's descriptors. */
export class ConnectionLimit {
  readonly limit: number;
  readonly waiting: WaitingSockets;
  refusedCount = 0;
  /** Until their sockets close, which may be long after the protocol has said goodbye. */
  private upgradedCount = 0;
  private requestCount = 0;
  private warnedAtMs = Number.NEGATIVE_INFINITY;
  private readonly kafkaCount: () => number;
  private readonly logger: Logger;

  constructor({ connections, spareSockets }: ConnectionShare, kafkaCount: () => number, logger: Logger) {
    this.limit = connections;
    this.kafkaCount = kafkaCount;
    this.logger = logger;
    this.waiting = new WaitingSockets(
      () => connections + spareSockets - this.count,
      () =>
        this.noteRefusal(
          'too many sockets are open, so the oldest that was not a WebSocket or a Kafka connection yet was closed',
        ),
    );
  }

  /** Why one more connection is refused, if it is. The refusal is counted and logged. */
  refuse(): string | undefined {
    if (this.count < this.limit) return undefined;
    const reason = `the node has its limit of ${this.limit} connections, which follows from its limit on open files`;
    this.noteRefusal(reason);
    return reason;
  }

  /** Kafka's protocol has no way to tell a client why not, so the reason is only logged. */
  admitKafka(): boolean {
    if (this.refuse() !== undefined) return false;
    this.waiting.makeRoom();
    return true;
  }

  upgraded(socket: Socket): void {
    this.waiting.release(socket);
    this.upgradedCount++;
    socket.on('close', () => this.upgradedCount--);
  }

  /** The socket counts as a connection, and is not closed to make room, until `response` is over. */
  serving(socket: Socket, response: ServerResponse): void {
    this.waiting.release(socket);
    this.requestCount++;
    response.once('close', () => {
      this.requestCount--;
      this.waiting.readmit(socket);
    });
  }

  private get count(): number {
    return this.upgradedCount + this.requestCount + this.kafkaCount();
  }

  private noteRefusal(reason: string): void {
    this.refusedCount++;
    if (performance.now() - this.warnedAtMs < WARNING_PAUSE_MS) return;
    this.warnedAtMs = performance.now();
    this.logger.warn({ reason, refusedSoFar: this.refusedCount }, 'refusing connections');
  }
}
