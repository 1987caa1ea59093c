import { randomBytes } from 'node:crypto';
import { crc32c } from '@node-rs/crc32';

const POOL_BYTES = 16 * 1024 * 1024;
const MAX_VALUES = 16_384;

/** A count of values and a checksum over them that does not depend on their order. */
export class Tally {
  count = 0;
  checksum = 0;

  add(value: Uint8Array): void {
    this.addChecksum(crc32c(value));
  }

  addChecksum(checksum: number): void {
    this.count++;
    this.checksum = (this.checksum + checksum) >>> 0;
  }
}

/** Random values, made beforehand and used in turn, so that a run measures the cluster and not its generator. */
export class Payloads {
  readonly tally = new Tally();
  private readonly values: Uint8Array[];
  private readonly checksums: Uint32Array;

  constructor(sizeBytes: number) {
    const count = Math.max(1, Math.min(MAX_VALUES, Math.floor(POOL_BYTES / sizeBytes)));
    const pool = randomBytes(count * sizeBytes);
    this.values = Array.from({ length: count }, (_, position) =>
      pool.subarray(position * sizeBytes, (position + 1) * sizeBytes),
    );
    this.checksums = Uint32Array.from(this.values, (value) => crc32c(value));
  }

  /** The next value, which is added to `tally`. */
  next(): Uint8Array {
    const position = this.tally.count % this.values.length;
    this.tally.addChecksum(this.checksums[position] as number);
    return this.values[position] as Uint8Array;
  }
}
