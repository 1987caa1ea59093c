import { totalBytes } from '../../platform/bytes.ts';
import { Queue } from '../../platform/queue.ts';
import type { MessageSocket } from '../../platform/sockets.ts';
import type { BatchTools } from '../../wire/batch.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { pageBytes } from '../../wire/events.ts';
import { plainParts } from '../../wire/plain-pages.ts';
import type { Page } from '../../wire/records.ts';
import type { RequestId } from '../../wire/requests.ts';
import type { Frame, ServerCodec } from '../../wire/server-codec.ts';
import type { WebSocketTuning } from './tuning.ts';

/** A frame is closed at this size, so that the client can start on it. */
const FRAME_BYTES = 1024 * 1024;
/** What a reply is taken to cost while it waits unencoded. */
const WAITING_REPLY_BYTES = 1024;

export interface OutboxContext<Body> {
  readonly codec: ServerCodec<Body>;
  /** The pages spelt out in this encoding during this turn, by any connection. */
  readonly encoded: Map<Page, Body>;
  readonly socket: MessageSocket;
  readonly tools: BatchTools;
  readonly tuning: WebSocketTuning;
  flushSoon(): void;
  sent(sizeBytes: number): void;
}

interface Waiting {
  readonly sizeBytes: number;
  /** Encodes some of the reply, and says whether that was all. */
  advance(): boolean;
}

/** One connection's replies, in order. A page too large to spell out at once holds up those behind it. */
export class Outbox<Body> {
  private readonly context: OutboxContext<Body>;
  private readonly waiting = new Queue<Waiting>();
  private waitingBytes = 0;

  constructor(context: OutboxContext<Body>) {
    this.context = context;
  }

  get unsentBytes(): number {
    return this.context.socket.bufferedBytes + this.context.codec.gatheredBytes + this.waitingBytes;
  }

  get congested(): boolean {
    return this.waiting.length > 0 || this.unsentBytes >= this.context.tuning.congestedBytes;
  }

  reply(encode: (codec: ServerCodec<Body>) => void): void {
    this.add(WAITING_REPLY_BYTES, () => {
      encode(this.context.codec);
      return true;
    });
  }

  fetched(id: RequestId, page: Page, packed: boolean): void {
    const { codec, tools, tuning } = this.context;
    // Fetches that were let in together may end together, and their client may never read.
    if (this.unsentBytes >= tuning.maxUnsentBytes) {
      const message = `over ${tuning.maxUnsentBytes} bytes of replies wait to be read on this connection`;
      this.reply(() => codec.error(id, new FlotillaError('OVERLOADED', message)));
      return;
    }
    const encode = (): boolean => {
      // A fetch may return less than was read: `next` says where to go on.
      const [first = page] = packed
        ? [{ ...page, bytes: pageBytes(page) }]
        : plainParts(page, tuning.plainPartBytes, tools);
      codec.page(id, 'result', codec.encodePage(first));
      return true;
    };
    // Spelling a page out is costly, so that waits until the socket has room for it.
    this.add(pageBytes(page), encode, this.congested);
  }

  records(id: RequestId, page: Page, packed: boolean): void {
    const { codec, encoded, tools, tuning } = this.context;
    const bytes = pageBytes(page);
    const body = packed ? codec.encodePage(Object.assign({}, page, { bytes })) : encoded.get(page);
    if (body !== undefined) {
      this.add(bytes, () => {
        codec.page(id, 'event', body);
        return true;
      });
      return;
    }
    const parts = plainParts(page, tuning.plainPartBytes, tools);
    this.add(bytes, () => {
      const { value: part } = parts.next();
      if (part === undefined) return true;
      const partBody = codec.encodePage(part);
      const last = part.next === page.next;
      if (last && part.offset === page.offset) encoded.set(page, partBody);
      codec.page(id, 'event', partBody);
      return last;
    });
  }

  /** Encodes what the socket has room for, and sends all that is encoded. */
  flush(): void {
    const { socket, codec, tuning } = this.context;
    const hasRoom = (): boolean => socket.bufferedBytes + codec.gatheredBytes < tuning.congestedBytes;
    for (let first = this.waiting.at(0); first !== undefined && hasRoom(); first = this.waiting.at(0)) {
      if (!first.advance()) continue;
      this.waiting.shift();
      this.waitingBytes -= first.sizeBytes;
    }
    this.send();
    if (this.waiting.length > 0 && hasRoom()) this.context.flushSoon();
  }

  private add(sizeBytes: number, advance: () => boolean, mustWait = this.waiting.length > 0): void {
    if (mustWait || !advance()) {
      this.waiting.push({ sizeBytes, advance });
      this.waitingBytes += sizeBytes;
    }
    if (this.context.codec.gatheredBytes >= FRAME_BYTES) this.send();
    this.context.flushSoon();
  }

  private send(): void {
    for (const frame of this.context.codec.take()) {
      this.context.socket.send(frame);
      this.context.sent(frameBytes(frame));
    }
  }
}

function frameBytes(frame: Frame): number {
  return typeof frame === 'string' ? frame.length : totalBytes(frame);
}
