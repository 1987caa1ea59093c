import test from 'ava';
import fc from 'fast-check';
import { KeyTable } from '../../src/log/key-table.ts';
import type { ReplicaLog } from '../../src/log/types.ts';
import type { Entry } from '../../src/raft/types.ts';
import {
  atEveryStep,
  checksums,
  entriesOf,
  entryAfter,
  fold,
  NO_CHECKPOINTS,
  put,
  type Row,
  receive,
  rowsIn,
  rowsOf,
  withNode,
  write,
} from './fixture.ts';

const SETTINGS = { segmentBytes: 1024, segmentMs: 1000 };

function compact(log: ReplicaLog, nowMs: number): Promise<void> {
  log.configure(SETTINGS);
  return log.compact({ nowMs, deleteRetentionMs: 5000 });
}

/** Batches of seven records that go round `keyCount` keys. Every third batch is compressed. */
async function churn(log: ReplicaLog, keyCount: number, batchCount: number): Promise<Row[]> {
  const written: Entry[] = [];
  for (let batch = 0; batch < batchCount; batch++) {
    const numbers = Array.from({ length: 7 }, (_, at) => batch * 7 + at);
    const records = numbers.map((number) => ({ key: `key ${number % keyCount}`, value: `value ${number}` }));
    written.push(await put(log, records, { gzip: batch % 3 === 0 }));
  }
  return rowsIn(written);
}

test('with more keys than fit in memory, exactly the last record of each stays, at its offset', (t) =>
  withNode({}, async (node) => {
    const history = await churn(node.log(), 100, 45);
    await compact(node.log(), 10_000);
    t.true((node.machine.counts.compactions ?? 0) > 5);
    await node.restart();
    t.deepEqual(await rowsOf(node.log()), history.slice(-100));
    t.deepEqual(rowsIn(await node.log().readRecords(17, 315, 1))[0], history.at(-100));
  }));

test('a write that fails during compaction stops the node, and loses nothing', (t) =>
  withNode({}, async (node) => {
    const history = await churn(node.log(), 5, 9);
    await node.world.sleep(100);
    const halted = new Promise<Error>((resolve) => node.machine.halted.on(resolve));
    node.machine.disk.failNext('write', 'EIO', /segments/);
    void compact(node.log(), 10_000);
    t.regex((await halted).message, /cannot write to .*EIO/);
    await node.start();
    t.deepEqual(await rowsOf(node.log()), history);
  }));

test('records without a key stay, and an empty key or value is not a missing one', (t) =>
  withNode({}, async (node) => {
    const log = node.log();
    await put(log, [{ value: 'old' }, { value: null }, { key: '', value: 'a' }, { key: '', value: '' }]);
    for (const nowMs of [10_000, 20_000]) await compact(log, nowMs);
    t.deepEqual(await rowsOf(log), [
      { offset: 0, key: null, value: 'old' },
      { offset: 1, key: null, value: null },
      { offset: 3, key: '', value: '' },
    ]);
  }));

test('a tombstone stays for its retention after the values before it went, across a restart', (t) =>
  withNode({}, async (node) => {
    await put(node.log(), [
      { key: 'gone', value: 'v' },
      { key: 'kept', value: 'v' },
    ]);
    await put(node.log(), [{ key: 'gone', value: null }]);
    const offsetsAt = async (nowMs: number): Promise<number[]> => {
      await node.world.sleep(100);
      await compact(node.log(), nowMs);
      return (await rowsOf(node.log())).map(({ offset }) => offset);
    };
    t.deepEqual(await offsetsAt(900), [0, 1, 2]);
    t.deepEqual(await offsetsAt(100_000), [1, 2]);
    await node.restart();
    t.deepEqual(await offsetsAt(104_900), [1, 2]);
    t.deepEqual(await offsetsAt(105_100), [1]);
  }));

test('with nothing to gain, compaction touches no file', (t) =>
  withNode({ ...NO_CHECKPOINTS, scrubBytesPerSecond: 0 }, async (node) => {
    await churn(node.log(), 5, 10);
    await compact(node.log(), 10_000);
    await node.world.sleep(5000);
    node.disk.called.on((call) => t.is(call, 'freeBytes'));
    await compact(node.log(), 1_000_000);
    t.is(node.machine.counts.compactions, 1);
  }));

