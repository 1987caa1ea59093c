/**
 * Works out what a data folder holds from its checkpoint and journal, and writes nothing.
 *
 * A frame is written only once the round before it is durable. So any later frame proves a round,
 * and only the very last one can be torn: it counts if its frame and its bulk bytes are all there.
 * Damage before that is corruption.
 */
import { BlockReader } from './blocks.ts';
import { Contents } from './contents.ts';
import { decodeEntry } from './entry-format.ts';
import { CorruptionError, refuseUnreadable } from './errors.ts';
import { type FilePlatform, listIfPresent, readFile } from './files.ts';
import { type Frame, FrameCodec, looksLikeFrame } from './frame.ts';
import { type Append, CheckpointHead, type JournalFile, StoredLog, StoredLoss } from './generated/storage.js';
import { readIdleFile } from './idle-file.ts';
import type { JournalCursor, JournalFiles } from './journal.ts';
import { FIRST_JOURNAL_FILE, journalNumbersIn, Layout } from './layout.ts';
import { LogState } from './log-state.ts';
import { Shelf } from './segment.ts';
import { descriptorFrom, lossFrom, valuesFrom } from './stored.ts';
import { DEFAULT_TUNING, type StoreTuning } from './tuning.ts';
import type { LostState } from './types.ts';

/** How far into a file outside the chain to look for frames that a damaged link has cut off. */
const UNCHAINED_SCAN_BYTES = 1024 * 1024;

/** Tools read one log at a time, and must fit any limit on open files. */
const OFFLINE_TUNING: StoreTuning = { ...DEFAULT_TUNING, openFiles: 8 };

/** Fixed when the folder is made. */
export interface Identity {
  readonly diskId: string;
  readonly salt: number;
  readonly sectorBytes: number;
}

export interface PlacedFrame {
  readonly at: JournalCursor;
  readonly frame: Frame;
}

export interface SoundFolder {
  readonly kind: 'sound';
  readonly contents: Contents;
  readonly identity: Identity;
  readonly journal: JournalFiles;
  /** The last round, unless something proves that its syncs succeeded. Its bulk bytes are held in memory. */
  readonly doubtful: PlacedFrame | undefined;
}

export type LoadedFolder =
  | SoundFolder
  | { readonly kind: 'new'; readonly contents: Contents }
  /** `contents` is as much as could be read. */
  | { readonly kind: 'lost'; readonly contents: Contents; readonly loss: LostState };

export async function loadFolder(
  platform: FilePlatform,
  path: string,
  tuning: StoreTuning = OFFLINE_TUNING,
): Promise<LoadedFolder> {
  const contents = new Contents(new Shelf(platform, new Layout(path), tuning));
  const loaded = await load(contents).catch((error): LoadedFolder => lost(contents, error));
  try {
    const { lossMarker } = contents.shelf.layout;
    const marker = await readFile(platform, lossMarker);
    if (!marker) return loaded;
    const loss = lossFrom(new BlockReader(platform.bytes, marker, lossMarker).next(StoredLoss.decode));
    return { kind: 'lost', contents, loss };
  } catch (error) {
    return lost(contents, error);
  }
}

function lost(contents: Contents, error: unknown): LoadedFolder {
  // Only bytes that were read and are wrong are damage. A failed read may pass, and may strike a majority.
  if (!(error instanceof CorruptionError)) refuseUnreadable(error);
  const values = new Map([...(contents.lostState?.values ?? []), ...contents.values]);
  return { kind: 'lost', contents, loss: { reason: error.message, values } };
}

async function load(contents: Contents): Promise<LoadedFolder> {
  const { shelf } = contents;
  const { platform, layout } = shelf;
  const bytes = await readFile(platform, layout.checkpoint);
  if (!bytes) {
    if (await wasUsed(shelf)) throw new CorruptionError(`${layout.checkpoint} is missing`);
    return { kind: 'new', contents };
  }
  const blocks = new BlockReader(platform.bytes, bytes, layout.checkpoint, shelf.tuning.maxFolderVersion);
  contents.version = blocks.version;
  contents.savedVersion = blocks.version;
  const head = blocks.next(CheckpointHead.decode);
  const { diskId, salt, sectorBytes, file, position, round } = head;
  if (!file || sectorBytes === 0) throw new CorruptionError(`${layout.checkpoint} names no journal`);
  contents.values = valuesFrom(head.values);
  contents.lostState = head.loss ? lossFrom(head.loss) : undefined;
  contents.changedRound = head.changedRound;
  shelf.nextId = head.nextId;
  contents.idleNumber = head.idle?.number ?? 0;
  const take = (stored: StoredLog): void => void contents.logs.set(stored.id, restoreLog(shelf, stored));
  try {
    for (let count = 0; count < head.logCount; count++)
      blocks.next((content) => take(StoredLog.decode(content)));
  } finally {
    // Also after damage, since `inspect` saves what can be read.
    if (head.idle) await readIdleFile(shelf, head.idle, take);
  }
  const codec = new FrameCodec(platform.bytes, salt, sectorBytes);
  const replayed = await replayJournal(contents, codec, { file, position, round });
  return { kind: 'sound', contents, identity: { diskId, salt, sectorBytes }, ...replayed };
}

