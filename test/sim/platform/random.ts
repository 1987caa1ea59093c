import type { Random } from '../../../src/platform/random.ts';

export type Range = readonly [low: number, high: number];

/** One FNV-1a step over a 32-bit value. */
export function mix(hash: number, value: number): number {
  const product = Math.imul(hash ^ value, 0x01000193);
  return product ^ (product >>> 15);
}

/** A named stream of a seed, so that drawing more from one stream never shifts another. */
export class SeededRandom implements Random {
  private state: number;

  constructor(seed: number, stream = '') {
    this.state = mix(0x811c9dc5, seed);
    for (let at = 0; at < stream.length; at++) this.state = mix(this.state, stream.charCodeAt(at));
  }

  /** A Weyl sequence through a 32-bit finaliser. */
  fraction(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    let value = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad);
    value = Math.imul(value ^ (value >>> 15), 0x735a2d97);
    return ((value ^ (value >>> 15)) >>> 0) / 2 ** 32;
  }

  bytes(count: number): Uint8Array {
    const bytes = new Uint8Array(count);
    for (let at = 0; at < count; at++) bytes[at] = this.fraction() * 256;
    return bytes;
  }

  chance(probability: number): boolean {
    return probability > 0 && this.fraction() < probability;
  }

  /** Both ends included. */
  integer(low: number, high: number): number {
    return low + Math.floor(this.fraction() * (high - low + 1));
  }

  within(range: Range): number {
    return range[0] + this.fraction() * (range[1] - range[0]);
  }

  pick<Item>(items: readonly Item[]): Item {
    if (items.length === 0) throw new Error('there is nothing to pick from');
    return items[this.integer(0, items.length - 1)] as Item;
  }

  shuffled<Item>(items: Iterable<Item>): Item[] {
    return [...items]
      .map((item) => ({ item, rank: this.fraction() }))
      .sort((left, right) => left.rank - right.rank)
      .map(({ item }) => item);
  }
}