test('entries that the state machine has not applied are left as they are', (t) =>
  withNode({}, async (node) => {
    const log = node.log();
    log.captureWith(() => undefined);
    const history = await churn(log, 3, 10);
    await compact(log, 10_000);
    t.deepEqual(await rowsOf(log), history);
  }));

test('power lost at any step of compaction changes no key, and brings no deleted one back', async (t) => {
  const steps = await atEveryStep(
    { sliceBytes: 2048 },
    async (node) => {
      await churn(node.log(), 12, 7);
      await put(node.log(), [
        { key: 'key 0', value: null },
        { key: 'key 11', value: null },
      ]);
      return fold(await rowsOf(node.log()));
    },
    async (node) => {
      await compact(node.log(), 10_000);
      await node.world.sleep(60);
      await compact(node.log(), 20_000);
      await node.store.close();
    },
    async (node, expected) => {
      t.deepEqual(fold(await rowsOf(node.log())), expected);
      t.deepEqual(node.log().damage, []);
    },
  );
  t.true(steps > 30);
});

test('a replica that was away while a tombstone came and went is wholly old or wholly new after any crash', (t) =>
  atEveryStep(
    {},
    async (node) => {
      const [leader, away] = [node.log('leader'), node.log('away')];
      const shared = await put(leader, [{ key: 'doomed', value: 'v' }]);
      const stray = entryAfter(leader.last, [{ key: 'stray', value: 'never committed'.repeat(50) }]);
      await write(away, [shared, stray]);
      await put(
        leader,
        [
          { key: 'doomed', value: null },
          { key: 'other', value: 'v' },
        ],
        { term: 2 },
      );
      await compact(leader, 10_000);
      await node.world.sleep(60);
      await compact(leader, 20_000);
      const tail = await put(leader, [{ key: 'late', value: 'v' }], { timeMs: 20_000 });
      return { old: [shared, stray], tail, installed: false };
    },
    async (node, context) => {
      const install = await receive(node.log('leader'), node.log('away'));
      const queued = entryAfter(node.log('away').last, 'noop');
      node.log('away').write({ entries: [queued] }, () => {});
      await install(false);
      context.installed = true;
      await node.store.close();
    },
    async (node, { old, tail, installed }) => {
      const away = node.log('away');
      if (!installed && away.base.index === 0)
        return void t.deepEqual(checksums(await entriesOf(away)), checksums(old));
      t.deepEqual(await rowsOf(away), await rowsOf(node.log('leader')));
      t.deepEqual([...fold(await rowsOf(away)).keys()], ['late', 'other']);
      t.deepEqual(checksums(await entriesOf(away)), [tail.checksum]);
    },
  ).then(() => {}));

test('a transfer with a hole is refused, and an aborted one leaves no file', (t) =>
  withNode({}, async (node) => {
    await churn(node.log('leader'), 5, 9);
    const entries = await entriesOf(node.log('leader'));
    const { snapshot, base } = await node.log('leader').openTransfer();
    const writer = node.log('away').beginInstall(snapshot, base);
    await writer.append(entries.slice(0, 6));
    await t.throwsAsync(writer.append(entries.slice(7)), { name: 'TransferError' });
    await t.throwsAsync(writer.seal(), { name: 'TransferError' });
    writer.abort();
    await node.world.sleep(100);
    t.deepEqual(node.files(/away/), []);
  }));

test('the key table agrees with a map for every key that it takes, and takes any first key', (t) => {
  const keys = fc.array(fc.uint8Array({ max: 2, maxLength: 9 }), { maxLength: 300, size: 'max' });
  fc.assert(
    fc.property(keys, fc.constantFrom(1, 700, 4000), fc.integer(), (written, limitBytes, seed) => {
      const table = new KeyTable(limitBytes, seed);
      const expected = new Map<string, number>();
      written.forEach((key, at) => {
        if (table.set(key, 2 ** 40 + at)) expected.set(key.join(), 2 ** 40 + at);
        else t.true(at > 0 && !expected.has(key.join()));
      });
      t.true(expected.size * 20 <= Math.max(limitBytes, 80));
      t.true(written.every((key) => table.get(key) === expected.get(key.join())));
    }),
    { numRuns: 40 },
  );
});
