/**
 * The journal's writer. Its files are filled with zeros before use, and the last frame of each names
 * the next file and its size, so a file that is short or missing cannot pass for the journal's end.
 * Files that a checkpoint has freed are used again as they are: their frames' rounds are too low to count.
 */
import type { DiskFile } from '../platform/disk.ts';
import {
  fillTo,
  isShortage,
  openOrCreate,
  syncDirectory,
  syncFile,
  tryWriteSynced,
  unlessMissing,
  writeFully,
} from './files.ts';
import type { FrameCodec } from './frame.ts';
import type { JournalFile } from './generated/storage.js';
import type { Shelf } from './segment.ts';
import type { Space } from './space.ts';

const FILL_PIECE_BYTES = 512 * 1024;

/** Where the next frame goes, and its round. */
export interface JournalCursor {
  readonly file: JournalFile;
  readonly position: number;
  readonly round: number;
}

export interface JournalFiles {
  readonly cursor: JournalCursor;
  /** From the checkpoint's file to the cursor's. */
  readonly chain: readonly number[];
  readonly free: readonly number[];
}

interface OpenFile {
  readonly file: JournalFile;
  readonly handle: DiskFile;
}

/**
 * Makes a file of at least that size durable, of which `syncedBytes` are known to be. The size of a file
 * from an earlier life proves nothing: after a failed sync its zeros may be in the cache alone.
 */
export async function prepareJournalFile(
  shelf: Shelf,
  number: number,
  sizeBytes: number,
  syncedBytes = 0,
): Promise<OpenFile> {
  const { platform, layout } = shelf;
  const path = layout.journalFile(number);
  const handle = await openOrCreate(platform.disk, path);
  try {
    const end = Math.max(sizeBytes, await handle.size());
    let filled = syncedBytes;
    // Rounds would wait behind one large flush.
    for (; filled + FILL_PIECE_BYTES < end; filled += FILL_PIECE_BYTES) {
      await fillTo(handle, filled, filled + FILL_PIECE_BYTES);
      await syncFile(platform, handle, path);
    }
    await fillTo(handle, filled, end);
    await Promise.all([syncFile(platform, handle, path), syncDirectory(platform, layout.journal)]);
    return { file: { number, sizeBytes: await handle.size() }, handle };
  } catch (error) {
    await handle.close();
    throw error;
  }
}

export class Journal {
  cursor: JournalCursor;
  readonly codec: FrameCodec;
  private handle: DiskFile;
  private readonly chain: number[];
  private readonly free: number[];
  private highestNumber: number;
  /** The sizes of the files that this process has prepared. */
  private readonly syncedBytes = new Map<number, number>();
  /** The next file, made ready while this one fills. Undefined inside if there was no room. */
  private spare: Promise<OpenFile | undefined> | undefined;
  private readonly shelf: Shelf;
  private readonly space: Space;

  constructor(shelf: Shelf, space: Space, codec: FrameCodec, files: JournalFiles, handle: DiskFile) {
    this.shelf = shelf;
    this.space = space;
    this.codec = codec;
    this.cursor = files.cursor;
    this.chain = [...files.chain];
    this.free = [...files.free];
    this.highestNumber = Math.max(...files.chain, ...files.free);
    this.handle = handle;
  }

  /** Resolves once the frame is durable. One call at a time. */
  async append(frame: Uint8Array): Promise<void> {
    // The last sector is kept for the frame that names the next file.
    const neededBytes = frame.length + this.codec.sectorBytes;
    if (this.cursor.position + neededBytes > this.cursor.file.sizeBytes) await this.roll(neededBytes);
    await this.write(frame);
    if (this.cursor.position * 2 > this.cursor.file.sizeBytes) this.spare ??= this.prepareSpare();
  }

  /** A durable checkpoint starts in that file, so the ones before it may be overwritten. */
  async releaseBefore(number: number): Promise<void> {
    const { platform, layout, tuning } = this.shelf;
    const freed = this.chain.splice(0, this.chain.indexOf(number));
    this.free.push(...freed);
    // Under a load that outruns the checkpoints, the next stretch will be as long as this one.
    const usualCount = Math.ceil(tuning.checkpointJournalBytes / tuning.journalFileBytes);
    const worthKeeping = Math.max(usualCount, freed.length) + 1;
    for (const surplus of this.free.splice(worthKeeping)) {
      this.syncedBytes.delete(surplus);
      await unlessMissing(platform.disk.unlink(layout.journalFile(surplus)));
    }
  }

  async close(): Promise<void> {
    await (await this.spare)?.handle.close();
    await this.handle.close();
  }

  private async write(frame: Uint8Array): Promise<void> {
    const { file, position, round } = this.cursor;
    this.codec.stamp(frame, round);
    const { platform, layout } = this.shelf;
    const path = layout.journalFile(file.number);
    if (!(await tryWriteSynced(platform, this.handle, path, frame, position))) {
      await this.space.insist(() => writeFully(this.handle, [frame], position));
      await syncFile(platform, this.handle, path);
    }
    this.cursor = { file, position: position + frame.length, round: round + 1 };
  }

  private async roll(neededBytes: number): Promise<void> {
    let next = await this.spare;
    this.spare = undefined;
    if (next && next.file.sizeBytes < neededBytes) {
      await next.handle.close();
      this.free.unshift(next.file.number);
      next = undefined;
    }
    next ??= await this.space.insist(() => this.prepare(Math.max(neededBytes, this.nextSizeBytes())));
    await this.write(this.codec.encode({ next: next.file }, []));
    const finished = this.handle;
    this.handle = next.handle;
    this.chain.push(next.file.number);
    this.cursor = { file: next.file, position: 0, round: this.cursor.round };
    await finished.close();
  }

  private nextSizeBytes(): number {
    const { firstJournalFileBytes, journalFileBytes } = this.shelf.tuning;
    const sizeBytes = this.space.full ? firstJournalFileBytes : this.cursor.file.sizeBytes * 4;
    return Math.min(sizeBytes, journalFileBytes);
  }

  /** A failure is left for `roll` to meet again, since only it can wait or stop the node. */
  private prepareSpare(): Promise<OpenFile | undefined> {
    return this.prepare(this.nextSizeBytes()).catch((error) => {
      if (isShortage(error)) this.space.ranOut(error);
      return undefined;
    });
  }

  private async prepare(sizeBytes: number): Promise<OpenFile> {
    const number = this.free.shift() ?? ++this.highestNumber;
    try {
      const prepared = await prepareJournalFile(this.shelf, number, sizeBytes, this.syncedBytes.get(number));
      this.syncedBytes.set(number, prepared.file.sizeBytes);
      return prepared;
    } catch (error) {
      this.free.push(number);
      throw error;
    }
  }
}
