import { Gunzip, gzipSync } from 'fflate';
import type { ByteTools } from '../bytes.ts';
import { decompressWith } from '../compression/decompress.ts';
import { Output } from '../compression/output.ts';

// Deflate expands about a thousandfold at most, so one slice passes the cap by 16 MiB at most.
const GUNZIP_SLICE_BYTES = 16 * 1024;

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function crc32c(bytes: Uint8Array, previous = 0): number {
  let crc = ~previous;
  for (let at = 0; at < bytes.length; at++) {
    crc = (crc >>> 8) ^ (CRC_TABLE[(crc ^ (bytes[at] as number)) & 0xff] as number);
  }
  return ~crc >>> 0;
}

function gunzip(bytes: Uint8Array, maxBytes: number): Uint8Array {
  const output = new Output(bytes.length, maxBytes);
  const stream = new Gunzip((chunk) => output.append(chunk, 0, chunk.length));
  for (let at = 0; at < bytes.length; at += GUNZIP_SLICE_BYTES) {
    const end = at + GUNZIP_SLICE_BYTES;
    stream.push(bytes.subarray(at, end), end >= bytes.length);
  }
  return output.since(0);
}

export const browserByteTools: ByteTools = {
  crc32c,
  decompress: decompressWith(gunzip),
  gzip: (bytes) => gzipSync(bytes, { mtime: 0 }),
  allocate: (sizeBytes) => new Uint8Array(sizeBytes),
};
