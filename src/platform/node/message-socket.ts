import type { Socket } from 'node:net';
import { type ClientOptions, WebSocket } from 'ws';
import { totalBytes } from '../bytes.ts';
import type { Closure, MessageSocket, MessageSocketEvents } from '../sockets.ts';
import { closureOf } from './closure.ts';
import { MaskedFrames } from './masked-frames.ts';
import { remoteAddressOf } from './network.ts';
import { refusalOf, splitCredentials } from './upgrade.ts';
import { connectForWholeFrames } from './whole-frames.ts';
import { Writes } from './writes.ts';

const ABNORMAL_CLOSE = 1006;
const LARGE_FRAME_BYTES = 128 * 1024;
const FINAL_TEXT = 0x81;
const FINAL_BINARY = 0x82;
const MAX_UNWRITTEN_PONGS = 16;
const MASKED_CONTROL_HEADER_BYTES = 6;
// A reply may be far larger than any request: a compressed batch, spelt out as JSON.
const MAX_REPLY_BYTES = 1024 ** 3;

class NodeMessageSocket implements MessageSocket {
  readonly remoteAddress: string;
  protected readonly socket: WebSocket;
  protected events: MessageSocketEvents | undefined;
  protected failure: Closure | undefined;
  private awaitingDrain = false;
  private aborted = false;

  constructor(socket: WebSocket, remoteAddress: string) {
    this.socket = socket;
    this.remoteAddress = remoteAddress;
    socket.on('error', (error) => {
      this.failure ??= closureOf(error);
    });
    socket.on('pong', (data) => this.ponged(data));
    socket.on('message', (data: Buffer, binary) => this.received(data, binary));
    socket.on('close', (code, reason) => {
      const cause = code === ABNORMAL_CLOSE && !this.aborted ? 'failed' : 'closed';
      this.events?.close(
        this.failure ?? { cause, code, message: reason.toString() || 'the connection closed' },
      );
    });
  }

  get protocol(): string {
    return this.socket.protocol;
  }

  get bufferedBytes(): number {
    return this.socket.bufferedAmount;
  }

  listen(events: MessageSocketEvents): void {
    this.events = events;
  }

  send(data: string | readonly Uint8Array[]): void {
    if (this.socket.readyState !== WebSocket.OPEN) return;
    if (typeof data === 'string') this.sendText(data);
    else this.sendBinary(data);
    this.awaitingDrain ||= this.bufferedBytes > 0;
  }

  ping(): void {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.ping(undefined, undefined, this.written);
  }

  pause(): void {
    this.socket.pause();
  }

  resume(): void {
    this.socket.resume();
  }

  end(code: number, reason: string): void {
    // The other side's close frame must be read for the handshake to finish.
    this.socket.resume();
    this.socket.close(code, reason);
  }

  close(): void {
    this.aborted = true;
    this.socket.terminate();
  }

  protected received(data: Buffer, binary: boolean): void {
    if (!this.aborted) this.events?.message(binary ? data : data.toString());
  }

  protected ponged(_data: Buffer): void {
    this.events?.pong?.();
  }

  protected sendText(text: string): void {
    this.socket.send(text, this.written);
  }

  protected sendBinary(chunks: readonly Uint8Array[]): void {
    this.socket.send((chunks.length === 1 ? chunks[0] : undefined) ?? Buffer.concat(chunks), this.written);
  }

  protected readonly written = (): void => {
    if (!this.awaitingDrain || this.bufferedBytes > 0 || this.socket.readyState !== WebSocket.OPEN) return;
    this.awaitingDrain = false;
    this.events?.drain?.();
  };
}

class DialledSocket extends NodeMessageSocket {
  private frames: MaskedFrames | undefined;

  constructor(socket: WebSocket, url: string) {
    super(socket, url);
    socket.on('unexpected-response', async (request, response) => {
      const message = await refusalOf(response, request.hasHeader('authorization'));
      this.failure ??= { cause: 'failed', message };
      socket.terminate();
    });
    socket.on('open', () => this.events?.open?.());
    // Bun puts its own WebSocket in place of ws, with no TCP socket to write beside.
    if (process.versions.bun !== undefined) return;
    socket.once('upgrade', (response) => {
      this.frames = new MaskedFrames(response.socket);
    });
  }

  protected override sendBinary(chunks: readonly Uint8Array[]): void {
    const sizeBytes = totalBytes(chunks);
    if (this.frames === undefined || sizeBytes < LARGE_FRAME_BYTES) super.sendBinary(chunks);
    else this.frames.write(chunks, sizeBytes, this.written);
  }
}

