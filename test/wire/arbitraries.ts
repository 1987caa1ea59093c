import fc from 'fast-check';
import { MAX_TIMESTAMP } from '../../src/wire/batch.ts';
import type { NewRecord } from '../../src/wire/records.ts';

export const bytesOf = (text: string): Uint8Array => new TextEncoder().encode(text);

export const anyText: fc.Arbitrary<string> = fc.string({ unit: 'binary', maxLength: 70 });

const content = fc.option(fc.oneof(fc.uint8Array({ maxLength: 200 }), anyText.map(bytesOf)));

export const anyRecord: fc.Arbitrary<Required<NewRecord>> = fc.record(
  {
    key: content,
    value: content,
    headers: fc.array(fc.record({ name: anyText, value: content }, { noNullPrototype: true }), {
      maxLength: 3,
    }),
    timestamp: fc.integer({ min: -1, max: MAX_TIMESTAMP }),
  },
  { noNullPrototype: true },
);

export const anyRecords: fc.Arbitrary<Required<NewRecord>[]> = fc.array(anyRecord, {
  minLength: 1,
  maxLength: 12,
});

/** A function that overwrites a few bytes of a copy, and perhaps cuts it short. */
export const anyDamage: fc.Arbitrary<(bytes: Uint8Array) => Uint8Array> = fc
  .tuple(
    fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 }),
    fc.option(fc.nat(), { freq: 2 }),
  )
  .map(([changes, cut]) => (bytes) => {
    const copy = Uint8Array.from(bytes);
    for (const [at, byte] of changes) copy[at % copy.length] = byte;
    return cut === null ? copy : copy.subarray(0, cut % copy.length);
  });
