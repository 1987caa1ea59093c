/**
 * A segment's sparse index: a mark every so many bytes. The newest marks are in memory and in the
 * checkpoint, and older ones in a file that is read on demand. That file is never synced: each mark has
 * its own checksum and stays true for ever, and a reader that misses some makes them anew.
 */
import type { ByteTools } from '../platform/bytes.ts';
import { readU32, readU64, writeU32, writeU64 } from './entry-format.ts';
import type { FilePool } from './file-pool.ts';
import type { Mark } from './mark.ts';

const INDEX_VERSION = 1;
const CHECKED_BYTES = 49;
const MARK_BYTES = CHECKED_BYTES + 4;

export class SegmentIndex {
  savedCount = 0;
  /** The marks after the saved ones. */
  unsaved: Mark[] = [];

  /** Appends the marks up to `position`, which must be durable, to the file. */
  async save(file: IndexFile, position: number): Promise<void> {
    const marks = this.unsaved.filter((mark) => mark.position <= position);
    if (marks.length === 0) return;
    const savedCount = this.savedCount;
    await file.write(marks, savedCount);
    this.savedCount = savedCount + marks.length;
    this.unsaved = this.unsaved.filter((mark) => mark.position > position);
  }
}

export class IndexFile {
  readonly path: string;
  private readonly tools: ByteTools;
  private readonly files: FilePool;
  /** Seeds the checksums, so that another segment's index cannot pass for this one's. */
  private readonly seed: number;

  constructor(tools: ByteTools, files: FilePool, path: string, segmentId: number) {
    this.tools = tools;
    this.files = files;
    this.path = path;
    this.seed = segmentId >>> 0;
  }

  write(marks: readonly Mark[], firstSlot: number): Promise<void> {
    const bytes = new Uint8Array(marks.length * MARK_BYTES);
    const view = new DataView(bytes.buffer);
    marks.forEach((mark, slot) => {
      const at = slot * MARK_BYTES;
      writeU64(bytes, at, mark.index);
      writeU64(bytes, at + 8, mark.term);
      writeU64(bytes, at + 16, mark.timeMs);
      writeU64(bytes, at + 24, mark.nextOffset);
      writeU64(bytes, at + 32, mark.position);
      view.setFloat64(at + 40, mark.newestTimestampMs, true);
      bytes[at + 48] = INDEX_VERSION;
      writeU32(bytes, at + CHECKED_BYTES, this.checksum(bytes, at));
    });
    return this.files.write(this.path, [bytes], firstSlot * MARK_BYTES);
  }

  /** The sound marks among the first `count`. */
  async read(count: number): Promise<Mark[]> {
    const bytes = await this.files.read(this.path, 0, count * MARK_BYTES);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const marks: Mark[] = [];
    for (let at = 0; at + MARK_BYTES <= bytes.length; at += MARK_BYTES) {
      if (bytes[at + 48] !== INDEX_VERSION) continue;
      if (readU32(bytes, at + CHECKED_BYTES) !== this.checksum(bytes, at)) continue;
      marks.push({
        index: readU64(bytes, at),
        term: readU64(bytes, at + 8),
        timeMs: readU64(bytes, at + 16),
        nextOffset: readU64(bytes, at + 24),
        position: readU64(bytes, at + 32),
        newestTimestampMs: view.getFloat64(at + 40, true),
      });
    }
    return marks;
  }

  private checksum(bytes: Uint8Array, at: number): number {
    return this.tools.crc32c(bytes.subarray(at, at + CHECKED_BYTES), this.seed);
  }
}

interface CachedMarks {
  readonly savedCount: number;
  readonly marks: Promise<Mark[]>;
}

/** The most recently read index files of a node. */
export class IndexCache {
  private readonly cached = new Map<SegmentIndex, CachedMarks>();
  private count = 0;
  private readonly limit: number;

  constructor(limit: number) {
    this.limit = limit;
  }

  /** The index's saved marks as it stands now, from `load` unless they are here. */
  get(index: SegmentIndex, load: () => Promise<Mark[]>): Promise<Mark[]> {
    const { savedCount } = index;
    const known = this.cached.get(index);
    const current = known?.savedCount === savedCount ? known : { savedCount, marks: load() };
    if (current !== known) current.marks.catch(() => this.forget(index));
    this.forget(index);
    for (const oldest of this.cached.keys()) {
      if (this.count + savedCount <= this.limit) break;
      this.forget(oldest);
    }
    this.cached.set(index, current);
    this.count += savedCount;
    return current.marks;
  }

  forget(index: SegmentIndex): void {
    this.count -= this.cached.get(index)?.savedCount ?? 0;
    this.cached.delete(index);
  }
}
