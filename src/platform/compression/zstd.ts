// fzstd decodes the blocks. It would allocate whatever window a frame asks for, and it moves the
// whole window after every block, so each frame is measured first and given the window it needs.
import { Decompress } from 'fzstd';
import { Input } from './input.ts';
import { Output } from './output.ts';

const MAGIC = 0xfd2fb528;
const MAX_BLOCK_BYTES = 128 * 1024;
const MAX_WINDOW_TRAFFIC_BYTES = 2 ** 31;

export function decompressZstd(bytes: Uint8Array, maxBytes: number): Uint8Array {
  const input = new Input(bytes);
  const output = new Output(bytes.length, maxBytes);
  let trafficBytes = 0;
  do {
    const start = output.length;
    const { windowBytes, contentBytes, checksumBytes } = readHeader(input);
    output.expect(contentBytes ?? 0);
    const { blocks, count } = readBlocks(input);
    input.skip(checksumBytes);

    const neededBytes = Math.min(windowBytes, count * MAX_BLOCK_BYTES, maxBytes);
    const windowLog = Math.max(17, Math.ceil(Math.log2(neededBytes)));
    trafficBytes += count * 2 ** windowLog;
    if (trafficBytes > MAX_WINDOW_TRAFFIC_BYTES) throw new RangeError('the data has too many blocks');
    const frame = new Uint8Array(6 + blocks.length);
    frame.set([...bytes.subarray(0, 4), 0, (windowLog - 10) << 3]);
    frame.set(blocks, 6);
    new Decompress((block) => output.append(block, 0, block.length)).push(frame, true);
    if (contentBytes !== undefined && output.length - start !== contentBytes) {
      throw new Error('not of its stated size');
    }
  } while (!input.done);
  return output.since(0);
}

function readHeader(input: Input): { windowBytes: number; contentBytes?: number; checksumBytes: number } {
  if (input.littleEndian(4) !== MAGIC) throw new Error('not a Zstandard frame');
  const flags = input.byte();
  if (flags & 0x0b) throw new Error('unknown frame options');
  const window = flags & 0x20 ? undefined : input.byte();
  const width = flags >> 6 === 0 ? Number(window === undefined) : 1 << (flags >> 6);
  const contentBytes = width === 0 ? undefined : input.littleEndian(width) + (width === 2 ? 256 : 0);
  const windowBytes =
    window === undefined ? (contentBytes ?? 0) : 2 ** (7 + (window >> 3)) * (8 + (window & 7));
  return { windowBytes, contentBytes, checksumBytes: flags & 0x04 };
}

function readBlocks(input: Input): { blocks: Uint8Array; count: number } {
  const start = input.at;
  for (let count = 1; ; count++) {
    const header = input.littleEndian(3);
    if (header >> 3 > MAX_BLOCK_BYTES) throw new Error('a block is too large');
    input.skip((header & 6) === 2 ? 1 : header >> 3);
    if (header & 1) return { blocks: input.bytes.subarray(start, input.at), count };
  }
}
