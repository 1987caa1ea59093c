import test from 'ava';
import fc from 'fast-check';
import { Backlog } from '../../../src/broker/queues/dispatch/backlog.ts';
import { Counts } from '../../../src/broker/queues/dispatch/counts.ts';
import { DueHeap } from '../../../src/broker/queues/dispatch/due-heap.ts';
import { JobPage, notBeforeOf } from '../../../src/broker/queues/dispatch/job-page.ts';
import { Rescans } from '../../../src/broker/queues/dispatch/rescans.ts';
import { packRows, unpackRows } from '../../../src/broker/queues/state/packed-rows.ts';
import { packNumbers, RowTable } from '../../../src/broker/queues/state/row-table.ts';
import { keyIdOf, NO_JOB } from '../../../src/broker/queues/state/rows.ts';
import { StoredPartition } from '../../../src/broker/queues/state/state.ts';
import { queueTuningFor } from '../../../src/broker/queues/tuning.ts';
import { concatenate } from '../../../src/platform/bytes.ts';
import { nodeByteTools } from '../../../src/platform/node/bytes.ts';
import { packBatch } from '../../../src/wire/batch-builder.ts';
import { RecordWalker } from '../../../src/wire/batch-reader.ts';
import { NOT_BEFORE_HEADER } from '../../../src/wire/job-headers.ts';
import { batchOf, utf8 } from '../../api/kafka/requests.ts';
import { numbered } from '../stories.ts';

const RUNS = { seed: 1, numRuns: 100 };

test('a table of rows agrees with a Map', (t) => {
  const id = fc.integer({ min: -40, max: 40 }).map((small) => (small % 2 === 0 ? small : small * 2 ** 33));
  const steps = fc.array(fc.tuple(fc.array(id, { size: 'medium' }), fc.array(id, { size: 'medium' })));
  const agrees = fc.property(steps, (changes) => {
    const table = new RowTable(2);
    const model = new Map();
    for (const [at, [put, removed]] of changes.entries()) {
      table.putAll(packNumbers(put.flatMap((it) => [it, at])));
      table.removeAll(packNumbers(removed));
      for (const it of put) model.set(it, at);
      for (const it of removed) model.delete(it);
      t.is(table.size, model.size);
      t.deepEqual(
        [...model.keys()].map((it) => table.cell(table.find(it), 1)),
        [...model.values()],
      );
    }
  });
  fc.assert(agrees, RUNS);
});

test('rows that were appended in order are found after any mix of changes that nobody looked between', (t) => {
  const back = fc.array(fc.nat(30), { maxLength: 3 });
  const steps = fc.array(fc.record({ added: fc.nat(8), put: back, removed: back }), { size: 'medium' });
  const agrees = fc.property(steps, (changes) => {
    const table = new RowTable(2);
    const model = new Map();
    let highest = 0;
    for (const [at, change] of changes.entries()) {
      const added = Array.from({ length: change.added }, (_, place) => highest + 2 * (place + 1));
      highest += 2 * added.length;
      const put = [...added, ...change.put.map((distance) => highest - distance)];
      const removed = change.removed.map((distance) => highest - distance);
      table.putAll(packNumbers(put.flatMap((it) => [it, at])));
      table.removeAll(packNumbers(removed));
      for (const it of put) model.set(it, at);
      for (const it of removed) model.delete(it);
    }
    t.is(table.size, model.size);
    for (let id = highest; id >= -30; id--) {
      const row = table.find(id);
      t.is(row < 0 ? undefined : table.cell(row, 1), model.get(id));
    }
  });
  fc.assert(agrees, { ...RUNS, numRuns: 500 });
});

test('packed rows come back exactly', (t) => {
  const near = (base) => fc.integer({ min: -3, max: 3 }).map((step) => base + step);
  const cell = fc.oneof(
    fc.integer(),
    fc.maxSafeInteger(),
    ...[0, 64, 2 ** 27, -(2 ** 27), 2 ** 32, 1e16].map(near),
  );
  const exact = fc.property(fc.array(fc.tuple(cell, cell), { size: 'medium' }), (rows) => {
    const table = new RowTable(2);
    table.putAll(packNumbers(rows.flat()));
    t.deepEqual(concatenate(packRows(table, 2).map((piece) => unpackRows(piece, 2))), table.bytes);
  });
  fc.assert(exact, RUNS);
});

test('delayed jobs come out by their due times, and then in the order of the log', (t) => {
  const sorted = fc.property(fc.array(fc.nat(20), { size: 'medium' }), (times) => {
    const heap = new DueHeap();
    for (const [place, dueMs] of times.entries()) heap.push(dueMs, place, -place);
    const jobs = [];
    for (; heap.size > 0; heap.shift()) jobs.push([heap.place, heap.dueMs]);
    t.deepEqual(
      jobs,
      [...times.entries()].sort((one, other) => one[1] - other[1]),
    );
  });
  fc.assert(sorted, RUNS);
});

test('a job is delayed by its last header of that name, and only if that is a time', (t) => {
  const name = fc.constantFrom(NOT_BEFORE_HEADER, 'flotilla-not-beforE', 'Flotilla-not-before', '');
  const value = fc.option(
    fc.oneof(fc.stringMatching(/^[0-9/:-]{0,4}$/), fc.stringMatching(/^0[0-9]{13,16}$/)),
  );
  const agrees = fc.property(fc.array(fc.record({ name, value }), { maxLength: 3 }), (texts) => {
    const headers = texts.map((it) => ({ ...it, value: it.value === null ? null : utf8(it.value) }));
    const record = new RecordWalker(
      packBatch([{ key: null, value: null, headers }], { nowMs: 0 }, nodeByteTools),
      nodeByteTools,
    );
    record.next();
    const text = texts.findLast((it) => it.name === NOT_BEFORE_HEADER)?.value ?? '';
    t.is(notBeforeOf(record), /^\d{1,16}$/.test(text) ? Number(text) : undefined);
  });
  fc.assert(agrees, { ...RUNS, numRuns: 500 });
});

test('key ids, which are stored, stay as they are and tell keys apart', (t) => {
  const idOf = (text) => keyIdOf(7, utf8(text), 0, text.length);
  t.is(idOf('customer-1'), 796_734_085_939_999);
  t.is(new Set(numbered(100_000).map(idOf)).size, 100_000);
});

test("a key's last job is kept when a new leader's replica has records that the old one's had compacted away", (t) => {
  const context = { tuning: queueTuningFor(), usage: { offsets: 0 } };
  const term = { context, held: {}, onceCommitted: (callback) => callback() };
  const backlog = new Backlog({ term, counts: new Counts(), changed() {}, wake() {} }, 0);
  const stored = new StoredPartition();
  // Of offsets 0 to 3, only the last was counted.
  stored.keys.putAll(packNumbers([1, NO_JOB, 0, 0, 0, 3, 1]));
  stored.cursor = 4;
  Array.from(backlog.load(stored));
  Array.from(backlog.resume());
  const rescans = new Rescans(backlog, { offsetsPerKey: 8, keyIdOf: () => 1, missing() {} });
  const heads = [];
  for (let offset = rescans.plan(); offset !== undefined && backlog.keys.size > 0; offset = rescans.plan()) {
    rescans.walk(new JobPage({ offset, next: offset + 1, batches: [batchOf(numbered(4))] }, nodeByteTools));
    for (const key of backlog.unread.drain()) {
      heads.push(key.head);
      backlog.finish(key);
    }
  }
  t.deepEqual(heads, [0, 1, 2, 3]);
  t.is(backlog.keys.size, 0);
});
