/**
 * The state of replicas that have stopped changing, which checkpoints name instead of repeating it.
 * The file never changes: a checkpoint lists the logs in it that are outdated, until a new one is worth writing.
 */
import type { ByteTools } from '../platform/bytes.ts';
import { type Block, BlockReader, blockBytes, decodeStored, fileOfBlocks } from './blocks.ts';
import { CorruptionError } from './errors.ts';
import { readFile } from './files.ts';
import { type StoredIdleFile, StoredLog } from './generated/storage.js';
import type { LogState } from './log-state.ts';
import type { Pieces } from './pieces.ts';
import type { Shelf } from './segment.ts';
import { IDLE_FILE_VERSION } from './versions.ts';

export class IdleFile {
  readonly number: number;
  /** Of the blocks in it that are still true. */
  currentBytes: number;
  private readonly sizeBytes: number;
  private readonly checksum: number;
  private readonly logCount: number;
  private readonly madeAtMs: number;
  private readonly current: Map<LogState, Block>;
  private readonly outdated: number[] = [];
  /** What checkpoints have written again since, because it was not in here. */
  private repeatedBytes = 0;

  private constructor(number: number, blocks: Map<LogState, Block>, checksum: number, nowMs: number) {
    this.number = number;
    this.current = blocks;
    this.checksum = checksum;
    this.logCount = blocks.size;
    this.madeAtMs = nowMs;
    this.sizeBytes = [...blocks.values()].reduce((sum, block) => sum + blockBytes(block), 0);
    this.currentBytes = this.sizeBytes;
  }

  static make(
    tools: ByteTools,
    number: number,
    blocks: Map<LogState, Block>,
    nowMs: number,
  ): { file: IdleFile; pieces: Pieces } {
    const pieces = fileOfBlocks(tools, [...blocks.values()], IDLE_FILE_VERSION);
    const checksum = pieces.reduce((sum, piece) => tools.crc32c(piece, sum), 0);
    return { file: new IdleFile(number, blocks, checksum, nowMs), pieces };
  }

  get blocks(): ReadonlyMap<LogState, Block> {
    return this.current;
  }

  /** Call before any log is encoded anew. */
  dropOutdated(): void {
    for (const [log, block] of this.current) {
      if (log.encoded === block) continue;
      this.current.delete(log);
      this.outdated.push(log.id);
      this.currentBytes -= blockBytes(block);
    }
  }

  /**
   * Whether to go on with it, though that means writing `repeatedBytes` again. A new file is worth its cost once
   * as much has been repeated, or half of this one is outdated. Age ends it too, since nothing else would find rot.
   */
  serves(repeatedBytes: number, madeAfterMs: number): boolean {
    this.repeatedBytes += repeatedBytes;
    const { currentBytes } = this;
    return (
      this.repeatedBytes < currentBytes && 2 * currentBytes > this.sizeBytes && this.madeAtMs > madeAfterMs
    );
  }

  describe(): StoredIdleFile {
    const { number, checksum, logCount } = this;
    return { number, checksum, logCount, outdated: [...this.outdated] };
  }
}

/**
 * Hands over the logs that a checkpoint takes from its idle file. Throws `ReadError`, or `CorruptionError` once it has
 * handed over those before the damage: a small log has no other copy in the folder.
 */
export async function readIdleFile(
  { platform, layout }: Shelf,
  { number, checksum, logCount, outdated }: StoredIdleFile,
  take: (stored: StoredLog) => void,
): Promise<void> {
  const path = layout.idleFile(number);
  const bytes = await readFile(platform, path);
  if (!bytes) throw new CorruptionError(`${path} is missing`);
  const blocks = new BlockReader(platform.bytes, bytes, path);
  const skipped = new Set(outdated);
  const logs: StoredLog[] = [];
  const takeAll = (): void => {
    for (const log of logs) if (!skipped.has(log.id)) decodeStored(path, () => take(log));
  };
  try {
    while (logs.length < logCount) logs.push(blocks.next(StoredLog.decode));
  } catch (error) {
    takeAll();
    throw error;
  }
  if (platform.bytes.crc32c(bytes) !== checksum) throw new CorruptionError(`${path} is another checkpoint's`);
  takeAll();
}
