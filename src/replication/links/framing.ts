/**
 * A frame is two big-endian 32-bit lengths, a protobuf header and a raw body. Bulk bytes travel in
 * the body, so that sending them needs no copy and receiving them needs one at most.
 */
import { type ByteTools, totalBytes } from '../../platform/bytes.ts';
import { writeInt32 } from '../../wire/batch.ts';

const PREFIX_BYTES = 8;

/** The other side sent something that no node would. It costs that connection and nothing else. */
export class FrameError extends Error {
  override readonly name = 'FrameError';
}

/** Runs a parser over a peer's bytes, and makes any failure of it a `FrameError`. */
export function parsed<Value>(parse: () => Value): Value {
  try {
    return parse();
  } catch (cause) {
    throw new FrameError(`malformed frame: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}

export function encodeFrame(tools: ByteTools, header: Uint8Array, body: readonly Uint8Array[]): Uint8Array[] {
  const head = tools.allocate(PREFIX_BYTES + header.length);
  writeInt32(head, 0, header.length);
  writeInt32(head, 4, totalBytes(body));
  head.set(header, PREFIX_BYTES);
  return [head, ...body];
}

export class FrameReader {
  /** May be changed between two frames. */
  maxFrameBytes: number;
  private readonly tools: ByteTools;
  private readonly onFrame: (header: Uint8Array, body: Uint8Array) => void;
  private readonly prefix = new Uint8Array(PREFIX_BYTES);
  private readonly lengths = new DataView(this.prefix.buffer);
  /** The prefix, or a frame that spans chunks. */
  private filling: Uint8Array = this.prefix;
  private filledBytes = 0;

  constructor(tools: ByteTools, maxFrameBytes: number, onFrame: FrameReader['onFrame']) {
    this.tools = tools;
    this.maxFrameBytes = maxFrameBytes;
    this.onFrame = onFrame;
  }

  /** The rest of a frame that spans chunks. Bytes that were read into it must still be pushed. */
  get target(): Uint8Array | undefined {
    return this.filling === this.prefix ? undefined : this.filling.subarray(this.filledBytes);
  }

  /** Throws a `FrameError` at an oversized frame, before it allocates anything for it. */
  push(chunk: Uint8Array): void {
    let position = 0;
    while (position < chunk.length) {
      const count = Math.min(this.filling.length - this.filledBytes, chunk.length - position);
      const inPlace =
        chunk.buffer === this.filling.buffer &&
        chunk.byteOffset + position === this.filling.byteOffset + this.filledBytes;
      if (!inPlace) this.filling.set(chunk.subarray(position, position + count), this.filledBytes);
      this.filledBytes += count;
      position += count;
      if (this.filledBytes < this.filling.length) return;
      this.filledBytes = 0;
      if (this.filling !== this.prefix) {
        this.emit(this.filling);
        continue;
      }
      const sizeBytes = this.lengths.getUint32(0) + this.lengths.getUint32(4);
      if (sizeBytes > this.maxFrameBytes) {
        throw new FrameError(`a frame of ${sizeBytes} bytes is over the limit of ${this.maxFrameBytes}`);
      }
      if (sizeBytes > chunk.length - position) {
        this.filling = this.tools.allocate(sizeBytes);
      } else {
        this.emit(chunk.subarray(position, position + sizeBytes));
        position += sizeBytes;
      }
    }
  }

  private emit(frame: Uint8Array): void {
    this.filling = this.prefix;
    const headerBytes = this.lengths.getUint32(0);
    this.onFrame(frame.subarray(0, headerBytes), frame.subarray(headerBytes));
  }
}
