import type { Entry } from '../raft/types.ts';
import { entrySizeBytes, totalSizeBytes } from './entry-format.ts';
import type { FrameCodec } from './frame.ts';
import type { ChangeInput, FrameBodyInput } from './generated/storage.js';
import type { LogState } from './log-state.ts';
import type { Mark } from './mark.ts';
import type { Scratch } from './scratch.ts';
import type { Segment } from './segment.ts';

/** Entries that follow each other in one segment. Whether they travel inline is settled with the round. */
class Run {
  readonly log: LogState;
  readonly segment: Segment;
  readonly position: number;
  readonly entries: Entry[] = [];
  readonly ends: Mark[] = [];

  constructor(log: LogState, segment: Segment, position: number) {
    this.log = log;
    this.segment = segment;
    this.position = position;
  }
}

/** The changes that one frame will name, in the order in which they were made. */
export class Round {
  readonly waiting: (() => void)[] = [];
  entryCount = 0;
  private readonly changes: (ChangeInput | Run)[] = [];
  private readonly gainedBytes = new Map<Segment, number>();

  get changed(): boolean {
    return this.changes.length > 0;
  }

  add(change: ChangeInput): void {
    this.changes.push(change);
  }

  /** Call right after the entry has been appended to the segment. */
  addEntry(log: LogState, segment: Segment, entry: Entry): void {
    const sizeBytes = entrySizeBytes(entry);
    const latest = this.changes.at(-1);
    const continued = latest instanceof Run && latest.segment === segment;
    const run = continued ? latest : new Run(log, segment, segment.end.position - sizeBytes);
    if (!continued) this.changes.push(run);
    run.entries.push(entry);
    run.ends.push(segment.end);
    this.entryCount++;
    // Recovery reads no segment, and it needs the bytes of membership entries: they always go inline.
    const gain = entry.type === 'membership' ? Number.NEGATIVE_INFINITY : sizeBytes;
    this.gainedBytes.set(segment, (this.gainedBytes.get(segment) ?? 0) + gain);
  }

  /** The segments that gain at least `bulkBytes`, and how much. */
  bulk(bulkBytes: number): Map<Segment, number> {
    const bulk = new Map<Segment, number>();
    for (const [segment, sizeBytes] of this.gainedBytes) {
      if (sizeBytes >= bulkBytes) bulk.set(segment, sizeBytes);
    }
    return bulk;
  }

  /** Whether a segment that gained here now holds at least `pieceBytes` that its file lacks. */
  leavesOwing(pieceBytes: number): boolean {
    for (const segment of this.gainedBytes.keys()) if (segment.heldBytes >= pieceBytes) return true;
    return false;
  }

  /** The frame: it refers to the entries of the `bulk` segments, and carries all others. */
  encode(
    codec: FrameCodec,
    bulk: ReadonlyMap<Segment, number>,
    scratch: Scratch,
    { kept, notes }: Pick<FrameBodyInput, 'kept' | 'notes'>,
  ): Uint8Array {
    const inline: Entry[] = [];
    const changes = this.changes.map((change): ChangeInput => {
      if (!(change instanceof Run)) return change;
      const { log, segment, position, entries, ends } = change;
      if (bulk.has(segment)) {
        const references = entries.map(({ checksum }, at) => ({ end: ends[at], checksum }));
        return {
          log: log.id,
          append: { segment: segment.id, position, groupId: log.descriptor.groupId, references },
        };
      }
      for (const entry of entries) inline.push(entry);
      return { log: log.id, append: { segment: segment.id, position, inlineBytes: totalSizeBytes(entries) } };
    });
    return codec.encode({ changes, kept, notes }, inline, scratch);
  }
}
