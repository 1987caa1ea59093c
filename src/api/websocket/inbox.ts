import { Queue } from '../../platform/queue.ts';
import type { Request } from '../../wire/requests.ts';
import type { Incoming, Refusal } from '../../wire/server-codec.ts';

/** What a waiting request holds besides its own bytes. */
const OVERHEAD_BYTES = 256;

export interface Arrival {
  readonly request: Request | Refusal;
  readonly sizeBytes: number;
  readonly arrivedMs: number;
}

/** One connection's requests that have not started. Only the first is ever decoded. */
export class Inbox {
  heldBytes = 0;
  private readonly waiting = new Queue<{ readonly incoming: Incoming; readonly arrivedMs: number }>();
  private decoded: Arrival | undefined;

  add(requests: readonly Incoming[], arrivedMs: number): void {
    for (const incoming of requests) {
      this.waiting.push({ incoming, arrivedMs });
      this.heldBytes += incoming.sizeBytes + OVERHEAD_BYTES;
    }
  }

  first(): Arrival | undefined {
    if (this.decoded !== undefined) return this.decoded;
    const next = this.waiting.shift();
    if (next === undefined) return undefined;
    const { incoming, arrivedMs } = next;
    this.decoded = { request: incoming.decode(), sizeBytes: incoming.sizeBytes, arrivedMs };
    return this.decoded;
  }

  removeFirst(): void {
    if (this.decoded !== undefined) this.heldBytes -= this.decoded.sizeBytes + OVERHEAD_BYTES;
    this.decoded = undefined;
  }

  clear(): void {
    this.waiting.drain();
    this.decoded = undefined;
    this.heldBytes = 0;
  }
}
