import { Emitter } from '../platform/emitter.ts';
import type { Entry, GroupId } from '../raft/types.ts';
import { decodeEntries, encodeEntries, packEntries } from './entry-format.ts';
import { FilePool } from './file-pool.ts';
import type { FilePlatform } from './files.ts';
import type { StoredSegment } from './generated/storage.js';
import type { Layout } from './layout.ts';
import { type Mark, plainMark } from './mark.ts';
import { IndexCache, IndexFile, SegmentIndex } from './segment-index.ts';
import { Serial } from './tasks.ts';
import type { StoreTuning } from './tuning.ts';

/** A closed segment with fewer marks than this needs no index file. */
const FEW_MARKS = 4;

/** What the segments of one data folder share. */
export class Shelf {
  readonly platform: FilePlatform;
  readonly layout: Layout;
  readonly tuning: StoreTuning;
  readonly files: FilePool;
  readonly indexes: IndexCache;
  /** The segments that are owed bytes, and the sum of those. */
  readonly owed = new Set<Segment>();
  owedBytes = 0;
  /** `owedBytes` fell. */
  readonly paid = new Emitter();
  /** Segments that have left their logs since this was last emptied. Their files are still there. */
  dropped: Segment[] = [];
  /** The next id for a log or a segment. */
  nextId = 1;

  constructor(platform: FilePlatform, layout: Layout, tuning: StoreTuning) {
    this.platform = platform;
    this.layout = layout;
    this.tuning = tuning;
    this.files = new FilePool(platform, layout.segments, tuning.openFiles);
    this.indexes = new IndexCache(tuning.indexCacheMarks);
  }

  /** Notes an id that a stored change has taken. */
  claim(id: number): number {
    this.nextId = Math.max(this.nextId, id + 1);
    return id;
  }
}

/**
 * A run of one log's entries: a file, and after it the entries that are still held in memory.
 * Bytes are only ever added. A truncation moves `end` back and closes the segment, and the bytes past
 * it are written all the same, since a round or a checkpoint under way may name them.
 */
export class Segment {
  readonly id: number;
  /** The valid entries lie between these two. */
  start: Mark;
  end: Mark;
  /** The file holds everything before this mark, and `held` everything after it. */
  written: Mark;
  held: Entry[] = [];
  closed = false;
  /** It is no longer part of its log. */
  dropped = false;
  /** The leader time of its first record. */
  firstRecordMs = 0;
  readonly index = new SegmentIndex();
  private heldEnd: Mark;
  private indexedPosition = 0;
  private owedBytes = 0;
  private removed = false;
  private readonly writes = new Serial();
  private readonly shelf: Shelf;
  private readonly groupId: GroupId;

  constructor(shelf: Shelf, groupId: GroupId, id: number, start: Mark) {
    this.shelf = shelf;
    this.groupId = groupId;
    this.id = shelf.claim(id);
    this.start = start;
    this.end = start;
    this.written = start;
    this.heldEnd = start;
  }

  static restore(shelf: Shelf, groupId: GroupId, stored: StoredSegment): Segment {
    const segment = new Segment(shelf, groupId, stored.id, plainMark(stored.start));
    segment.end = plainMark(stored.end);
    segment.heldEnd = segment.end;
    if (stored.resident.length === 0) segment.written = segment.end;
    else segment.held = decodeEntries(shelf.platform.bytes, new Uint8Array(stored.resident));
    segment.closed = stored.closed;
    segment.firstRecordMs = stored.firstRecordMs;
    segment.index.savedCount = stored.savedMarks;
    segment.index.unsaved = stored.marks.map(plainMark);
    segment.indexedPosition =
      segment.index.unsaved.at(-1)?.position ?? (stored.savedMarks && segment.end.position);
    segment.account();
    return segment;
  }

  /** True of the disk once `save` has resolved. */
  describe(): StoredSegment {
    const { id, start, end, closed, firstRecordMs, index } = this;
    const resident = packEntries(this.resident ? this.held : []);
    return {
      id,
      start,
      end,
      closed,
      firstRecordMs,
      savedMarks: index.savedCount,
      marks: [...index.unsaved],
      resident,
    };
  }

