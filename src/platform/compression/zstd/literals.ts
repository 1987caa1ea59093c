// The bytes of a block that are not matches: RFC 8878, sections 3.1.1.3.1 and 4.2.
import { Input } from '../input.ts';
import { BackwardBits, highestBit } from './bits.ts';
import { FseTable } from './fse.ts';

const [RAW, REPEATED, CODED] = [0, 1, 2];
const MAX_CODE_BITS = 11;

/** Reads one frame's literals. A block may use the Huffman code of an earlier one. */
export class Literals {
  /** By the next `codeBits` bits of a stream: a byte, and above it the length of its code. */
  private table: Uint16Array | undefined;
  private codeBits = 0;

  read(input: Input, maxBytes: number): Uint8Array {
    const first = input.byte();
    const kind = first & 3;
    const format = (first >> 2) & 3;
    const checked = (sizeBytes: number): number => {
      if (sizeBytes > maxBytes) throw new Error('a block is too large');
      return sizeBytes;
    };
    if (kind === RAW || kind === REPEATED) {
      const sizeBytes = checked(
        format & 1 ? (first >> 4) + 16 * input.littleEndian((format + 1) / 2) : first >> 3,
      );
      return kind === RAW ? input.take(sizeBytes) : new Uint8Array(sizeBytes).fill(input.byte());
    }

    const extraBytes = Math.max(2, format + 1);
    const sizes = (first >> 4) + 16 * input.littleEndian(extraBytes);
    const scale = 2 ** (2 + 4 * extraBytes);
    const literals = new Uint8Array(checked(sizes % scale));
    const coded = new Input(input.take(Math.floor(sizes / scale)));
    if (kind === CODED) this.buildTable(readWeights(coded));
    const streamSizes = format === 0 ? [] : [0, 1, 2].map(() => coded.littleEndian(2));
    if (literals.length < (format === 0 ? 1 : 6)) throw new Error('too few literals for their streams');
    const quarter = (literals.length + 3) >> 2;
    for (const [i, sizeBytes] of streamSizes.entries()) {
      this.decode(coded.take(sizeBytes), literals.subarray(i * quarter, (i + 1) * quarter));
    }
    this.decode(coded.rest(), literals.subarray(streamSizes.length * quarter));
    return literals;
  }

  private decode(stream: Uint8Array, target: Uint8Array): void {
    const { table, codeBits } = this;
    if (table === undefined) throw new Error('literals use a code that was never given');
    const bits = new BackwardBits(stream);
    for (let at = 0; at < target.length; at++) {
      const cell = table[bits.peek(codeBits)] as number;
      target[at] = cell;
      bits.left -= cell >> 8;
    }
    bits.finish();
  }

  /** The last byte's weight is left out: it is whatever fills the table. */
  private buildTable(weights: number[]): void {
    const used = weights.reduce((sum, weight) => sum + ((1 << weight) >> 1), 0);
    const codeBits = highestBit(used) + 1;
    const spare = (1 << codeBits) - used;
    weights.push(highestBit(spare) + 1);
    if (used === 0 || codeBits > MAX_CODE_BITS || spare & (spare - 1) || !weights.includes(1)) {
      throw new Error('a Huffman code is incomplete');
    }
    this.table = new Uint16Array(1 << codeBits);
    this.codeBits = codeBits;
    let at = 0;
    for (let weight = 1; weight <= codeBits; weight++) {
      for (let byte = weights.indexOf(weight); byte >= 0; byte = weights.indexOf(weight, byte + 1)) {
        const end = at + (1 << (weight - 1));
        this.table.fill(byte | ((codeBits + 1 - weight) << 8), at, end);
        at = end;
      }
    }
  }
}

function readWeights(input: Input): number[] {
  const header = input.byte();
  if (header >= 128) {
    const pairs = input.take((header - 126) >> 1);
    return [...pairs].flatMap((pair) => [pair >> 4, pair & 15]).slice(0, header - 127);
  }
  const coded = new Input(input.take(header));
  const table = FseTable.read(coded, 6, MAX_CODE_BITS);
  const bits = new BackwardBits(coded.rest());
  // Two states take turns, until one of them runs off the stream.
  let [state, other] = [bits.read(table.accuracy), bits.read(table.accuracy)];
  if (bits.left < 0) throw new Error('the data is cut short');
  const weights: number[] = [];
  while (bits.left >= 0) {
    if (weights.push(table.symbol(state)) >= 255) throw new Error('a Huffman code has too many symbols');
    [state, other] = [other, table.next(state, bits)];
  }
  weights.push(table.symbol(state));
  return weights;
}
