/**
 * The checkpoint, its idle file and the loss marker are runs of blocks: a CRC-32C, a length, and that many bytes.
 * The first block is the folder's version, so that a newer format can be told from a flipped bit.
 */
import { type ByteTools, concatenate, totalBytes } from '../platform/bytes.ts';
import { readU32, writeU32 } from './entry-format.ts';
import { CorruptionError, DataFolderError } from './errors.ts';
import type { Pieces } from './pieces.ts';
import { FIRST_FOLDER_VERSION, FOLDER_VERSION, newerFormat } from './versions.ts';

const BLOCK_HEADER_BYTES = 8;

/** A large one is in pieces. */
export type Block = Uint8Array | Pieces;

export function blockBytes(block: Block): number {
  return block instanceof Uint8Array ? block.length : totalBytes(block);
}

export function encodeBlock(tools: ByteTools, content: Uint8Array): Uint8Array {
  const block = new Uint8Array(BLOCK_HEADER_BYTES + content.length);
  writeU32(block, 4, content.length);
  block.set(content, BLOCK_HEADER_BYTES);
  writeU32(block, 0, tools.crc32c(block.subarray(4)));
  return block;
}

/** The same block, without copying its content. */
export function blockAround(tools: ByteTools, content: Pieces): Pieces {
  const header = new Uint8Array(BLOCK_HEADER_BYTES);
  writeU32(header, 4, totalBytes(content));
  const crc = content.reduce((sum, piece) => tools.crc32c(piece, sum), tools.crc32c(header.subarray(4)));
  writeU32(header, 0, crc);
  return [header, ...content];
}

export function joinBlocks(
  tools: ByteTools,
  blocks: readonly Uint8Array[],
  version = FIRST_FOLDER_VERSION,
): Uint8Array {
  return concatenate([encodeBlock(tools, Uint8Array.of(version)), ...blocks]);
}

/** The small blocks come first, joined to spare system calls. */
export function fileOfBlocks(tools: ByteTools, blocks: readonly Block[], version: number): Pieces {
  const small = blocks.filter((block) => block instanceof Uint8Array);
  const large = blocks.filter((block): block is Pieces => !(block instanceof Uint8Array));
  return [joinBlocks(tools, small, version), ...large.flat()];
}

export class BlockReader {
  readonly version: number;
  private readonly tools: ByteTools;
  private readonly bytes: Uint8Array;
  private readonly path: string;
  private position = 0;

  constructor(tools: ByteTools, bytes: Uint8Array, path: string, maxVersion = FOLDER_VERSION) {
    this.tools = tools;
    this.bytes = bytes;
    this.path = path;
    this.version = this.next((content) => content[0] ?? 0);
    if (this.version > maxVersion) throw newerFormat(path, this.version, maxVersion);
  }

  /** Throws `CorruptionError` unless a sound block comes next. */
  next<Value>(decode: (content: Uint8Array) => Value): Value {
    const { bytes, position, path } = this;
    const end = position + BLOCK_HEADER_BYTES + readU32(bytes, position + 4);
    if (
      end > bytes.length ||
      this.tools.crc32c(bytes.subarray(position + 4, end)) !== readU32(bytes, position)
    ) {
      throw new CorruptionError(`${path} is damaged or cut short at byte ${position}`);
    }
    this.position = end;
    return decodeStored(path, () => decode(bytes.subarray(position + BLOCK_HEADER_BYTES, end)));
  }
}

/** Bytes that pass their checksum and still make no sense are corruption like any other. */
export function decodeStored<Value>(where: string, decode: () => Value): Value {
  try {
    return decode();
  } catch (cause) {
    if (cause instanceof DataFolderError) throw cause;
    throw new CorruptionError(`${where} is malformed`, { cause });
  }
}
