import type { Disk, DiskFile, DiskLock } from '../../../src/platform/disk.ts';
import type { DiskCall, SimDrive } from './drive.ts';
import { errno } from './file-tree.ts';
import type { Inode } from './inode.ts';
import type { SimProcess } from './process.ts';

/** One process's system calls. Each takes effect when it completes, and only then reads its buffers. */
export class SimDisk implements Disk {
  private readonly inFlight = new Set<() => unknown>();
  private readonly locks = new Set<() => void>();

  constructor(
    private readonly owner: SimProcess,
    private readonly drive: SimDrive,
  ) {
    owner.ended.on(() => this.abandon());
  }

  open(path: string, mode: 'read' | 'write' | 'create'): Promise<DiskFile> {
    return this.call('open', path, () => {
      const inode = mode === 'create' ? this.drive.tree.create(path) : this.drive.tree.file(path);
      this.drive.openFileCount++;
      return this.fileOf(inode, path, mode !== 'read');
    });
  }

  rename(from: string, to: string): Promise<void> {
    return this.call('rename', to, () => this.drive.tree.rename(from, to));
  }

  unlink(path: string): Promise<void> {
    return this.call('unlink', path, () => this.drive.tree.unlink(path));
  }

  list(path: string): Promise<string[]> {
    return this.call('list', path, () => [...this.drive.tree.directory(path).cached.keys()].sort());
  }

  makeDirectory(path: string): Promise<void> {
    return this.call('makeDirectory', path, () => this.drive.tree.makeDirectory(path));
  }

  removeDirectory(path: string): Promise<void> {
    return this.call('removeDirectory', path, () => this.drive.tree.removeDirectory(path));
  }

  syncDirectory(path: string): Promise<void> {
    const { tree } = this.drive;
    const { mark } = tree;
    return this.call('syncDirectory', path, () => tree.sync(tree.directory(path), mark));
  }

  freeBytes(path: string): Promise<number> {
    return this.call('freeBytes', path, () => {
      this.drive.tree.directory(path);
      return this.drive.freeBytes;
    });
  }

  lock(path: string): Promise<DiskLock> {
    return this.call('lock', path, () => {
      const directory = this.drive.tree.directory(path);
      if (this.drive.locked.has(directory)) throw errno('EBUSY', path);
      this.drive.locked.add(directory);
      const unlock = (): void => {
        if (this.locks.delete(unlock)) this.drive.locked.delete(directory);
      };
      this.locks.add(unlock);
      return { release: () => this.call('unlock', path, unlock) };
    });
  }

  private fileOf(inode: Inode, path: string, writable: boolean): DiskFile {
    let closed = false;
    const call = <Result>(name: DiskCall, effect: () => Result, failed?: () => void): Promise<Result> => {
      const refused = closed || (!writable && (name === 'write' || name === 'truncate'));
      const refuse = (): never => {
        throw errno('EBADF', `${name} ${path}`);
      };
      return this.call(name, path, refused ? refuse : effect, failed);
    };
    return {
      write: (chunks, position) => call('write', () => this.write(inode, chunks, position, path)),
      tryWriteSynced: async (bytes, position) => {
        if (!this.drive.directWrites) return false;
        const count = await call('write', () => this.write(inode, [bytes], position, path)).catch((error) => {
          if (error.code !== 'ENOSPC') throw error;
        });
        if (count !== bytes.length) return false;
        const { mark } = inode;
        // Unlike a sync, it saves nothing else of the file.
        await call(
          'sync',
          () => inode.syncOnly(bytes, position),
          () => inode.failSync(mark),
        );
        return true;
      },
      read: (target, position) => call('read', () => this.read(inode, target, position, path)),
      sync: () => {
        const { mark } = inode;
        return call(
          'sync',
          () => inode.sync(mark),
          () => inode.failSync(mark),
        );
      },
      truncate: (sizeBytes) => call('truncate', () => inode.change({ position: sizeBytes })),
      size: () => call('size', () => inode.cached.size),
      close: () => {
        if (!closed) this.drive.openFileCount--;
        closed = true;
        return this.call('close', path, () => {});
      },
    };
  }

  private read(inode: Inode, target: Uint8Array, position: number, path: string): number {
    if (this.drive.coversBadByte(inode, position, target.length)) throw errno('EIO', `read ${path}`);
    return inode.cached.read(target, position);
  }

  private write(inode: Inode, chunks: readonly Uint8Array[], position: number, path: string): number {
    const { drive } = this;
    const bytes = Buffer.concat(chunks);
    if (bytes.length === 0) return 0;
    let count = bytes.length;
    if (position + count > inode.cached.size) {
      count = Math.min(count, inode.cached.size + drive.freeBytes - position);
    }
    if (count <= 0) throw errno('ENOSPC', `write ${path}`);
    if (drive.random.chance(drive.shortWriteChance)) count = drive.random.integer(1, count);
    inode.change({ position, bytes: bytes.subarray(0, count) });
    if (drive.coversBadByte(inode, position, count)) drive.badBytes.delete(inode);
    return count;
  }

  private call<Result>(
    name: DiskCall,
    path: string,
    effect: () => Result,
    failed?: () => void,
  ): Promise<Result> {
    const { drive, owner } = this;
    return new Promise((resolve, reject) => {
      if (!owner.alive) return;
      const slow = name === 'sync' || name === 'syncDirectory';
      const start = (): void => {
        owner.scheduler.after(drive.random.within(slow ? drive.syncLatencyMs : drive.latencyMs), complete);
      };
      const complete = (): void => {
        if (!owner.alive || drive.holdIfStalled(name, path, start)) return;
        this.inFlight.delete(effect);
        drive.calling.emit(name, path);
        if (!owner.alive) return;
        let report: () => void;
        try {
          drive.checkFailure(name, path);
          const result = effect();
          report = () => resolve(result);
        } catch (error) {
          failed?.();
          report = () => reject(error);
        }
        if (slow) drive.syncCount++;
        drive.called.emit(name, path);
        owner.deliver('input', report);
      };
      if (name === 'write' || name === 'rename' || name === 'unlink') this.inFlight.add(effect);
      start();
    });
  }

  /** A call that was under way when the process died may or may not have reached the kernel. */
  private abandon(): void {
    for (const effect of this.inFlight) {
      try {
        if (this.drive.random.chance(0.5)) effect();
      } catch {
        // Nobody is left to hear of the error.
      }
    }
    for (const unlock of this.locks) unlock();
    this.drive.openFileCount = 0;
  }
}
