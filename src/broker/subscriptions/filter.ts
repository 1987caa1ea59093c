import type { ByteTools } from '../../platform/bytes.ts';
import { filterBatch, type RecordWalker } from '../../wire/batch-reader.ts';
import type { Page } from '../../wire/records.ts';
import type { Filter } from '../../wire/requests.ts';
import { matchesPins, sameBytes, startsWith } from '../key-match.ts';
import type { KeyPin } from '../operation.ts';

export type RecordTest = (record: RecordWalker) => boolean;

/** What the reader asked for, within what its token allows. Undefined lets everything through. */
export function recordTest(
  filter: Filter | undefined,
  pins: readonly KeyPin[] | undefined,
): RecordTest | undefined {
  const { key, keyPrefix, headers = [] } = filter ?? {};
  const tests: RecordTest[] = [];
  if (pins !== undefined) tests.push((record) => matchesPins(pins, record.key()));
  if (key !== undefined) tests.push((record) => sameBytes(record.key(), key));
  if (keyPrefix !== undefined) tests.push((record) => startsWith(record.key(), keyPrefix));
  if (headers.length > 0) {
    tests.push((record) => {
      const present = record.headers();
      return headers.every(({ name, value }) =>
        present.some((header) => header.name === name && sameBytes(header.value, value)),
      );
    });
  }
  return tests.length === 0 ? undefined : (record) => tests.every((test) => test(record));
}

export function filterPage(page: Page, test: RecordTest | undefined, tools: ByteTools): Page {
  if (test === undefined) return page;
  const keep: RecordTest = (record) => record.offset >= page.offset && test(record);
  return { ...page, batches: page.batches.flatMap((batch) => filterBatch(batch, keep, tools) ?? []) };
}
