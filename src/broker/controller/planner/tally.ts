/** Counts by key. */
export class Tally<Key> {
  private readonly counts: Map<Key, number>;

  constructor(original?: Tally<Key>) {
    this.counts = new Map(original?.counts);
  }

  get(key: Key): number {
    return this.counts.get(key) ?? 0;
  }

  add(key: Key, amount: number): void {
    this.counts.set(key, this.get(key) + amount);
  }
}
