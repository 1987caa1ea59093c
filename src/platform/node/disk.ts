import * as callbacks from 'node:fs';
import { mkdir, readdir, rename, rmdir, statfs, unlink } from 'node:fs/promises';
import { promisify } from 'node:util';
import { totalBytes } from '../bytes.ts';
import type { Disk, DiskFile } from '../disk.ts';
import { DirectWrites } from './direct-writes.ts';
import { lockDirectory } from './directory-lock.ts';
import { freeBytesOf } from './free-space.ts';
import { MAX_SMALL_READ_BYTES, SmallReads } from './small-reads.ts';

// Plain descriptors: a FileHandle costs more per call, and closes itself when collected.
const open = promisify(callbacks.open);
const close = promisify(callbacks.close);
const read = promisify(callbacks.read);
const writev = promisify(callbacks.writev);
const fdatasync = promisify(callbacks.fdatasync);
const fsync = promisify(callbacks.fsync);
const ftruncate = promisify(callbacks.ftruncate);
const fstat = promisify(callbacks.fstat);

const OPEN_FLAGS = { read: 'r', write: 'r+', create: 'w+' } as const;
const PAGE_BYTES = 4096;
const QUICK_BYTES = 128 * 1024;
const SLOW_MS = 10;
const SLOW_SPELL_MS = 2000;

const smallReads = new SmallReads();

class NodeFile implements DiskFile {
  private descriptor: number | undefined;
  private slowUntilMs = 0;
  private runningCount = 0;
  private drained: (() => void) | undefined;
  /** Null if the system has none. */
  private direct: DirectWrites | null | undefined;

  constructor(descriptor: number) {
    this.descriptor = descriptor;
  }

  write(chunks: readonly Uint8Array[], position: number): Promise<number> {
    return this.use(async (descriptor) =>
      this.isQuick(chunks, position)
        ? this.writeAtOnce(descriptor, chunks, position)
        : (await writev(descriptor, chunks, position)).bytesWritten,
    );
  }

  tryWriteSynced(bytes: Uint8Array, position: number): Promise<boolean> {
    return this.use(async (descriptor) => {
      if (!DirectWrites.suit(bytes.length, position)) return false;
      if (this.direct === undefined) this.direct = (await DirectWrites.beside(descriptor)) ?? null;
      return this.direct !== null && (await this.direct.write(bytes, position));
    });
  }

  read(target: Uint8Array, position: number): Promise<number> {
    return this.use(async (descriptor) => {
      if (target.length <= MAX_SMALL_READ_BYTES && (await smallReads.tryRead(descriptor, target, position)))
        return target.length;
      let filled = 0;
      while (filled < target.length) {
        const { bytesRead } = await read(
          descriptor,
          target,
          filled,
          target.length - filled,
          position + filled,
        );
        if (bytesRead === 0) break;
        filled += bytesRead;
      }
      return filled;
    });
  }

  sync(): Promise<void> {
    return this.use(fdatasync);
  }

  truncate(sizeBytes: number): Promise<void> {
    return this.use((descriptor) => ftruncate(descriptor, sizeBytes));
  }

  size(): Promise<number> {
    return this.use(async (descriptor) => (await fstat(descriptor)).size);
  }

  async close(): Promise<void> {
    const { descriptor } = this;
    if (descriptor === undefined) return;
    this.descriptor = undefined;
    // The system gives the number to the next file opened: a call still queued would land in that.
    if (this.runningCount > 0) {
      await new Promise<void>((resolve) => {
        this.drained = resolve;
      });
    }
    await Promise.all([close(descriptor), this.direct?.close()]);
  }

  /** A few whole pages are only copied to the cache, which is over sooner than waking a thread. */
  private isQuick(chunks: readonly Uint8Array[], position: number): boolean {
    const sizeBytes = totalBytes(chunks);
    const whole = position % PAGE_BYTES === 0 && sizeBytes % PAGE_BYTES === 0;
    return (
      whole && sizeBytes <= QUICK_BYTES && this.runningCount === 0 && performance.now() >= this.slowUntilMs
    );
  }

  private writeAtOnce(descriptor: number, chunks: readonly Uint8Array[], position: number): number {
    const startMs = performance.now();
    const count = callbacks.writevSync(descriptor, chunks, position);
    // The system is holding writers back, and that must not be the event loop.
    if (performance.now() - startMs > SLOW_MS) this.slowUntilMs = startMs + SLOW_SPELL_MS;
    return count;
  }

  private use<Value>(call: (descriptor: number) => Promise<Value>): Promise<Value> {
    if (this.descriptor === undefined) {
      return Promise.reject(Object.assign(new Error('the file is closed'), { code: 'EBADF' }));
    }
    const result = call(this.descriptor);
    this.runningCount++;
    result.then(this.ended, this.ended);
    return result;
  }

  private readonly ended = (): void => {
    if (--this.runningCount === 0) this.drained?.();
  };
}

export const nodeDisk: Disk = {
  open: async (path, mode) => new NodeFile(await open(path, OPEN_FLAGS[mode])),
  rename,
  unlink,
  list: async (path) => (await readdir(path)).sort(),
  async makeDirectory(path) {
    await mkdir(path, { recursive: true });
  },
  removeDirectory: (path) => rmdir(path),
  async syncDirectory(path) {
    // Windows has no call for it.
    if (process.platform === 'win32') return;
    const descriptor = await open(path, 'r');
    try {
      await fsync(descriptor);
    } finally {
      await close(descriptor);
    }
  },
  freeBytes: async (path) => freeBytesOf(path, await statfs(path)),
  lock: lockDirectory,
};
