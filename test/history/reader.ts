import type { Moment, Now, PartitionObservations } from './observations.ts';

export interface ReaderOptions {
  /** Where the reader starts. With `anywhere`, its first record says where. The default is `start`. */
  readonly from?: number | 'start' | 'anywhere';
  /** A read of the whole partition after the last fault and write. Each partition needs one. */
  readonly final?: boolean;
}

/** One subscription's view of one partition, across reconnects. Make it before subscribing. */
export class Reader {
  /** The next offset that it should get, once that is known. */
  position: number | undefined;
  private readonly openedAt: Moment;
  private readonly offsets: Set<number> | undefined;

  constructor(
    readonly name: string,
    private readonly seen: PartitionObservations,
    protected readonly now: Now,
    private readonly options: ReaderOptions,
  ) {
    this.openedAt = now();
    this.position = typeof options.from === 'number' ? options.from : undefined;
    this.offsets = options.final ? new Set() : undefined;
  }

  record(offset: number, id: string): void {
    const { seen, name } = this;
    if (offset < (this.position ?? 0))
      seen.repeats.push(`${name} got offset ${offset} at position ${this.position}`);
    this.passed(offset);
    this.position = offset + 1;
    this.offsets?.add(offset);
    seen.readCount++;
    const first = seen.sightings.get(offset);
    if (first === undefined) seen.sightings.set(offset, { id, reader: name, at: this.now() });
    else if (first.id !== id) seen.conflicts.push([offset, { id, reader: name, at: this.now() }]);
  }

  /** The reader was told to resume at `next`, so that no record below it is still to come. */
  passed(next: number): void {
    this.advance(next, this.position === undefined);
  }

  /** The reader was told that retention removed what lay below `next`. */
  gap(next: number): void {
    this.advance(next, true);
  }

  /** The reader reached the end as it stood when it subscribed, or later. */
  finished(end = this.position ?? 0): void {
    this.passed(end);
    const final = this.offsets !== undefined;
    const { name: observer, openedAt: askedAt } = this;
    this.seen.bounds.push({ observer, askedAt, answeredAt: this.now(), start: undefined, end, final });
    if (this.offsets) this.seen.finalReads.push(this.offsets);
  }

  private advance(to: number, announced: boolean): void {
    const from = this.position ?? (this.options.from === 'anywhere' ? to : 0);
    if (to > from) {
      const final = this.offsets !== undefined;
      this.seen.spans.push({ reader: this.name, from, to, announced, final, at: this.now() });
    }
    this.position = Math.max(from, to);
  }
}
