/** First in, first out. An array's `shift` copies the whole array once it is large. */
export class Queue<Item> {
  private items: (Item | undefined)[] = [];
  private head = 0;

  get length(): number {
    return this.items.length - this.head;
  }

  /** The item `position` places from the front. */
  at(position: number): Item | undefined {
    return this.items[this.head + position];
  }

  /** A copy of the first `count` items, or of all. */
  peek(count = this.length): Item[] {
    return this.items.slice(this.head, this.head + count) as Item[];
  }

  push(item: Item): void {
    this.items.push(item);
  }

  shift(): Item | undefined {
    if (this.length === 0) return undefined;
    const item = this.items[this.head];
    this.items[this.head++] = undefined;
    if (this.length === 0) {
      // A dropped array that has grown old would keep its slots until a full collection.
      this.items.length = 0;
      this.head = 0;
    } else if (this.head > 32 && this.head * 2 >= this.items.length) {
      this.items = this.items.slice(this.head);
      this.head = 0;
    }
    return item;
  }

  /** Empties the queue and returns what it held. */
  drain(): Item[] {
    const items = this.peek();
    this.items = [];
    this.head = 0;
    return items;
  }
}
