// Left to itself, Node reads a socket 64 KiB at a time, each into a new buffer, and ws copies those into one for the
// frame. A client that follows the frames' sizes reads a large payload straight into its place, and ws gets it whole.
import * as net from 'node:net';
import * as tls from 'node:tls';

const SCRATCH_BYTES = 64 * 1024;
const MIN_PAYLOAD_BYTES = 64 * 1024;
/** No more than this is set aside on a header's word. */
const MAX_PAYLOAD_BYTES = 16 * 1024 * 1024;
const MAX_HEADER_BYTES = 10;
const UPGRADED = 'HTTP/1.1 101';
const BLANK_LINE = '\r\n\r\n';

// Sockets can share it, since what is read into it is copied out at once.
const scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);

/** Passes on all that a server sends, in order. It only chooses where chunks end, and leaves every check to ws. */
export class WholeFrames {
  private readonly push: (chunk: Buffer) => boolean;
  /** The start and the end of the HTTP response so far, until frames begin. */
  private response: { start: string; end: string } | undefined = { start: '', end: '' };
  private readonly header = Buffer.alloc(MAX_HEADER_BYTES);
  private headerBytes = 0;
  /** Until the next header. */
  private passingBytes = 0;
  private payload: Buffer | undefined;
  private filledBytes = 0;

  /** `push` returns false to pause the reads. */
  constructor(push: (chunk: Buffer) => boolean) {
    this.push = push;
  }

  /** Where the next read goes. */
  target(): Buffer {
    return this.payload?.subarray(this.filledBytes) ?? scratch;
  }

  /** That much has been read into `target`. False if the reads should pause. */
  read(sizeBytes: number): boolean {
    const { payload } = this;
    if (payload !== undefined) {
      this.filledBytes += sizeBytes;
      if (this.filledBytes < payload.length) return true;
      this.payload = undefined;
      return this.push(payload);
    }
    // Not from Node's pool: a record that the caller keeps would keep its neighbours too.
    const chunk = Buffer.allocUnsafeSlow(this.follow(sizeBytes));
    scratch.copy(chunk);
    return this.push(chunk);
  }

  /** Returns how much of the scratch is to be passed on now. The rest has begun a payload. */
  private follow(end: number): number {
    let at = this.skipResponse(end);
    for (;;) {
      const passed = Math.min(this.passingBytes, end - at);
      this.passingBytes -= passed;
      at += passed;
      if (at === end) return end;
      this.header[this.headerBytes++] = scratch[at++] as number;
      const sizeBytes = payloadBytesOf(this.header, this.headerBytes);
      if (sizeBytes === undefined) continue;
      this.headerBytes = 0;
      if (sizeBytes > end - at && sizeBytes >= MIN_PAYLOAD_BYTES && sizeBytes <= MAX_PAYLOAD_BYTES) {
        this.payload = Buffer.allocUnsafeSlow(sizeBytes);
        this.filledBytes = scratch.copy(this.payload, 0, at, end);
        return at;
      }
      this.passingBytes = sizeBytes;
    }
  }

  private skipResponse(end: number): number {
    const { response } = this;
    if (response === undefined) return 0;
    const text = scratch.toString('latin1', 0, end);
    const seen = response.end + text;
    const found = seen.indexOf(BLANK_LINE);
    response.start = (response.start + text).slice(0, UPGRADED.length);
    response.end = seen.slice(-BLANK_LINE.length);
    if (found < 0) return end;
    this.response = undefined;
    if (response.start !== UPGRADED) this.passingBytes = Number.POSITIVE_INFINITY;
    return end - (seen.length - found - BLANK_LINE.length);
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

type HttpOptions = tls.ConnectionOptions & { readonly socketPath?: string };

/** For ws's `createConnection`, whose options are those of an HTTP request. */
export function connectForWholeFrames(secure: boolean, options: HttpOptions): net.Socket {
  const frames = new WholeFrames((chunk) => socket.push(chunk));
  const onread = { buffer: () => frames.target(), callback: (sizeBytes: number) => frames.read(sizeBytes) };
  const { host = '', socketPath: path } = options;
  const own = { ...options, path, onread };
  const socket: net.Socket = secure
    ? tls.connect({ ...own, servername: net.isIP(host) ? '' : host })
    : net.connect(own as net.NetConnectOpts);
  return socket;
}
