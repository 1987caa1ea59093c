import { Emitter } from '../../../src/platform/emitter.ts';
import { type Directory, errno, FileTree, type View } from './file-tree.ts';
import type { Inode } from './inode.ts';
import type { Range, SeededRandom } from './random.ts';

export type DiskCall =
  | 'open'
  | 'close'
  | 'read'
  | 'write'
  | 'sync'
  | 'truncate'
  | 'size'
  | 'rename'
  | 'unlink'
  | 'list'
  | 'makeDirectory'
  | 'removeDirectory'
  | 'syncDirectory'
  | 'freeBytes'
  | 'lock'
  | 'unlock';

/** What a power loss keeps of unsynced sectors and directory changes. */
export type Survivors = 'none' | 'some' | 'all';

/** What a read may be made to fail with. Any other errno from one is the broker's own mistake. */
export const READ_ERRNOS = ['EIO', 'EIO', 'ESTALE', 'EACCES'];

const NEED_A_DESCRIPTOR: readonly DiskCall[] = ['open', 'list', 'syncDirectory', 'lock'];

interface PlannedFailure {
  readonly call: DiskCall;
  readonly code: string;
  readonly path: RegExp;
}

/** A machine's disk, which outlives its processes, and the faults that a test can give it. */
export class SimDrive {
  tree = new FileTree();
  /** Each call draws its own time, so that calls complete out of order. */
  latencyMs: Range = [0.02, 0.2];
  syncLatencyMs: Range = [0.5, 3];
  /** A write that would pass this is cut short, and then fails with `ENOSPC`. */
  capacityBytes = Number.POSITIVE_INFINITY;
  shortWriteChance = 0;
  /** Whether files take writes that are synced in the same step. */
  directWrites = false;
  openFileCount = 0;
  /** With this many files open, a call that needs a descriptor fails with `EMFILE`. Sockets do not count. */
  descriptorLimit = Number.POSITIVE_INFINITY;
  /** Such calls fail with `ENFILE`, however few are open. */
  descriptorsTaken = false;
  /** Rises whenever what is durable may have changed. */
  syncCount = 0;
  /** Fires as a call is about to take effect. A listener may crash the machine or cut its power. */
  readonly calling = new Emitter<[call: DiskCall, path: string]>();
  /** Fires after a call took effect, before the process hears of it. */
  readonly called = new Emitter<[call: DiskCall, path: string]>();
  readonly locked = new Set<Directory>();
  /** Bytes that fail every read with `EIO` until they are overwritten, as a bad sector does. */
  readonly badBytes = new Map<Inode, number>();
  private failures: PlannedFailure[] = [];
  private stalledCalls: (() => void)[] = [];
  private stalls: ((call: DiskCall, path: string) => boolean) | undefined;

  constructor(readonly random: SeededRandom) {}

  get usedBytes(): number {
    let total = 0;
    for (const inode of this.tree.files('cached').values()) total += inode.cached.size;
    return total;
  }

  get freeBytes(): number {
    return Number.isFinite(this.capacityBytes) ? Math.max(0, this.capacityBytes - this.usedBytes) : 2 ** 40;
  }

  failNext(call: DiskCall, code = 'EIO', path = /./): void {
    this.failures.push({ call, code, path });
  }

  cancelFailures(): void {
    this.failures = [];
  }

  /** Throws the failure that was planned for this call, if any. */
  checkFailure(call: DiskCall, path: string): void {
    if (NEED_A_DESCRIPTOR.includes(call)) {
      if (this.descriptorsTaken) throw errno('ENFILE', `${call} ${path}`);
      if (this.openFileCount >= this.descriptorLimit) throw errno('EMFILE', `${call} ${path}`);
    }
    const failure = this.failures.find((planned) => planned.call === call && planned.path.test(path));
    if (failure === undefined) return;
    this.failures = this.failures.filter((other) => other !== failure);
    throw errno(failure.code, `${call} ${path}`);
  }

  /** Calls, all or the chosen ones, hang until `resume`. */
  stall(which: (call: DiskCall, path: string) => boolean = () => true): void {
    this.stalls = which;
  }

  resume(): void {
    this.stalls = undefined;
    for (const retry of this.stalledCalls.splice(0)) retry();
  }

  holdIfStalled(call: DiskCall, path: string, retry: () => void): boolean {
    if (!this.stalls?.(call, path)) return false;
    this.stalledCalls.push(retry);
    return true;
  }

  losePower(survivors: Survivors): void {
    const survival = { none: 0, some: this.random.within([0.2, 0.9]), all: 1 }[survivors];
    this.syncCount++;
    this.tree.losePower(survival, this.random);
  }

  /** Drops clean pages, and with them whatever a failed sync left only in the cache. */
  evictCache(): void {
    for (const inode of this.tree.files('cached').values()) inode.evict();
  }

  /** Sorted absolute paths. */
  files(view: View = 'cached'): string[] {
    return [...this.tree.files(view).keys()].sort();
  }

  readFile(path: string): Buffer {
    return this.tree.file(path).cached.toBuffer();
  }

  /** Replaces or makes a file, durably, behind the back of any process. */
  writeFile(path: string, bytes: Uint8Array): void {
    this.tree.makeDirectory(path.slice(0, path.lastIndexOf('/') + 1));
    const inode = this.tree.create(path);
    inode.change({ position: 0, bytes: Buffer.from(bytes) });
    inode.sync(inode.mark);
    this.tree.sync(undefined, this.tree.mark);
  }

  /** Flips the bits of `mask` in one byte, on the medium and in the cache. */
  flipByte(path: string, position: number, mask = 1): void {
    const { cached, durable } = this.tree.file(path);
    for (const contents of [cached, durable]) {
      const byte = Buffer.alloc(1);
      if (contents.read(byte, position) === 1) contents.write(Buffer.of(byte.readUInt8() ^ mask), position);
    }
  }

  spoilByte(path: string, position: number): void {
    this.badBytes.set(this.tree.file(path), position);
  }

  coversBadByte(inode: Inode, position: number, sizeBytes: number): boolean {
    const bad = this.badBytes.get(inode) ?? -1;
    return position <= bad && bad < position + sizeBytes;
  }

  cutFile(path: string, sizeBytes: number): void {
    this.writeFile(path, this.readFile(path).subarray(0, sizeBytes));
  }

  removeFile(path: string): void {
    this.tree.unlink(path);
    this.tree.sync(undefined, this.tree.mark);
  }

  wipe(): void {
    this.restore(new FileTree());
  }

  /** A copy for `restore`. That of the `durable` view is what the worst power loss would leave. */
  backUp(view: View = 'cached'): FileTree {
    return this.tree.copy(view);
  }

  restore(backup: FileTree): void {
    this.syncCount++;
    this.tree = backup.copy('cached');
  }

  /** Whether these bytes would outlast any power loss: synced, in a file whose name is synced too. */
  holdsDurably(bytes: Buffer): boolean {
    return this.tree.some('durable', (inode) => inode.durable.stored.includes(bytes));
  }
}
