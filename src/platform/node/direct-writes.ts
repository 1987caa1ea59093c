// A small write through the cache and then a sync are two calls, and the kernel must find the pages again. One write
// with O_DIRECT and O_DSYNC does both, and makes `single` 6% quicker.
import * as callbacks from 'node:fs';
import { statfs } from 'node:fs/promises';
import { promisify } from 'node:util';
import { errnoOf } from '../disk.ts';

const open = promisify(callbacks.open);
const close = promisify(callbacks.close);
const write = promisify(callbacks.write);

const PAGE_BYTES = 4096;
const WASM_PAGE_BYTES = 64 * 1024;
/** Of one call. A larger write takes several. */
const PIECE_BYTES = 64 * WASM_PAGE_BYTES;
/** ext4 and XFS, as `statfs` numbers them. Others may take the flags and not flush the device. */
const TRUSTED_FILE_SYSTEMS = [0xef53, 0x58465342];
/** The write was turned down, and an ordinary one may work or will say why not. */
const REFUSALS = ['EINVAL', 'ENOSPC', 'EDQUOT'];

declare const WebAssembly: { Memory: new (size: { initial: number }) => { buffer: ArrayBuffer } };

/** Only WebAssembly gives memory that begins at a page. Each takes gigabytes of addresses, so they are used again. */
const spareMemories: Uint8Array[] = [];

/** A second descriptor of a file, for one write at a time. */
export class DirectWrites {
  private readonly descriptor: number;
  private readonly memory: Uint8Array;
  /** The device wants larger blocks, or the file takes no direct writes after all. */
  private unfit = false;

  private constructor(descriptor: number, memory: Uint8Array) {
    this.descriptor = descriptor;
    this.memory = memory;
  }

  /** Undefined wherever the system cannot do it. */
  static async beside(descriptor: number): Promise<DirectWrites | undefined> {
    const { O_WRONLY, O_DIRECT, O_DSYNC } = callbacks.constants;
    const path = `/proc/self/fd/${descriptor}`;
    try {
      if (!O_DIRECT || !TRUSTED_FILE_SYSTEMS.includes((await statfs(path)).type)) return undefined;
      const memory =
        spareMemories.pop() ??
        new Uint8Array(new WebAssembly.Memory({ initial: PIECE_BYTES / WASM_PAGE_BYTES }).buffer);
      return new DirectWrites(await open(path, O_WRONLY | O_DIRECT | O_DSYNC), memory);
    } catch {
      return undefined;
    }
  }

  static suit(sizeBytes: number, position: number): boolean {
    return sizeBytes % PAGE_BYTES === 0 && position % PAGE_BYTES === 0;
  }

  /** True once all of `bytes` are durable. */
  async write(bytes: Uint8Array, position: number): Promise<boolean> {
    if (this.unfit) return false;
    try {
      for (let done = 0; done < bytes.length; done += PIECE_BYTES) {
        const piece = bytes.subarray(done, done + PIECE_BYTES);
        this.memory.set(piece);
        const { bytesWritten } = await write(this.descriptor, this.memory, 0, piece.length, position + done);
        if (bytesWritten < piece.length) return false;
      }
      return true;
    } catch (error) {
      this.unfit = errnoOf(error) === 'EINVAL';
      if (REFUSALS.includes(errnoOf(error) ?? '')) return false;
      throw error;
    }
  }

  /** Call once no write is running. */
  close(): Promise<void> {
    spareMemories.push(this.memory);
    return close(this.descriptor);
  }
}
