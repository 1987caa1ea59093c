// Finite state entropy: RFC 8878, section 4.1.
import type { Input } from '../input.ts';
import { type BackwardBits, bitsAt, highestBit } from './bits.ts';

/** A symbol that is rarer than one cell of the table, and is given one. */
const RARE = -1;

export class FseTable {
  /** The table has `2 ** accuracy` states. */
  readonly accuracy: number;
  /** For each state: its symbol, how many bits lead on from it, and what they are added to. */
  private readonly cells: Int32Array;

  /** @param counts how many cells each symbol has. They must fill the table. */
  constructor(accuracy: number, counts: readonly number[]) {
    const size = 1 << accuracy;
    const cells = new Int32Array(size);
    let free = size;
    for (const [symbol, count] of counts.entries()) if (count === RARE) cells[--free] = symbol;
    let at = 0;
    for (const [symbol, count] of counts.entries()) {
      for (let i = 0; i < count; i++) {
        cells[at] = symbol;
        do at = (at + (size >> 1) + (size >> 3) + 3) & (size - 1);
        while (at >= free);
      }
    }
    const ranks = counts.map(Math.abs);
    for (let state = 0; state < size; state++) {
      const symbol = cells[state] as number;
      const rank = ranks[symbol] as number;
      const bits = accuracy - highestBit(rank);
      ranks[symbol] = rank + 1;
      cells[state] = symbol | (bits << 8) | (((rank << bits) - size) << 16);
    }
    this.accuracy = accuracy;
    this.cells = cells;
  }

  static of(symbol: number): FseTable {
    return new FseTable(0, [...new Array<number>(symbol).fill(0), 1]);
  }

  static read(input: Input, maxAccuracy: number, maxSymbol: number): FseTable {
    let position = input.at * 8;
    const take = (count: number): number => {
      position += count;
      return bitsAt(input.bytes, position - count, count);
    };
    const accuracy = take(4) + 5;
    if (accuracy > maxAccuracy) throw new Error('a table is too large');
    const counts: number[] = [];
    for (let left = 1 << accuracy; left > 0; ) {
      // The lowest values are written with one bit fewer.
      const bits = highestBit(left + 1);
      const shortValues = (2 << bits) - left - 2;
      let value = take(bits);
      if (value >= shortValues && take(1) === 1) value += (1 << bits) - shortValues;
      counts.push(value - 1);
      left -= Math.abs(value - 1);
      for (let more = value === 1; more && counts.length <= maxSymbol + 1; ) {
        const zeros = take(2);
        for (let i = 0; i < zeros; i++) counts.push(0);
        more = zeros === 3;
      }
      if (counts.length > maxSymbol + 1) throw new Error('a table has too many symbols');
    }
    input.skip(((position + 7) >> 3) - input.at);
    return new FseTable(accuracy, counts);
  }

  symbol(state: number): number {
    return (this.cells[state] as number) & 0xff;
  }

  next(state: number, bits: BackwardBits): number {
    const cell = this.cells[state] as number;
    return (cell >> 16) + bits.read((cell >> 8) & 0xff);
  }
}
