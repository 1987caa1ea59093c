import type { ByteTools } from '../bytes.ts';
import { decompressLz4 } from './lz4.ts';
import { decompressSnappy } from './snappy.ts';
import { decompressZstd } from './zstd.ts';

type Decoder = (bytes: Uint8Array, maxBytes: number) => Uint8Array;

/** The three decoders that every platform shares, and its own for gzip. */
export function decompressWith(gzip: Decoder): ByteTools['decompress'] {
  const decoders = { gzip, snappy: decompressSnappy, lz4: decompressLz4, zstd: decompressZstd };
  return (compression, bytes, maxBytes) => decoders[compression](bytes, maxBytes);
}
