import type { ByteTools } from '../platform/bytes.ts';

/** Memory for one use at a time. Touching fresh pages costs more than filling them. */
export class Scratch {
  private readonly tools: ByteTools;
  private bytes: Uint8Array | undefined;

  constructor(tools: ByteTools) {
    this.tools = tools;
  }

  /** Takes back what the last call gave. */
  allocate(sizeBytes: number): Uint8Array {
    if (!this.bytes || this.bytes.length < sizeBytes) this.bytes = this.tools.allocate(2 * sizeBytes);
    return this.bytes.subarray(0, sizeBytes);
  }

  release(): void {
    this.bytes = undefined;
  }
}
