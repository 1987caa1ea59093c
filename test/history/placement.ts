/** Works out where each write went, from its acknowledgement and from what readers saw. */
import type { Findings } from './anomalies.ts';
import type { Moment, SentRecord, Sighting, Write } from './observations.ts';
import type { TopicHistory } from './topic.ts';

/** A record that is known to have been committed at some offset. */
export interface Slot {
  readonly write: Write;
  readonly record: SentRecord;
  /** When a client first learned of it. */
  knownAt: Moment;
}

export type Slots = Map<number, Slot>;

interface Location {
  readonly topic: TopicHistory;
  readonly partition: number;
  readonly offset: number;
}

function describe({ topic, partition, offset }: Location): string {
  return `${topic.name}/${partition}@${offset}`;
}

export class Placement {
  private readonly slots = new Map<TopicHistory, Map<number, Slots>>();
  private readonly locations = new Map<Write, Location>();
  private readonly origins = new Map<string, { readonly write: Write; readonly position: number }>();

  constructor(
    private readonly topics: readonly TopicHistory[],
    private readonly writes: readonly Write[],
    private readonly findings: Findings,
  ) {
    for (const write of writes) {
      for (const [position, { id }] of write.send.records.entries()) {
        if (this.origins.has(id)) throw new Error(`the id ${id} was sent twice`);
        this.origins.set(id, { write, position });
      }
    }
    for (const topic of topics) {
      for (const [partition, seen] of topic.partitions) {
        for (const [offset, sighting] of [...seen.sightings, ...seen.conflicts]) {
          this.placeSighting({ topic, partition, offset }, sighting);
        }
      }
    }
    for (const write of writes) this.placeAcknowledged(write);
  }

  slotsOf(topic: TopicHistory): Map<number, Slots> {
    const partitions = this.slots.get(topic) ?? new Map<number, Slots>();
    this.slots.set(topic, partitions);
    return partitions;
  }

  /** The keys of writes that may be in the topic's log, though nobody knows where. */
  doubtfulKeys(topic: TopicHistory): Set<string | undefined> {
    const doubtful = this.writes.filter(
      (write) => write.outcome !== 'not-written' && !this.locations.has(write) && this.mayReach(write, topic),
    );
    return new Set(doubtful.flatMap((write) => write.send.records.map(({ key }) => key)));
  }

  private mayReach(write: Write, topic: TopicHistory): boolean {
    return (
      write.send.topic === topic.name && write.sentAt < topic.deletedAt && write.endedAt > topic.createdAt
    );
  }

  private placeSighting(location: Location, { id, reader, at }: Sighting): void {
    const origin = this.origins.get(id);
    const story = (): string => `${reader} read ${id} at ${describe(location)}`;
    if (origin?.write.send.topic !== location.topic.name || at < origin.write.sentAt) {
      this.findings.add('phantom', story());
    } else if (origin.write.outcome === 'not-written') {
      this.findings.add('refused-but-written', story());
    } else if (!this.mayReach(origin.write, location.topic)) {
      this.findings.add('crossed', story());
    } else {
      this.place(origin.write, { ...location, offset: location.offset - origin.position }, at);
    }
  }

  private placeAcknowledged(write: Write): void {
    if (typeof write.outcome === 'string') return;
    const candidates = this.topics.filter((topic) => this.mayReach(write, topic));
    if (candidates.length === 0) {
      this.findings.add(
        'crossed',
        `${write.send.records[0]?.id} was acknowledged with no ${write.send.topic}`,
      );
    }
    // A write that spans a re-creation, and that nobody read, may have gone to either topic.
    const topic = this.locations.get(write)?.topic ?? (candidates.length === 1 ? candidates[0] : undefined);
    if (topic) this.place(write, { topic, ...write.outcome }, write.endedAt);
  }

  /** A batch is atomic, so one record's place gives away the places of the rest. */
  private place(write: Write, location: Location, at: Moment): void {
    const { records } = write.send;
    const first = this.locations.get(write);
    if (first === undefined) {
      this.locations.set(write, location);
    } else if (
      first.offset !== location.offset ||
      first.partition !== location.partition ||
      first.topic !== location.topic
    ) {
      this.findings.add('duplicated', `${records[0]?.id} is at ${describe(first)} and ${describe(location)}`);
    }
    const partitions = this.slotsOf(location.topic);
    const slots = partitions.get(location.partition) ?? new Map<number, Slot>();
    partitions.set(location.partition, slots);
    const head = slots.get(location.offset);
    if (head?.write === write && head.knownAt <= at) return;
    for (const [position, record] of records.entries()) {
      const offset = location.offset + position;
      const other = slots.get(offset);
      if (other === undefined || other.record === record) {
        slots.set(offset, { write, record, knownAt: at });
      } else {
        const kind = at === write.endedAt ? 'lost' : 'diverged';
        const where = describe({ ...location, offset });
        this.findings.add(kind, `${where} was given to both ${record.id} and ${other.record.id}`);
      }
    }
  }
}
