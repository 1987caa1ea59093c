/** What clients saw, as plain data. Times are positions in the one order in which it was noted. */

export type Moment = number;
export type Now = () => Moment;

export interface SentRecord {
  /** Unique in the history, and derived from the record's bytes, so that changed bytes show. */
  readonly id: string;
  /** Needed only on compacted topics. */
  readonly key?: string;
  readonly tombstone?: boolean;
}

export interface Send {
  readonly topic: string;
  /** Writes with the same producer must be stored in the order of their `send` calls. */
  readonly producer?: string;
  /** More than one make an atomic batch. */
  readonly records: readonly SentRecord[];
}

export interface Place {
  readonly partition: number;
  readonly offset: number;
}

export class Write {
  readonly sentAt: Moment;
  /** A write whose outcome is unknown never ends: it may take effect at any time. */
  endedAt: Moment = Number.POSITIVE_INFINITY;
  outcome: Place | 'not-written' | 'unknown' = 'unknown';

  constructor(
    readonly send: Send,
    private readonly now: Now,
  ) {
    this.sentAt = now();
  }

  acknowledged({ partition, offset }: Place): void {
    this.outcome = { partition, offset };
    this.endedAt = this.now();
  }

  /** Takes the error's `outcome`. Anything but `not-written` leaves the write in doubt. */
  failed(outcome: string | undefined): void {
    if (outcome !== 'not-written') return;
    this.outcome = outcome;
    this.endedAt = this.now();
  }
}

export interface Sighting {
  readonly id: string;
  readonly reader: string;
  readonly at: Moment;
}

/** Offsets that a reader went past without a record. */
export interface Span {
  readonly reader: string;
  readonly from: number;
  readonly to: number;
  /** Retention is an excuse only for a reader that was told, or had no position yet. */
  readonly announced: boolean;
  readonly final: boolean;
  readonly at: Moment;
}

export interface BoundsAnswer {
  readonly observer: string;
  readonly askedAt: Moment;
  readonly answeredAt: Moment;
  readonly start: number | undefined;
  readonly end: number;
  /** The answer of a reader that had read everything below `end`. */
  readonly final: boolean;
}

export class PartitionObservations {
  /** The first sighting of each offset. */
  readonly sightings = new Map<number, Sighting>();
  /** Later sightings that showed another record. */
  readonly conflicts: [offset: number, sighting: Sighting][] = [];
  readonly spans: Span[] = [];
  readonly repeats: string[] = [];
  readonly bounds: BoundsAnswer[] = [];
  readonly trims: { readonly before: number; readonly at: Moment }[] = [];
  /** The offsets that each final reader got. */
  readonly finalReads: Set<number>[] = [];
  readCount = 0;
}
