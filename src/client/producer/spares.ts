import type { ByteTools } from '../../platform/bytes.ts';

const MIN_SPARE_BYTES = 16 * 1024;

/**
 * The memory of acknowledged batches, for the next ones. A batch lives long enough to need a full
 * garbage collection, and a busy producer would set off several a second.
 */
export class Spares {
  private readonly tools: ByteTools;
  private readonly limitBytes: number;
  /** By size, which is a power of two. */
  private readonly shelves = new Map<number, Uint8Array[]>();
  private sizeBytes = 0;

  constructor(tools: ByteTools, limitBytes: number) {
    this.tools = tools;
    this.limitBytes = limitBytes;
  }

  /** At least that many. */
  allocate(sizeBytes: number): Uint8Array {
    if (sizeBytes < MIN_SPARE_BYTES) return this.tools.allocate(sizeBytes);
    const roundedBytes = 2 ** (32 - Math.clz32(sizeBytes - 1));
    const spare = this.shelves.get(roundedBytes)?.pop();
    this.sizeBytes -= spare?.length ?? 0;
    return spare ?? this.tools.allocate(roundedBytes);
  }

  /** Nothing may use `memory` any more. */
  keep(memory: Uint8Array): void {
    if (memory.length < MIN_SPARE_BYTES) return;
    // Full of sizes that nobody asks for.
    if (this.sizeBytes + memory.length > this.limitBytes) this.clear();
    const shelf = this.shelves.get(memory.length) ?? [];
    shelf.push(memory);
    this.shelves.set(memory.length, shelf);
    this.sizeBytes += memory.length;
  }

  clear(): void {
    this.shelves.clear();
    this.sizeBytes = 0;
  }
}
