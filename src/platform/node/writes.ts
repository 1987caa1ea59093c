import type { Socket } from 'node:net';

/** What Node keeps on the heap for a chunk that waits: far more than the bytes of a short reply. */
const CHUNK_OVERHEAD_BYTES = 256;

/** Writes to a socket, and knows the memory that they hold until the operating system takes them. */
export class Writes {
  private readonly socket: Socket;
  private waitingChunks = 0;

  constructor(socket: Socket) {
    this.socket = socket;
  }

  get heldBytes(): number {
    const { writableLength } = this.socket;
    return writableLength === 0 ? 0 : writableLength + this.waitingChunks * CHUNK_OVERHEAD_BYTES;
  }

  /** One system call for all of `chunks`. */
  write(chunks: readonly Uint8Array[], written: () => void): void {
    const count = chunks.length;
    const done = (): void => {
      this.waitingChunks -= count;
      written();
    };
    this.waitingChunks += count;
    this.socket.cork();
    let left = count;
    for (const chunk of chunks) this.socket.write(chunk, --left === 0 ? done : undefined);
    this.socket.uncork();
  }
}