/** The server's end, which has the TCP socket under the WebSocket to work with. */
class AcceptedSocket extends NodeMessageSocket {
  private readonly transport: Socket;
  private readonly writes: Writes;
  private partialBytes = 0;
  private completed = false;
  private unwrittenPongs = 0;
  private unansweredPing: Buffer | undefined;

  constructor(socket: WebSocket, transport: Socket) {
    super(socket, remoteAddressOf(transport));
    this.transport = transport;
    this.writes = new Writes(transport);
    socket.on('ping', (data) => {
      this.partialBytes -= data.length + MASKED_CONTROL_HEADER_BYTES;
      this.answer(data);
    });
    // ws listens first, so it has already delivered the messages that this chunk completed.
    transport.on('data', (chunk) => {
      this.partialBytes = this.completed ? 0 : Math.max(0, this.partialBytes + chunk.length);
      this.completed = false;
      this.events?.receiving?.(this.partialBytes);
    });
  }

  override get bufferedBytes(): number {
    return this.writes.heldBytes;
  }

  protected override received(data: Buffer, binary: boolean): void {
    super.received(data, binary);
    this.completed = true;
  }

  protected override ponged(data: Buffer): void {
    super.ponged(data);
    this.partialBytes -= data.length + MASKED_CONTROL_HEADER_BYTES;
  }

  // Text leaves as bytes, so that what a slow reader has not taken stays off the heap.
  protected override sendText(text: string): void {
    // JSON has a frame for each reply: those of one turn leave in one system call.
    if (this.transport.writableCorked === 0) {
      this.transport.cork();
      process.nextTick(() => this.transport.uncork());
    }
    const payload = Buffer.from(text);
    this.writes.write([frameHeader(FINAL_TEXT, payload.length), payload], this.written);
  }

  // ws takes one buffer for a frame, which would mean copying every batch for every subscriber.
  // Without compression it queues nothing itself, so a frame written beside it keeps its place.
  protected override sendBinary(chunks: readonly Uint8Array[]): void {
    this.writes.write([frameHeader(FINAL_BINARY, totalBytes(chunks)), ...chunks], this.written);
  }

  /** Pongs must not pile up for a client that never reads. RFC 6455 lets one answer the latest ping alone. */
  private answer(ping: Buffer): void {
    if (this.socket.readyState !== WebSocket.OPEN) return;
    if (this.unwrittenPongs >= MAX_UNWRITTEN_PONGS) {
      this.unansweredPing = ping;
      return;
    }
    this.unwrittenPongs++;
    this.socket.pong(ping, false, () => {
      const latest = this.unansweredPing;
      this.unansweredPing = undefined;
      this.unwrittenPongs--;
      if (latest !== undefined) this.answer(latest);
      this.written();
    });
  }
}

/** RFC 6455, section 5.2, unmasked. */
function frameHeader(firstByte: number, sizeBytes: number): Uint8Array {
  if (sizeBytes < 126) return Buffer.from([firstByte, sizeBytes]);
  if (sizeBytes < 65_536) return Buffer.from([firstByte, 126, sizeBytes >> 8, sizeBytes]);
  const header = Buffer.from([firstByte, 127, 0, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(sizeBytes, 6);
  return header;
}

/** `socket` must have been accepted on `transport` with compression and `autoPong` off. */
export function acceptedSocket(socket: WebSocket, transport: Socket): MessageSocket {
  return new AcceptedSocket(socket, transport);
}

export type DialOptions = Pick<ClientOptions, 'ca' | 'cert' | 'key'>;

export function dialNodeSocket(
  address: string,
  protocols: readonly string[],
  options: DialOptions = {},
): MessageSocket {
  const { url, headers } = splitCredentials(address);
  const settings = { ...options, headers, perMessageDeflate: false, maxPayload: MAX_REPLY_BYTES };
  return new DialledSocket(new WebSocket(url, [...protocols], { ...settings, ...readsOf(url) }), url);
}

/** Other runtimes only imitate Node's sockets. */
function readsOf(url: string): ClientOptions {
  if (process.versions.bun !== undefined || process.versions.deno !== undefined) return {};
  const secure = ['wss:', 'https:'].includes(new URL(url).protocol);
  const connect = (options: object): Socket => connectForWholeFrames(secure, options);
  return { createConnection: connect as ClientOptions['createConnection'] };
}
