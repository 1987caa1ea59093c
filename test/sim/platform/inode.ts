import type { SeededRandom } from './random.ts';

const SECTOR_BYTES = 512;

function isZero(bytes: Buffer): boolean {
  return bytes.length === 0 || (bytes[0] === 0 && bytes.subarray(1).equals(bytes.subarray(0, -1)));
}

/** A file's bytes. Trailing zeros take no memory, which keeps preallocated files cheap. */
export class Contents {
  size = 0;
  private storage = Buffer.alloc(0);
  private storedBytes = 0;

  /** A view of all but some trailing zeros. */
  get stored(): Buffer {
    return this.storage.subarray(0, this.storedBytes);
  }

  write(bytes: Buffer, position: number): void {
    const end = position + bytes.length;
    this.size = Math.max(this.size, end);
    if (position >= this.storedBytes && isZero(bytes)) return;
    if (end > this.storage.length) {
      const larger = Buffer.alloc(Math.max(2 * end, 4096));
      larger.set(this.stored);
      this.storage = larger;
    }
    this.storage.set(bytes, position);
    this.storedBytes = Math.max(this.storedBytes, end);
  }

  read(target: Uint8Array, position: number): number {
    const count = Math.max(0, Math.min(target.length, this.size - position));
    const stored = this.stored.subarray(position, position + count);
    target.set(stored);
    target.fill(0, stored.length, count);
    return count;
  }

  truncate(size: number): void {
    this.size = size;
    if (size >= this.storedBytes) return;
    this.storage.fill(0, size, this.storedBytes);
    this.storedBytes = size;
  }

  toBuffer(): Buffer {
    return Buffer.concat([this.stored], this.size);
  }

  copy(): Contents {
    const copy = new Contents();
    copy.write(this.stored, 0);
    copy.size = this.size;
    return copy;
  }
}

/** A write, or without `bytes` a truncation to `position`. */
interface Change {
  readonly position: number;
  readonly bytes?: Buffer;
}

function apply(change: Change, contents: Contents): void {
  if (change.bytes) contents.write(change.bytes, change.position);
  else contents.truncate(change.position);
}

/** One file: what the page cache shows, what the medium holds, and the changes between them. */
export class Inode {
  cached = new Contents();
  durable = new Contents();
  private unsynced: Change[] = [];
  private settledCount = 0;

  /** Names the changes made so far: a sync covers only those that came before its call. */
  get mark(): number {
    return this.settledCount + this.unsynced.length;
  }

  change(change: Change): void {
    apply(change, this.cached);
    this.unsynced.push(change);
  }

  sync(mark: number): void {
    for (const change of this.settle(mark)) apply(change, this.durable);
  }

  /** Call right after writing these bytes. As on Linux, no older change to their place can land on top of them. */
  syncOnly(bytes: Uint8Array, position: number): void {
    const own = this.unsynced.pop()?.bytes;
    if (!own?.equals(bytes)) throw new Error('another change came between a direct write and its end');
    for (const older of this.unsynced) {
      const from = Math.max(position, older.position);
      const to = Math.min(position + own.length, older.position + (older.bytes?.length ?? 0));
      if (older.bytes && from < to)
        own.copy(older.bytes, from - older.position, from - position, to - position);
    }
    this.durable.write(own, position);
  }

  /** As on Linux, the pages stay readable and count as clean, so that a retry succeeds and saves nothing. */
  failSync(mark: number): void {
    for (const change of this.settle(mark)) if (!change.bytes) apply(change, this.durable);
  }

  evict(): void {
    this.cached = this.durable.copy();
    for (const change of this.unsynced) apply(change, this.cached);
  }

  losePower(survival: number, random: SeededRandom): void {
    for (const change of this.settle(this.mark)) {
      if (change.bytes) this.tear(change.bytes, change.position, survival, random);
      else if (random.chance(survival)) apply(change, this.durable);
    }
    this.evict();
  }

  copy(view: 'cached' | 'durable'): Inode {
    const copy = new Inode();
    copy.cached = this[view].copy();
    copy.durable = this[view].copy();
    return copy;
  }

  private settle(mark: number): Change[] {
    const changes = this.unsynced.splice(0, Math.max(0, mark - this.settledCount));
    this.settledCount += changes.length;
    return changes;
  }

  /** Each sector ends up old or new. Only space that held nothing yet may come back as garbage. */
  private tear(bytes: Buffer, position: number, survival: number, random: SeededRandom): void {
    for (let from = 0; from < bytes.length; ) {
      const at = position + from;
      const piece = bytes.subarray(from, from + SECTOR_BYTES - (at % SECTOR_BYTES));
      from += piece.length;
      if (random.chance(survival)) {
        this.durable.write(piece, at);
      } else if (survival > 0 && random.chance(0.3)) {
        const unused = isZero(this.durable.stored.subarray(at, at + piece.length));
        if (unused && !isZero(piece) && random.chance(0.5)) {
          this.durable.write(Buffer.from(random.bytes(piece.length)), at);
        }
        this.durable.size = Math.max(this.durable.size, at + piece.length);
      }
    }
  }
}
