import { Queue } from '../platform/queue.ts';
import type { Entry, LogIndex } from '../raft/types.ts';
import { firstFailing } from './mark.ts';
import { precedes, type Query, select } from './query.ts';

/** Roughly what an entry's object and its payload's view take besides the payload. */
const ENTRY_OVERHEAD_BYTES = 320;

const VACANT: Entry = {
  ...{ index: 0, term: 0, type: 'noop', timeMs: 0, baseOffset: 0, offsetCount: 0 },
  ...{ contentHash: 0, payload: new Uint8Array(0), checksum: 0 },
};

/** One log's share of the cache: its newest entries, without a gap up to the last. */
export class RecentEntries {
  private entries: Entry[] = [];
  private head = 0;

  /** Undefined unless the range begins here. */
  find(query: Query): Entry[] | undefined {
    const first = this.entries[this.head];
    if (!first || !query.startsAfter(first.index - 1, first.baseOffset)) return undefined;
    const from = firstFailing(this.entries, (entry) => precedes(entry, query), this.head);
    return select(query, this.entries, from);
  }

  push(entry: Entry): void {
    this.entries.push(entry);
  }

  /** Keeps only the entries after `after`, up to `through`. */
  keep(after: LogIndex, through: LogIndex): void {
    this.entries = this.entries.slice(this.head).filter(({ index }) => index > after && index <= through);
    this.head = 0;
  }

  evict(entry: Entry): void {
    if (this.entries[this.head] !== entry) return;
    this.entries[this.head++] = VACANT;
    if (this.head * 2 < this.entries.length) return;
    this.entries = this.entries.slice(this.head);
    this.head = 0;
  }
}

/** Bounds all logs' recent entries together. Only writes come in, so a replay from disk evicts nothing. */
export class RecentCache {
  private readonly owners = new Queue<RecentEntries>();
  private readonly entries = new Queue<Entry>();
  private sizeBytes = 0;
  private readonly limitBytes: number;

  constructor(limitBytes: number) {
    this.limitBytes = limitBytes;
  }

  add(owner: RecentEntries, entry: Entry): void {
    owner.push(entry);
    this.owners.push(owner);
    this.entries.push(entry);
    this.sizeBytes += entry.payload.length + ENTRY_OVERHEAD_BYTES;
    while (this.sizeBytes > this.limitBytes) {
      const oldest = this.entries.shift();
      if (!oldest) break;
      this.owners.shift()?.evict(oldest);
      this.sizeBytes -= oldest.payload.length + ENTRY_OVERHEAD_BYTES;
    }
  }
}
