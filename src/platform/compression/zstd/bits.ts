/** Up to 25 bits from bit `position` on, lowest first. Bits past the end are zeros. */
export function bitsAt(bytes: Uint8Array, position: number, count: number): number {
  const at = position >> 3;
  const word =
    (bytes[at] ?? 0) |
    ((bytes[at + 1] ?? 0) << 8) |
    ((bytes[at + 2] ?? 0) << 16) |
    ((bytes[at + 3] ?? 0) << 24);
  return (word >>> (position & 7)) & ((1 << count) - 1);
}

export function highestBit(value: number): number {
  return 31 - Math.clz32(value);
}

/** An entropy-coded stream, which is read from its end. Its highest set bit marks where. */
export class BackwardBits {
  /** Negative once more was read than there is. The missing bits read as zeros. */
  left: number;
  private readonly bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    const last = bytes.at(-1);
    if (!last) throw new Error('a stream has no end mark');
    this.bytes = bytes;
    this.left = (bytes.length - 1) * 8 + highestBit(last);
  }

  peek(count: number): number {
    const { bytes, left } = this;
    if (left >= count) return bitsAt(bytes, left - count, count);
    return left > 0 ? bitsAt(bytes, 0, left) << (count - left) : 0;
  }

  read(count: number): number {
    if (count > 24) return this.read(count - 16) * 0x10000 + this.read(16);
    const value = this.peek(count);
    this.left -= count;
    return value;
  }

  finish(): void {
    if (this.left !== 0) throw new Error('a stream is not of its stated size');
  }
}