function restoreLog(shelf: Shelf, stored: StoredLog): LogState {
  if (!stored.descriptor) throw new CorruptionError('a log has no descriptor');
  return LogState.restore(shelf, stored, descriptorFrom(stored.descriptor));
}

/** A crash while the folder was being made leaves at most a journal file in which no frame begins. */
async function wasUsed({ platform, layout }: Shelf): Promise<boolean> {
  if ((await listIfPresent(platform.disk, layout.segments)).length > 0) return true;
  const numbers = journalNumbersIn(await listIfPresent(platform.disk, layout.journal));
  if (numbers.some((number) => number !== FIRST_JOURNAL_FILE)) return true;
  const start = await readFile(platform, layout.journalFile(FIRST_JOURNAL_FILE), 0, UNCHAINED_SCAN_BYTES);
  return start !== undefined && looksLikeFrame(start);
}

async function replayJournal(
  contents: Contents,
  codec: FrameCodec,
  start: JournalCursor,
): Promise<Pick<SoundFolder, 'journal' | 'doubtful'>> {
  const { shelf } = contents;
  const chain = [start.file.number];
  let cursor = start;
  let bytes = await readJournalFile(shelf, cursor.file);
  let last: PlacedFrame | undefined;
  for (;;) {
    const frame = codec.decode(bytes, cursor.position, cursor.round);
    if (!frame) break;
    if (last) contents.replay(last.frame, last.at.round);
    last = { at: cursor, frame };
    const { next } = frame.body;
    const position = next ? 0 : cursor.position + frame.bytes.length;
    cursor = { file: next ?? cursor.file, position, round: cursor.round + 1 };
    if (next) {
      chain.push(next.number);
      bytes = await readJournalFile(shelf, next);
    }
  }

  const numbers = journalNumbersIn(await listIfPresent(shelf.platform.disk, shelf.layout.journal));
  const free = numbers.filter((number) => !chain.includes(number));
  await refuseLaterRounds(shelf, codec, cursor, bytes, free);
  const proven = codec.roundAt(bytes, cursor.position) === cursor.round;
  const fetched = last && !proven ? await fetchBulk(shelf, last.frame) : new Map();
  if (last && !fetched) return { journal: { cursor: last.at, chain, free }, doubtful: undefined };
  if (last) contents.replay(last.frame, last.at.round, fetched);
  return { journal: { cursor, chain, free }, doubtful: proven ? undefined : last };
}

async function readJournalFile({ platform, layout }: Shelf, file: JournalFile): Promise<Uint8Array> {
  const path = layout.journalFile(file.number);
  const bytes = await readFile(platform, path);
  if (!bytes) throw new CorruptionError(`${path} is missing`);
  if (bytes.length < file.sizeBytes) {
    throw new CorruptionError(`${path} is cut short: ${bytes.length} of ${file.sizeBytes} bytes`);
  }
  return bytes;
}

async function refuseLaterRounds(
  { platform, layout }: Shelf,
  codec: FrameCodec,
  end: JournalCursor,
  endFile: Uint8Array,
  unchained: readonly number[],
): Promise<void> {
  const refuse = (bytes: Uint8Array, from: number): void => {
    for (let position = from; position < bytes.length; position += codec.sectorBytes) {
      const round = codec.roundAt(bytes, position) ?? 0;
      if (round <= end.round) continue;
      const place = `${layout.journalFile(end.file.number)} is damaged at byte ${end.position}`;
      throw new CorruptionError(`${place}: round ${end.round} is unreadable, yet round ${round} follows`);
    }
  };
  refuse(endFile, end.position);
  for (const number of unchained) {
    const bytes = await readFile(platform, layout.journalFile(number), 0, UNCHAINED_SCAN_BYTES);
    if (bytes) refuse(bytes, 0);
  }
}

/** The bytes of the frame's bulk appends, or undefined if any did not reach its segment. */
async function fetchBulk(
  { platform, layout }: Shelf,
  frame: Frame,
): Promise<Map<Append, Uint8Array> | undefined> {
  const fetched = new Map<Append, Uint8Array>();
  for (const { append } of frame.body.changes) {
    const end = append?.references.at(-1)?.end;
    if (!append || !end) continue;
    const path = layout.segmentFile(append.groupId, append.segment);
    const bytes = await readFile(platform, path, append.position, end.position - append.position);
    let position = 0;
    for (const reference of append.references) {
      if (!bytes || decodeEntry(platform.bytes, bytes, position)?.checksum !== reference.checksum)
        return undefined;
      position = (reference.end?.position ?? 0) - append.position;
      fetched.set(append, bytes);
    }
  }
  return fetched;
}
