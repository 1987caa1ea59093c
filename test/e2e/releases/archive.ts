/** A cluster's data folders and its backup as one file, beside what a client saw in that cluster. */
import { execFile } from 'node:child_process';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync, gzipSync } from 'node:zlib';
import { COMMAND } from '../../../src/tools/command-path.ts';
import type { Survey } from './survey.ts';

/** Runs a command on the backup that lies among the data folders. */
export async function runBackup(
  words: string[],
  dataPath: string,
  servers: readonly string[],
): Promise<void> {
  const args = [COMMAND, ...words, join(dataPath, 'backup'), '--servers', servers.join()];
  await promisify(execFile)(process.execPath, args);
}

export async function pack(dataPath: string, seen: Survey, archivePath: string): Promise<void> {
  const files: Record<string, string> = {};
  for (const entry of await readdir(dataPath, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile()) files[relative(dataPath, path)] = await readFile(path, 'base64');
  }
  // An archive stands for its release for good, so it is never replaced.
  await writeFile(archivePath, gzipSync(JSON.stringify({ files, seen }), { level: 9 }), { flag: 'wx' });
}

export async function unpack(archivePath: string, dataPath: string): Promise<Survey> {
  const { files, seen } = JSON.parse(gunzipSync(await readFile(archivePath)).toString());
  for (const [name, content] of Object.entries<string>(files)) {
    const path = join(dataPath, name);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content, 'base64');
  }
  return seen;
}
