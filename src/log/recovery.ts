/** Brings a data folder to where the node may speak: all that it will claim to hold is durable. */
import { errnoOf } from '../platform/disk.ts';
import type { BrokerPlatform } from '../platform/platform.ts';
import { randomId } from '../platform/random.ts';
import { encodeBlock, joinBlocks } from './blocks.ts';
import { Checkpoint } from './checkpoint.ts';
import { Contents } from './contents.ts';
import { readU32 } from './entry-format.ts';
import { refuseUnreadable } from './errors.ts';
import {
  listIfPresent,
  reading,
  replaceFile,
  syncDirectory,
  syncFile,
  unlessMissing,
  withFile,
  writeFully,
} from './files.ts';
import { FrameCodec } from './frame.ts';
import { StoredLoss } from './generated/storage.js';
import { Journal, prepareJournalFile } from './journal.ts';
import { FIRST_JOURNAL_FILE, isIdleFileOrDraft, isSegmentOrIndex, type Layout } from './layout.ts';
import { type Identity, loadFolder, type PlacedFrame, type SoundFolder } from './load.ts';
import type { PatientDisk } from './patient-disk.ts';
import { type Segment, Shelf } from './segment.ts';
import { Space } from './space.ts';
import { storedLoss } from './stored.ts';
import { inLanes } from './tasks.ts';
import type { StoreTuning } from './tuning.ts';
import type { LostState } from './types.ts';

export interface Recovered {
  readonly contents: Contents;
  readonly identity: Identity;
  readonly journal: Journal;
  readonly space: Space;
  /** Segments whose files are gone. */
  readonly missing: ReadonlySet<Segment>;
}

type StorePlatform = BrokerPlatform & { readonly disk: PatientDisk };

export async function recover(
  platform: StorePlatform,
  path: string,
  tuning: StoreTuning,
): Promise<Recovered> {
  const loaded = await loadFolder(platform, path, tuning);
  if (loaded.kind === 'sound') return resume(platform, loaded);
  const shelf = new Shelf(platform, loaded.contents.shelf.layout, tuning);
  if (loaded.kind === 'new') return resume(platform, await initialise(platform, shelf, undefined));

  await markLost(platform, shelf.layout, loaded.loss);
  const setAsideIn = await setAside(platform, shelf.layout);
  platform.logger.error(
    { reason: loaded.loss.reason, setAsideIn },
    'this node has lost its Raft state: its files are set aside, and it will be rebuilt from its peers',
  );
  const folder = await initialise(platform, shelf, loaded.loss);
  await platform.disk.unlink(shelf.layout.lossMarker);
  return resume(platform, folder);
}

/** From now on every start sets the folder's files aside, until one has finished doing so. */
export function markLost(platform: BrokerPlatform, layout: Layout, loss: LostState): Promise<void> {
  const block = encodeBlock(platform.bytes, StoredLoss.encode(storedLoss(loss)).finish());
  return replaceFile(platform, layout.lossMarker, joinBlocks(platform.bytes, [block]));
}

async function setAside(platform: BrokerPlatform, layout: Layout): Promise<string> {
  const { disk } = platform;
  const names = await disk.list(layout.root);
  let number = 1;
  while (names.includes(`set-aside-${number}`)) number++;
  const folder = `${layout.root}/set-aside-${number}`;
  await disk.makeDirectory(folder);
  await syncDirectory(platform, layout.root);
  for (const path of [layout.checkpoint, layout.journal, layout.segments]) {
    await unlessMissing(disk.rename(path, folder + path.slice(layout.root.length)));
  }
  await syncDirectory(platform, folder);
  await syncDirectory(platform, layout.root);
  return folder;
}

async function initialise(
  platform: BrokerPlatform,
  shelf: Shelf,
  loss: LostState | undefined,
): Promise<SoundFolder> {
  const { disk, random } = platform;
  const { layout, tuning } = shelf;
  await disk.makeDirectory(layout.journal);
  await disk.makeDirectory(layout.segments);
  await syncDirectory(platform, layout.root);
  await syncAncestors(platform, layout.root);
  const sizeBytes = Math.min(tuning.firstJournalFileBytes, tuning.journalFileBytes);
  const { file, handle } = await prepareJournalFile(shelf, FIRST_JOURNAL_FILE, sizeBytes);
  await handle.close();

  const contents = new Contents(shelf);
  contents.lostState = loss;
  const identity = {
    diskId: randomId(random),
    salt: readU32(random.bytes(4), 0),
    sectorBytes: tuning.sectorBytes,
  };
  const cursor = { file, position: 0, round: 1 };
  await replaceFile(platform, layout.checkpoint, ...new Checkpoint(contents, identity).encode(cursor, 0));
  return {
    kind: 'sound',
    contents,
    identity,
    journal: { cursor, chain: [file.number], free: [] },
    doubtful: undefined,
  };
}

