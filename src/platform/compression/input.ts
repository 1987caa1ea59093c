/** A cursor over compressed bytes that throws at their end. */
export class Input {
  readonly bytes: Uint8Array;
  at = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }

  get done(): boolean {
    return this.at >= this.bytes.length;
  }

  byte(): number {
    const byte = this.bytes[this.at++];
    if (byte === undefined) throw new Error('the data is cut short');
    return byte;
  }

  littleEndian(sizeBytes: number): number {
    let value = 0;
    for (let i = 0, scale = 1; i < sizeBytes; i++, scale *= 256) value += this.byte() * scale;
    return value;
  }

  /** Steps over `count` bytes and returns where they start. */
  skip(count: number): number {
    const start = this.at;
    this.at += count;
    if (this.at > this.bytes.length) throw new Error('the data is cut short');
    return start;
  }

  take(count: number): Uint8Array {
    return this.bytes.subarray(this.skip(count), this.at);
  }

  rest(): Uint8Array {
    return this.take(this.bytes.length - this.at);
  }
}
