// One LZ4 frame, which is what a Kafka batch holds.
import { Input } from './input.ts';
import { Output } from './output.ts';
import { xxHash32 } from './xxhash.ts';

const MAGIC = 0x184d2204;
const VERSION_1 = 0x40;
const INDEPENDENT_BLOCKS = 0x20;
const BLOCK_CHECKSUMS = 0x10;
const CONTENT_SIZE = 0x08;
const CONTENT_CHECKSUM = 0x04;
const STORED_BLOCK = 2 ** 31;

export function decompressLz4(bytes: Uint8Array, maxBytes: number): Uint8Array {
  const input = new Input(bytes);
  const output = new Output(bytes.length, maxBytes);
  if (input.littleEndian(4) !== MAGIC) throw new Error('not an LZ4 frame');
  const flags = input.byte();
  const sizeCode = input.byte();
  if ((flags & 0xc3) !== VERSION_1 || (sizeCode & 0xcf) !== 0x40) throw new Error('unknown frame options');
  const maxBlockBytes = 4 ** (4 + (sizeCode >> 4));
  const contentBytes = flags & CONTENT_SIZE ? input.littleEndian(8) : undefined;
  const headerHash = xxHash32(bytes.subarray(4, input.at));
  if (input.byte() !== ((headerHash >> 8) & 0xff)) throw new Error('wrong header checksum');
  output.expect(contentBytes ?? 0);

  for (let word = input.littleEndian(4); word !== 0; word = input.littleEndian(4)) {
    const block = input.take(word % STORED_BLOCK);
    const start = output.length;
    if (word >= STORED_BLOCK) output.append(block, 0, block.length);
    else decodeBlock(new Input(block), output, flags & INDEPENDENT_BLOCKS ? start : 0);
    if (Math.max(block.length, output.length - start) > maxBlockBytes)
      throw new Error('a block is too large');
    if (flags & BLOCK_CHECKSUMS) verify(block, input);
  }

  const content = output.since(0);
  if (flags & CONTENT_CHECKSUM) verify(content, input);
  if (!input.done) throw new Error('bytes follow the frame');
  if ((contentBytes ?? content.length) !== content.length) throw new Error('not of its stated size');
  return content;
}

function verify(bytes: Uint8Array, input: Input): void {
  if (input.littleEndian(4) !== xxHash32(bytes)) throw new Error('wrong checksum');
}

function decodeBlock(input: Input, output: Output, floor: number): void {
  for (;;) {
    const token = input.byte();
    const literals = readLength(input, token >> 4);
    output.append(input.bytes, input.skip(literals), literals);
    if (input.done) return;
    const distance = input.littleEndian(2);
    output.repeat(distance, 4 + readLength(input, token & 15), floor);
  }
}

function readLength(input: Input, nibble: number): number {
  let length = nibble;
  for (let more = nibble === 15; more; ) {
    const byte = input.byte();
    length += byte;
    more = byte === 255;
  }
  return length;
}
