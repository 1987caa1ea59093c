/** Writes and syncs as many files as six partitions have replicas, side by side, and prints the MB/s of one copy. */
import { randomBytes } from 'node:crypto';
import { mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const REPLICAS = 3;
const FILES = 6 * REPLICAS;
const BLOCK_BYTES = 1024 * 1024;

async function writeFiles(seconds: number): Promise<number> {
  const folder = await mkdtemp(join(tmpdir(), 'flotilla-ceiling-'));
  const block = randomBytes(BLOCK_BYTES);
  const startMs = performance.now();
  let writtenBytes = 0;
  const fill = async (name: number): Promise<void> => {
    const file = await open(join(folder, String(name)), 'w');
    try {
      while (performance.now() - startMs < seconds * 1000) {
        const { bytesWritten } = await file.write(block);
        await file.datasync();
        writtenBytes += bytesWritten;
      }
    } finally {
      await file.close();
    }
  };
  try {
    await Promise.all(Array.from({ length: FILES }, (_, name) => fill(name)));
    return writtenBytes / 1000 / (performance.now() - startMs) / REPLICAS;
  } finally {
    await rm(folder, { recursive: true });
  }
}

process.stdout.write(`${await writeFiles(Number(process.argv[2]))}`);
