// The fields that requests and replies share.
import { MAX_TIMESTAMP, MIN_TIMESTAMP } from '../batch.ts';
import { MAX_PARTITIONS, MAX_RECORD_HEADERS } from '../limits.ts';
import type { Header, NewRecord } from '../records.ts';
import type { NoFields, Offsets } from '../requests.ts';
import { list, map } from './collections.ts';
import { converted, type Fields, type Message, message, nullable, optional } from './composites.ts';
import { type Field, FieldError } from './field.ts';
import { content, integer, text } from './scalars.ts';

export const INT32_MAX = 2 ** 31 - 1;

export const nothing: Message<NoFields> = message({});
export const whole: Field<number> = integer();
/** Whether the topic has it is the broker's to say. */
export const partition: Field<number> = integer(0, INT32_MAX);
export const timestamp: Field<number> = integer(MIN_TIMESTAMP, MAX_TIMESTAMP);
export const headerName: Field<string> = text(0, Number.MAX_SAFE_INTEGER);

function checkPartitionKey(key: unknown): string {
  if (typeof key === 'string' && /^(0|[1-9]\d{0,8})$/.test(key)) return key;
  throw new FieldError('is not a partition number');
}

const partitionKey = converted(partition, {
  decode: String,
  encode: (key: string) => Number(checkPartitionKey(key)),
  fromJson: checkPartitionKey,
});

export const offsets: Field<Offsets> = map(partitionKey, whole, MAX_PARTITIONS);

export const recordFields: Fields<NewRecord> = {
  key: nullable(content),
  value: nullable(content),
  headers: list(message<Header>({ name: headerName, value: nullable(content) }), 0, MAX_RECORD_HEADERS),
  timestamp: optional(timestamp),
};

export const newRecord: Message<NewRecord> = message(recordFields);