/** The folder's own name must last too. A directory that we may not open is not one that we made. */
async function syncAncestors({ disk }: BrokerPlatform, path: string): Promise<void> {
  const parts = path.replace(/\/+$/, '').split('/');
  while (parts.pop() !== undefined && parts.length + Number(!path.startsWith('/')) > 0) {
    const ancestor = parts.length === 0 ? '.' : parts.join('/') || '/';
    await disk.syncDirectory(ancestor).catch((error) => {
      if (errnoOf(error) === 'EIO') throw error;
    });
  }
}

async function resume(platform: StorePlatform, folder: SoundFolder): Promise<Recovered> {
  const { contents, identity, doubtful } = folder;
  const { shelf } = contents;
  const { layout } = shelf;
  platform.disk.reclaim = () => shelf.files.reclaim();
  const space = new Space(platform, shelf);
  await reading(layout.root, space.look()).catch(refuseUnreadable);
  // After a kill, names may exist that a power loss would still undo.
  await platform.disk.makeDirectory(layout.segments);
  await Promise.all(
    [layout.root, layout.journal, layout.segments].map((path) => syncDirectory(platform, path)),
  );
  const names = await reading(layout.segments, platform.disk.list(layout.segments)).catch(refuseUnreadable);
  await sweepIdleFiles(contents);
  if (doubtful) await space.insist(() => rewrite(contents, doubtful));

  // This frame proves the last round, and overwrites what is left of a torn one.
  const codec = new FrameCodec(platform.bytes, identity.salt, identity.sectorBytes);
  const handle = await platform.disk.open(layout.journalFile(folder.journal.cursor.file.number), 'write');
  const journal = new Journal(shelf, space, codec, folder.journal, handle);
  await journal.append(codec.encode({}, []));
  return { contents, identity, journal, space, missing: await sweep(contents, names) };
}

/** After a failed sync the cache can show bytes that the disk never got and that no later sync would write. */
async function rewrite({ shelf, logs }: Contents, { at, frame }: PlacedFrame): Promise<void> {
  const { platform, layout } = shelf;
  for (const { log, append } of frame.body.changes) {
    if (!append || append.references.length === 0) continue;
    await logs
      .get(log)
      ?.segments.findLast(({ id }) => id === append.segment)
      ?.save();
  }
  const path = layout.journalFile(at.file.number);
  await withFile(platform.disk.open(path, 'write'), async (file) => {
    await writeFully(file, [frame.bytes], at.position);
    await syncFile(platform, file, path);
  });
}

/** A crash leaves one that its checkpoint never came to name, or that the checkpoint before named. */
async function sweepIdleFiles({ shelf, idleNumber }: Contents): Promise<void> {
  const { platform, layout } = shelf;
  const names = await listIfPresent(platform.disk, layout.journal).catch(refuseUnreadable);
  for (const path of names.filter(isIdleFileOrDraft).map((name) => `${layout.journal}/${name}`)) {
    if (path !== layout.idleFile(idleNumber)) await platform.disk.unlink(path);
  }
}

/** Deletes the files that no log names, and returns the segments that have lost theirs. */
async function sweep({ shelf, logs }: Contents, names: readonly string[]): Promise<Set<Segment>> {
  const { platform, layout } = shelf;
  const unnamed = new Set(names.filter(isSegmentOrIndex).map((name) => `${layout.segments}/${name}`));
  const missing = new Set<Segment>();
  for (const log of logs.values()) {
    for (const segment of log.segments) {
      if (!unnamed.delete(segment.path) && segment.storedEnd.position > segment.start.position)
        missing.add(segment);
      unnamed.delete(segment.indexFile.path);
    }
  }
  if (unnamed.size > 0) {
    await inLanes([...unnamed], (path) => platform.disk.unlink(path));
    // Their ids may be given out again, and an old index must not come back beside a new segment.
    await syncDirectory(platform, layout.segments);
  }
  return missing;
}
