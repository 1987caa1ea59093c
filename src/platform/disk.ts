/**
 * A file system at the level of system calls, so that a simulated one can lose power between any
 * two. Paths use `/`. Calls reject with an `Error` whose `code` is the errno name, such as `ENOSPC`.
 */
export interface Disk {
  /** `write` opens an existing file to read and write; `create` also makes or empties it. */
  open(path: string, mode: 'read' | 'write' | 'create'): Promise<DiskFile>;
  rename(from: string, to: string): Promise<void>;
  unlink(path: string): Promise<void>;
  /** The names in a directory, sorted. */
  list(path: string): Promise<string[]>;
  /** Makes missing parents too, and accepts a directory that exists. */
  makeDirectory(path: string): Promise<void>;
  /** Removes an empty directory. */
  removeDirectory(path: string): Promise<void>;
  /** Until this resolves, a power loss may undo any create, rename or unlink in the directory. */
  syncDirectory(path: string): Promise<void>;
  freeBytes(path: string): Promise<number>;
  /** Rejects with `EBUSY` while another live process holds the directory. Death releases it. */
  lock(path: string): Promise<DiskLock>;
}

export interface DiskFile {
  /** Resolves to the count written, which may be short. `chunks` must not change until then. */
  write(chunks: readonly Uint8Array[], position: number): Promise<number>;
  /**
   * Writes `bytes` and makes them durable in one step, and nothing else of the file. False where that cannot be done:
   * some of them may have been written, and the caller must write and sync them all. One call at a time.
   */
  tryWriteSynced?(bytes: Uint8Array, position: number): Promise<boolean>;
  /** Resolves to the count read, which is short only at the end of the file. */
  read(target: Uint8Array, position: number): Promise<number>;
  /** fdatasync: covers the file's size and every write that completed before the call. */
  sync(): Promise<void>;
  truncate(sizeBytes: number): Promise<void>;
  size(): Promise<number>;
  close(): Promise<void>;
}

export interface DiskLock {
  release(): Promise<void>;
}

export function errnoOf(error: unknown): string | undefined {
  const code = error instanceof Error && 'code' in error ? error.code : undefined;
  return typeof code === 'string' ? code : undefined;
}

/** The process, or the whole system, may open nothing more. The call has had no effect. */
export function isOutOfDescriptors(error: unknown): error is Error {
  return ['EMFILE', 'ENFILE'].includes(errnoOf(error) ?? '');
}
