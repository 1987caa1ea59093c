// Left to itself, Node reads a socket 64 KiB at a time, each into a new buffer, and ws copies those into one for the
// frame. A client that follows the frames' sizes reads a large payload straight into its place, and ws gets it whole.
import { readSync } from 'node:fs';
import * as net from 'node:net';
import * as tls from 'node:tls';

const SCRATCH_BYTES = 64 * 1024;
const MIN_PAYLOAD_BYTES = 64 * 1024;
/** No more than this is set aside on a header's word. */
const MAX_PAYLOAD_BYTES = 16 * 1024 * 1024;
const MAX_HEADER_BYTES = 10;
const UPGRADED = 'HTTP/1.1 101';
const BLANK_LINE = '\r\n\r\n';

// Sockets can share it, since what is read into it is copied out at once. It is the only buffer that Node is given:
// Node forgets a change of buffer if the program survives an exception in that turn, and then overwrites the old one.
const scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);

export interface FrameSocket {
  /** False if the reads should pause. */
  push(chunk: Buffer): boolean;
  /** Reads what has arrived already, and returns how much that was. */
  readNow(target: Buffer): number;
}

/** Passes on all that a server sends, in order. It only chooses where chunks end, and leaves every check to ws. */
export class WholeFrames {
  private readonly socket: FrameSocket;
  /** The start and the end of the HTTP response so far, until frames begin. */
  private response: { start: string; end: string } | undefined = { start: '', end: '' };
  private readonly header = Buffer.alloc(MAX_HEADER_BYTES);
  private headerBytes = 0;
  /** Until the next header. */
  private passingBytes = 0;
  private payload: Buffer | undefined;
  private filledBytes = 0;

  constructor(socket: FrameSocket) {
    this.socket = socket;
  }

  /** Keeps no view of `bytes`. False if the reads should pause. */
  read(bytes: Buffer): boolean {
    const chunks: Buffer[] = [];
    const rest = bytes.subarray(this.fill(chunks, (target) => bytes.copy(target)));
    if (rest.length > 0) {
      // Not from Node's pool: a record that the caller keeps would keep its neighbours too.
      const chunk = Buffer.allocUnsafeSlow(this.follow(rest));
      rest.copy(chunk);
      chunks.push(chunk);
    }
    // A short read has emptied the socket.
    if (bytes.length === SCRATCH_BYTES) this.fill(chunks, (target) => this.socket.readNow(target));
    // Last, since it runs the caller's code, which may throw.
    return chunks.map((chunk) => this.socket.push(chunk)).every(Boolean);
  }

  /** Goes on with the payload under way, which joins `chunks` once it is whole. */
  private fill(chunks: Buffer[], readInto: (target: Buffer) => number): number {
    const { payload } = this;
    if (payload === undefined) return 0;
    const count = readInto(payload.subarray(this.filledBytes));
    this.filledBytes += count;
    if (this.filledBytes === payload.length) {
      chunks.push(payload);
      this.payload = undefined;
    }
    return count;
  }

  /** Returns how many of the bytes are to be passed on now. The rest have begun a payload. */
  private follow(bytes: Buffer): number {
    const end = bytes.length;
    let at = this.skipResponse(bytes);
    for (;;) {
      const passed = Math.min(this.passingBytes, end - at);
      this.passingBytes -= passed;
      at += passed;
      if (at === end) return end;
      this.header[this.headerBytes++] = bytes[at++] as number;
      const sizeBytes = payloadBytesOf(this.header, this.headerBytes);
      if (sizeBytes === undefined) continue;
      this.headerBytes = 0;
      if (sizeBytes > end - at && sizeBytes >= MIN_PAYLOAD_BYTES && sizeBytes <= MAX_PAYLOAD_BYTES) {
        this.payload = Buffer.allocUnsafeSlow(sizeBytes);
        this.filledBytes = bytes.copy(this.payload, 0, at);
        return at;
      }
      this.passingBytes = sizeBytes;
    }
  }

  private skipResponse(bytes: Buffer): number {
    const { response } = this;
    if (response === undefined) return 0;
    const text = bytes.toString('latin1');
    const seen = response.end + text;
    const found = seen.indexOf(BLANK_LINE);
    response.start = (response.start + text).slice(0, UPGRADED.length);
    response.end = seen.slice(-BLANK_LINE.length);
    if (found < 0) return bytes.length;
    this.response = undefined;
    if (response.start !== UPGRADED) this.passingBytes = Number.POSITIVE_INFINITY;
    return bytes.length - (seen.length - found - BLANK_LINE.length);
  }
}

/** RFC 6455, section 5.2, unmasked. Undefined until the header is whole. */
function payloadBytesOf(header: Buffer, headerBytes: number): number | undefined {
  if (headerBytes < 2) return undefined;
  const short = header.readUInt8(1) & 0x7f;
  if (short < 126) return short;
  if (short === 126) return headerBytes < 4 ? undefined : header.readUInt16BE(2);
  return headerBytes < MAX_HEADER_BYTES ? undefined : Number(header.readBigUInt64BE(2));
}

/** Node does not document a socket's descriptor, and has none on Windows. Without it all bytes come by the scratch. */
function readNow(socket: net.Socket, target: Buffer): number {
  const descriptor = (socket as { _handle?: { fd?: number } | null })._handle?.fd ?? -1;
  try {
    return descriptor < 0 ? 0 : readSync(descriptor, target);
  } catch {
    // Nothing has arrived, or the connection has ended, which Node's next read finds too.
    return 0;
  }
}

type HttpOptions = tls.ConnectionOptions & { readonly socketPath?: string };

/** For ws's `createConnection`, whose options are those of an HTTP request. */
export function connectForWholeFrames(secure: boolean, options: HttpOptions): net.Socket {
  const frames = new WholeFrames({
    push: (chunk) => socket.push(chunk),
    readNow: (target) => (secure ? 0 : readNow(socket, target)),
  });
  const onread = {
    buffer: scratch,
    callback: (sizeBytes: number) => frames.read(scratch.subarray(0, sizeBytes)),
  };
  const { host = '', socketPath: path } = options;
  const own = { ...options, path, onread };
  const socket: net.Socket = secure
    ? tls.connect({ ...own, servername: net.isIP(host) ? '' : host })
    : net.connect(own as net.NetConnectOpts);
  return socket;
}
