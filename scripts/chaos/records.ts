import { crc32c } from '@node-rs/crc32';
import type { ConsumedRecord } from '../../src/index.ts';

/** The header that names a record. A tombstone has no value to carry a name. */
export const LABEL = 'label';

/** A record's name in the history, which changes if its key or value does. */
export function idOf(label: string, key: string | null, value: Uint8Array | null): string {
  return `${label}/${key}/${value && crc32c(value).toString(36)}`;
}

export function idOfConsumed(record: ConsumedRecord): string {
  return idOf(String(record.headerText(LABEL)), record.keyText(), record.value);
}