  get path(): string {
    return this.shelf.layout.segmentFile(this.groupId, this.id);
  }

  get indexFile(): IndexFile {
    const { platform, files, layout } = this.shelf;
    return new IndexFile(platform.bytes, files, layout.indexFile(this.groupId, this.id), this.id);
  }

  get sizeBytes(): number {
    return this.end.position - this.start.position;
  }

  get hasRecords(): boolean {
    return this.end.nextOffset > this.start.nextOffset;
  }

  get heldBytes(): number {
    return this.heldEnd.position - this.written.position;
  }

  /** The end of what is both valid and in the file. */
  get storedEnd(): Mark {
    return this.written.position < this.end.position ? this.written : this.end;
  }

  /** Too small to deserve a file. */
  get resident(): boolean {
    const whole = this.written.position === 0 && this.start.position === 0;
    return whole && !this.closed && this.heldBytes <= this.shelf.tuning.residentBytes;
  }

  get indexDue(): boolean {
    return this.index.unsaved.length >= (this.closed ? FEW_MARKS : this.shelf.tuning.indexPieceMarks);
  }

  /** Adds the entry that ends at `end`. Without its bytes, it and all before it are in the file. */
  append(end: Mark, entry: Entry | undefined): void {
    if (!this.hasRecords) this.firstRecordMs = end.timeMs;
    this.end = end;
    this.heldEnd = end;
    if (entry) {
      this.held.push(entry);
    } else {
      this.held = [];
      this.written = end;
    }
    if (end.position - this.indexedPosition >= this.shelf.tuning.indexIntervalBytes) {
      this.index.unsaved.push(end);
      this.indexedPosition = end.position;
    }
    this.account();
  }

  close(): void {
    this.closed = true;
    this.account();
  }

  cutAfter(end: Mark): void {
    this.end = end;
    this.index.unsaved = this.index.unsaved.filter((mark) => mark.position <= end.position);
    this.close();
  }

  cutBefore(start: Mark): void {
    this.start = start;
    this.account();
  }

  drop(): void {
    this.dropped = true;
    this.shelf.dropped.push(this);
  }

  /** Moves the held entries to the file, unsynced. If that fails they stay held. */
  write(): Promise<void> {
    return this.writes.run(async () => {
      const { heldEnd, shelf } = this;
      const count = this.held.length;
      if (count === 0) return;
      await shelf.files.write(
        this.path,
        encodeEntries(shelf.platform.bytes, this.held),
        this.written.position,
      );
      if (this.removed) return;
      this.held = this.held.slice(count);
      this.written = heldEnd;
      this.account();
    });
  }

  sync(): Promise<void> {
    return this.shelf.files.sync(this.path);
  }

  async save(): Promise<void> {
    await this.write();
    await this.sync();
  }

  /** Moves the marks up to `position`, which must be durable, out of memory. */
  saveIndex(position: number): Promise<void> {
    return this.whilePresent(() => this.index.save(this.indexFile, position));
  }

  /** Runs a write to the segment's files in its turn, unless they have been deleted by then. */
  whilePresent(write: () => Promise<void>): Promise<void> {
    return this.writes.run(async () => (this.removed ? undefined : write()));
  }

  /** Lets go of its memory. Nothing is written from now on. */
  discard(): void {
    this.removed = true;
    this.held = [];
    this.heldEnd = this.written;
    this.account();
    this.shelf.indexes.forget(this.index);
  }

  remove(): Promise<void> {
    this.discard();
    return this.writes.run(async () => {
      await this.shelf.files.unlink(this.path);
      await this.shelf.files.unlink(this.indexFile.path);
    });
  }

  private account(): void {
    const owedBytes = this.resident ? 0 : this.heldBytes;
    if (owedBytes === 0) this.shelf.owed.delete(this);
    else if (this.owedBytes === 0) this.shelf.owed.add(this);
    this.shelf.owedBytes += owedBytes - this.owedBytes;
    if (owedBytes < this.owedBytes) this.shelf.paid.emit();
    this.owedBytes = owedBytes;
  }
}
