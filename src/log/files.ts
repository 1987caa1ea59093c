/** Whole-file steps on top of the system calls, and the rule for each kind of failure. */
import { type Disk, type DiskFile, errnoOf } from '../platform/disk.ts';
import type { BrokerPlatform } from '../platform/platform.ts';
import { ReadError } from './errors.ts';

/** As much of the platform as reading and writing files takes. */
export type FilePlatform = Pick<BrokerPlatform, 'disk' | 'bytes' | 'halt'>;

const SHORTAGES = ['ENOSPC', 'EDQUOT'];
const ZEROS_BYTES = 1024 * 1024;

/** The machine is out of space: nothing is harmed, and a later try may work. */
export function isShortage(error: unknown): boolean {
  return SHORTAGES.includes(errnoOf(error) ?? '');
}

/** Stops the node. The promise never settles, so nothing that waited for the disk goes on. */
export function halt(platform: FilePlatform, what: string, cause: unknown): Promise<never> {
  const detail = cause instanceof Error ? cause.message : String(cause);
  const fromDisk = errnoOf(cause) !== undefined || !(cause instanceof Error);
  platform.halt(fromDisk ? new Error(`${what}: ${detail}`, { cause }) : cause);
  return new Promise(() => {});
}

/** A failed sync may have dropped its pages, and a second one would report success all the same. */
export function syncFile(platform: FilePlatform, file: DiskFile, path: string): Promise<void> {
  return file.sync().catch((error) => halt(platform, `cannot sync ${path}`, error));
}

/** True once the bytes are durable. Otherwise they need an ordinary write and a sync. */
export function tryWriteSynced(
  platform: FilePlatform,
  file: DiskFile,
  path: string,
  bytes: Uint8Array,
  position: number,
): Promise<boolean> | false {
  const writing = file.tryWriteSynced?.(bytes, position);
  return writing?.catch((error) => halt(platform, `cannot sync ${path}`, error)) ?? false;
}

export function syncDirectory(platform: FilePlatform, path: string): Promise<void> {
  return platform.disk.syncDirectory(path).catch((error) => halt(platform, `cannot sync ${path}`, error));
}

export async function writeFully(
  file: DiskFile,
  chunks: readonly Uint8Array[],
  position: number,
): Promise<void> {
  let rest = chunks;
  for (let written = 0; rest.length > 0; ) {
    const count = await file.write(rest, position + written);
    written += count;
    rest = withoutPrefix(rest, count);
  }
}

function withoutPrefix(chunks: readonly Uint8Array[], prefixBytes: number): Uint8Array[] {
  const rest: Uint8Array[] = [];
  let toSkip = prefixBytes;
  for (const chunk of chunks) {
    if (toSkip < chunk.length) rest.push(chunk.subarray(toSkip));
    toSkip = Math.max(0, toSkip - chunk.length);
  }
  return rest;
}

/** Grows a file by writing to it: unlike a hole, that claims the space and spares later syncs the metadata. */
export async function fillTo(file: DiskFile, from: number, sizeBytes: number): Promise<void> {
  let position = from;
  const zeros = new Uint8Array(Math.max(0, Math.min(ZEROS_BYTES, sizeBytes - position)));
  for (; position < sizeBytes; position += zeros.length) {
    await writeFully(file, [zeros.subarray(0, sizeBytes - position)], position);
  }
}

export async function withFile<Result>(
  opening: Promise<DiskFile>,
  use: (file: DiskFile) => Promise<Result>,
): Promise<Result> {
  const file = await opening;
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

/** Resolves to undefined where the call found no such file. */
export function unlessMissing<Result>(call: Promise<Result>): Promise<Result | undefined> {
  return call.catch((error) => {
    if (errnoOf(error) !== 'ENOENT') throw error;
    return undefined;
  });
}

export async function openOrCreate(disk: Disk, path: string): Promise<DiskFile> {
  return (await unlessMissing(disk.open(path, 'write'))) ?? disk.open(path, 'create');
}

/** Makes a `ReadError` of the system's failure. */
export function reading<Result>(path: string, call: Promise<Result>): Promise<Result> {
  return call.catch((error) => {
    const code = errnoOf(error);
    throw code === undefined ? error : new ReadError(path, code, error);
  });
}

export async function listIfPresent(disk: Disk, path: string): Promise<string[]> {
  return (await reading(path, unlessMissing(disk.list(path)))) ?? [];
}

/** `maxBytes` of a file from `position` on, or fewer where it ends. Undefined if it is missing. */
export async function readFile(
  platform: FilePlatform,
  path: string,
  position = 0,
  maxBytes = Number.POSITIVE_INFINITY,
): Promise<Uint8Array | undefined> {
  const opened = await reading(path, unlessMissing(platform.disk.open(path, 'read')));
  if (!opened) return undefined;
  const read = async (file: DiskFile): Promise<Uint8Array> => {
    const bytes = platform.bytes.allocate(Math.max(0, Math.min(maxBytes, (await file.size()) - position)));
    return bytes.subarray(0, await file.read(bytes, position));
  };
  return reading(path, withFile(Promise.resolve(opened), read));
}

/** After a crash the file is wholly old or wholly new. */
export async function replaceFile(
  platform: FilePlatform,
  path: string,
  ...pieces: Uint8Array[]
): Promise<void> {
  const draft = `${path}.draft`;
  try {
    await withFile(platform.disk.open(draft, 'create'), async (file) => {
      await writeFully(file, pieces, 0);
      await syncFile(platform, file, draft);
    });
  } catch (error) {
    await unlessMissing(platform.disk.unlink(draft));
    throw error;
  }
  await platform.disk.rename(draft, path);
  await syncDirectory(platform, path.slice(0, path.lastIndexOf('/')));
}
