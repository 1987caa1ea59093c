import type { ByteTools } from '../../platform/bytes.ts';
import { Queue } from '../../platform/queue.ts';
import { RecordWalker } from '../../wire/batch-reader.ts';
import { pageBytes } from '../../wire/events.ts';
import type { Page } from '../../wire/records.ts';
import { ConsumedRecord } from './record.ts';

/** A page is unpacked in pieces of about this size, which bounds what compression can cost. */
const CHUNK_RECORDS = 1000;
const CHUNK_BYTES = 4 * 1024 * 1024;
const MERGED_BYTES = 256 * 1024;

/** Records up to `next`, or news that takes its turn among them. */
interface Stretch {
  readonly batches: Uint8Array[];
  next: number;
  sizeBytes: number;
  readonly announce?: () => void;
}

export interface TrackOwner {
  /** It holds fewer bytes than it did. */
  freed(track: Track, sizeBytes: number): void;
}

/** One partition's records, from their arrival until the loop is done with them. */
export class Track {
  readonly topic: string;
  readonly partition: number;
  readonly epoch: number | undefined;
  /** The next offset to come from the broker. */
  received: number;
  /** The next offset to hand over. */
  position: number;
  lastHanded = -1;
  heldBytes = 0;
  /** Records have been handed over, and the loop has not come back for more. */
  inHand = false;
  /** A reader has it, so no other may. */
  claimed = false;
  /** It stands in the inbox's line. */
  queued = false;
  paused = false;
  /** In a consumer group: it is not yet, or not surely, this member's to read. */
  suspended = false;
  /** It takes no more records. */
  stopped = false;
  /** Counts the calls of `moveTo`. */
  moves = 0;
  /** The broker has been asked to move, and what it sends until it answers is from the old place. */
  seeking = false;
  /** The loop has finished with everything below `position`. */
  onDone: (() => void) | undefined;
  /** The loop has left, and will not finish what it has in hand. */
  onAbandoned: (() => void) | undefined;
  private readonly tools: ByteTools;
  private readonly owner: TrackOwner;
  private readonly stretches = new Queue<Stretch>();
  private records: ConsumedRecord[] = [];
  private cursor = 0;
  private afterRecords = 0;

  constructor(
    tools: ByteTools,
    owner: TrackOwner,
    place: { topic: string; partition: number; offset: number; epoch?: number },
  ) {
    this.tools = tools;
    this.owner = owner;
    this.topic = place.topic;
    this.partition = place.partition;
    this.epoch = place.epoch;
    this.received = place.offset;
    this.position = place.offset;
  }

  get empty(): boolean {
    return this.cursor === this.records.length && this.stretches.length === 0;
  }

  get deliverable(): boolean {
    return !this.paused && !this.suspended && !this.empty;
  }

  /** Whether `take` has a record. */
  get unpacked(): boolean {
    return this.cursor < this.records.length && !this.paused && !this.suspended;
  }

  /** Returns the bytes that it now holds in addition. */
  addPage(page: Page): number {
    const sizeBytes = pageBytes(page);
    const last = this.stretches.at(this.stretches.length - 1);
    // A loop that has fallen behind gets longer lists, or its cost for each list would keep it behind.
    if (last !== undefined && last.batches.length > 0 && last.sizeBytes + sizeBytes <= MERGED_BYTES) {
      last.batches.push(...page.batches);
      last.next = page.next;
      last.sizeBytes += sizeBytes;
    } else {
      this.stretches.push({ batches: [...page.batches], next: page.next, sizeBytes });
    }
    this.received = page.next;
    this.heldBytes += sizeBytes;
    return sizeBytes;
  }

  addNews(next: number, announce: (() => void) | undefined): void {
    this.stretches.push({ batches: [], next, sizeBytes: 0, announce });
    this.received = next;
  }

  /** Works through the stretches until it has a record to hand over, or runs out. */
  unpack(): void {
    while (this.deliverable && this.cursor === this.records.length) {
      const stretch = this.stretches.at(0) as Stretch;
      this.unpackFrom(stretch);
      if (stretch.batches.length > 0) continue;
      this.stretches.shift();
      this.afterRecords = stretch.next;
      this.release(stretch.sizeBytes);
      if (this.records.length > 0) return;
      this.position = stretch.next;
      stretch.announce?.();
      this.onDone?.();
    }
  }

  take(): ConsumedRecord {
    const record = this.records[this.cursor++] as ConsumedRecord;
    this.handedOver(record);
    return record;
  }

  takeMany(maxRecords: number): ConsumedRecord[] {
    const records = this.records.slice(this.cursor, this.cursor + maxRecords);
    this.cursor += records.length;
    this.handedOver(records.at(-1) as ConsumedRecord);
    return records;
  }

  /** Drops what has not been handed over, and goes on from `offset`. */
  moveTo(offset: number): void {
    this.stretches.drain();
    this.records = [];
    this.cursor = 0;
    this.received = offset;
    this.position = offset;
    this.moves++;
    this.release(this.heldBytes);
  }

  stop(): void {
    this.stopped = true;
    this.moveTo(this.position);
  }

  private handedOver(last: ConsumedRecord): void {
    this.inHand = true;
    this.lastHanded = last.offset;
    this.position = last.offset + 1;
    if (this.cursor < this.records.length) return;
    this.position = this.afterRecords;
    this.records = [];
    this.cursor = 0;
  }

  private unpackFrom({ batches, next }: Stretch): void {
    const records: ConsumedRecord[] = [];
    let expandedBytes = 0;
    let used = 0;
    while (used < batches.length && records.length < CHUNK_RECORDS && expandedBytes < CHUNK_BYTES) {
      const walker = new RecordWalker(batches[used++] as Uint8Array, this.tools);
      expandedBytes += walker.bytes.length;
      // A batch is sent whole, also when only its middle was asked for.
      while (walker.next() && walker.offset < next) {
        if (walker.offset >= this.position) records.push(new ConsumedRecord(this, walker));
      }
    }
    batches.splice(0, used);
    this.records = records;
    this.cursor = 0;
    this.afterRecords = (records.at(-1)?.offset ?? 0) + 1;
  }

  private release(sizeBytes: number): void {
    this.heldBytes -= sizeBytes;
    this.owner.freed(this, sizeBytes);
  }
}
