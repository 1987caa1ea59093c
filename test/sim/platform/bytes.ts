import { gunzipSync, gzipSync } from 'node:zlib';
import { crc32c } from '@node-rs/crc32';
import type { ByteTools } from '../../../src/platform/bytes.ts';

/** Node's byte tools, except that fresh memory holds the same junk in every run. */
export const simulatedBytes: ByteTools = {
  crc32c: (bytes, previous) => crc32c(bytes, previous),
  decompress: (_compression, bytes, maxOutputLength) => gunzipSync(bytes, { maxOutputLength }),
  gzip: (bytes) => gzipSync(bytes),
  allocate: (sizeBytes) => Buffer.allocUnsafe(sizeBytes).fill(0xa5),
};
