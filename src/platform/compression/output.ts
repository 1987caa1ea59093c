const SHORT_COPY_BYTES = 24;

/** What a decompressor has produced so far. It grows on demand, and never past `maxBytes`. */
export class Output {
  length = 0;
  private bytes: Uint8Array;
  private readonly maxBytes: number;

  constructor(inputBytes: number, maxBytes: number) {
    this.maxBytes = maxBytes;
    this.bytes = new Uint8Array(Math.min(maxBytes, inputBytes * 4));
  }

  /** Appends `count` bytes of `source`, which must have them. */
  append(source: Uint8Array, start: number, count: number): void {
    if (start + count > source.length) throw new Error('the data is cut short');
    const bytes = this.reserve(count);
    const at = this.length;
    if (count > SHORT_COPY_BYTES) bytes.set(source.subarray(start, start + count), at);
    else for (let i = 0; i < count; i++) bytes[at + i] = source[start + i] as number;
    this.length += count;
  }

  /** Appends `count` bytes from `distance` back, no further back than `floor`. The two may overlap. */
  repeat(distance: number, count: number, floor: number): void {
    const from = this.length - distance;
    if (distance <= 0 || from < floor) throw new Error('a match points outside the data');
    const bytes = this.reserve(count);
    const end = this.length + count;
    if (count <= SHORT_COPY_BYTES) {
      for (let at = this.length; at < end; at++) bytes[at] = bytes[at - distance] as number;
    } else {
      // Each pass doubles the stretch that repeats.
      for (let at = this.length; at < end; at += at - from) {
        bytes.copyWithin(at, from, from + Math.min(at - from, end - at));
      }
    }
    this.length = end;
  }

  since(start: number): Uint8Array {
    return this.bytes.subarray(start, this.length);
  }

  /** Refuses a size that the data announces, before any of it is decoded. */
  expect(count: number): void {
    if (this.length + count > this.maxBytes) {
      throw new RangeError(`the data expands to more than ${this.maxBytes} bytes`);
    }
  }

  private reserve(count: number): Uint8Array {
    if (this.length + count <= this.bytes.length) return this.bytes;
    this.expect(count);
    const grown = new Uint8Array(Math.min(this.maxBytes, (this.length + count) * 2));
    grown.set(this.since(0));
    this.bytes = grown;
    return grown;
  }
}
