import type { ByteTools } from '../../../platform/bytes.ts';
import { Queue } from '../../../platform/queue.ts';
import { readInt32 } from '../../../wire/batch.ts';
import { ProtocolError } from './reader.ts';

const PREFIX_BYTES = 4;
/** A chunk costs some hundred bytes of heap, however short. Many that average below this are joined. */
const MIN_MEAN_CHUNK_BYTES = 1024;
const FREE_CHUNKS = 64;

/** Cuts a byte stream into size-prefixed frames, on demand. Only a frame that spans chunks is copied. */
export class Frames {
  /** Received, and not yet handed out. */
  bufferedBytes = 0;
  private readonly tools: Pick<ByteTools, 'allocate'>;
  private readonly chunks = new Queue<Uint8Array>();
  /** How much of the first chunk is used up. */
  private position = 0;
  private frameBytes: number | undefined;

  constructor(tools: Pick<ByteTools, 'allocate'>) {
    this.tools = tools;
  }

  push(chunk: Uint8Array): void {
    if (chunk.length === 0) return;
    this.chunks.push(chunk);
    this.bufferedBytes += chunk.length;
    if (this.chunks.length > FREE_CHUNKS + this.bufferedBytes / MIN_MEAN_CHUNK_BYTES)
      this.push(this.take(this.bufferedBytes));
  }

  /** Undefined until a whole frame has arrived. One above `maxBytes` is refused by its prefix. */
  next(maxBytes: number): Uint8Array | undefined {
    if (this.frameBytes === undefined) {
      if (this.bufferedBytes < PREFIX_BYTES) return undefined;
      this.frameBytes = readInt32(this.take(PREFIX_BYTES), 0) >>> 0;
    }
    const sizeBytes = this.frameBytes;
    if (sizeBytes > maxBytes)
      throw new ProtocolError(`a request has at most ${maxBytes} bytes, not ${sizeBytes}`);
    if (this.bufferedBytes < sizeBytes) return undefined;
    this.frameBytes = undefined;
    return this.take(sizeBytes);
  }

  private take(sizeBytes: number): Uint8Array {
    const first = this.takePiece(sizeBytes);
    if (first.length === sizeBytes) return first;
    const whole = this.tools.allocate(sizeBytes);
    whole.set(first);
    for (let filled = first.length; filled < sizeBytes; ) {
      const piece = this.takePiece(sizeBytes - filled);
      whole.set(piece, filled);
      filled += piece.length;
    }
    return whole;
  }

  private takePiece(atMostBytes: number): Uint8Array {
    const chunk = this.chunks.at(0) ?? new Uint8Array();
    const piece = chunk.subarray(this.position, this.position + atMostBytes);
    this.position += piece.length;
    this.bufferedBytes -= piece.length;
    if (this.position === chunk.length) {
      this.chunks.shift();
      this.position = 0;
    }
    return piece;
  }
}
