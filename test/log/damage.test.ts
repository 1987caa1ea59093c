import test from 'ava';
import { DamageError } from '../../src/log/errors.ts';
import type { Damage, ReplicaLog } from '../../src/log/types.ts';
import type { Entry } from '../../src/raft/types.ts';
import {
  checksums,
  entriesOf,
  entryAfter,
  fill,
  type Node,
  pointAfter,
  put,
  receive,
  withNode,
  write,
} from './fixture.ts';
import { TINY_TUNING } from './tiny-tuning.ts';

const NO_SCRUB = { scrubBytesPerSecond: 0 };

/** Twenty entries in four segments, none of them in memory. */
async function stopWithEntries(node: Node): Promise<Entry[]> {
  node.log().write({ ballot: { term: 1, votedFor: 1 } }, () => {});
  const written = await fill(node.log(), 20);
  await node.store.close();
  return written;
}

async function mend(log: ReplicaLog, good: readonly Entry[]): Promise<boolean> {
  for (let damage = log.damage[0]; damage; damage = log.damage[0]) {
    if (!(await log.repair(damage, good.slice(damage.fromIndex - 1, damage.fromIndex + 1)))) return false;
  }
  return true;
}

const HARMS: Record<string, (node: Node, path: string) => void> = {
  'a flipped bit in a record': ({ disk }, path) => disk.flipByte(path, 400),
  'a flipped bit in a length': ({ disk }, path) => disk.flipByte(path, 7, 0x40),
  'a file cut short': ({ disk }, path) => disk.cutFile(path, 300),
  'a missing file': ({ disk }, path) => disk.removeFile(path),
  "another segment's bytes": (node, path) =>
    node.disk.writeFile(path, node.disk.readFile(node.file(/segment$/, 2))),
};

for (const [harm, cause] of Object.entries(HARMS)) {
  test(`${harm} is never served, costs no vote or entry, and is mended from a peer's copy`, (t) =>
    withNode(NO_SCRUB, async (node) => {
      const written = await stopWithEntries(node);
      cause(node, node.file(/segment$/, 1));
      await node.start();
      const log = node.log();
      t.like(log, { ballot: { term: 1, votedFor: 1 }, last: { index: 20 } });
      const error = await t.throwsAsync(entriesOf(log), {
        instanceOf: DamageError,
        message: /of g \(offsets \d+ to \d+\)/,
      });
      t.true(error.damage.fromIndex >= 6 && error.damage.toIndex <= 10);
      t.is((await log.readRecords(10, 20, 1))[0]?.index, 11);

      for (let reads = 0; log.damage.length > 0 && reads < 10; reads++) {
        t.true(await mend(log, written));
        await entriesOf(log).catch(() => {});
      }
      node.machine.losePower('none');
      await node.start();
      t.deepEqual(checksums(await entriesOf(node.log())), checksums(written));
    }));
}

test('the scrub finds damage that nobody reads, and reports it once', (t) =>
  withNode({}, async (node) => {
    await stopWithEntries(node);
    node.disk.flipByte(node.file(/segment$/, 0), 300);
    node.disk.flipByte(node.file(/segment$/, 2), 10);
    await node.start();
    const reported: Damage[] = [];
    node.store.damaged.on((_log, damage) => reported.push(damage));
    await node.world.sleep(40_000);
    t.deepEqual(reported, [
      { fromIndex: 2, toIndex: 2, fromOffset: 1, nextOffset: 2 },
      { fromIndex: 11, toIndex: 11, fromOffset: 10, nextOffset: 11 },
    ]);
    t.deepEqual(node.log().damage, reported);
  }));

test('entries of another term mend nothing', (t) =>
  withNode(NO_SCRUB, async (node) => {
    await stopWithEntries(node);
    node.disk.removeFile(node.file(/segment$/, 0));
    await node.start();
    const other = entryAfter(node.log().base, [{ value: '0 '.padEnd(100, '.') }], { term: 2 });
    t.false(await mend(node.log(), [other]));
    t.like(node.log().damage, [{ fromIndex: 1, toIndex: 5 }]);
  }));

test('damage to compacted entries is left for an install, which keeps the entries after its snapshot', (t) =>
  withNode(NO_SCRUB, async (node) => {
    const written: Entry[] = [];
    for (let count = 0; count < 20; count++)
      written.push(await put(node.log(), [{ key: `${count % 9}`, value: 'v' }]));
    await write(node.log('leader'), written.slice(0, 19));
    node.log().captureWith(() => undefined);
    await node.log('leader').compact({ nowMs: 10_000, deleteRetentionMs: 0 });
    await (await receive(node.log('leader'), node.log()))(true);
    t.like(node.log().last, pointAfter(written[19] as Entry));
    await node.store.close();

    node.disk.flipByte(node.file(/\/g\..*segment$/, 1), 60);
    await node.start();
    await t.throwsAsync(async () => node.log().readRecords(0, 20, 10_000), { instanceOf: DamageError });
    t.false(await mend(node.log(), written));
    await write(node.log('leader'), written.slice(19));
    await (await receive(node.log('leader'), node.log()))(true);
    t.deepEqual(node.log().damage, []);
    t.not((await node.log().readRecords(0, 20, 10_000)).length, 0);
  }));

for (const harm of ['a missing file', 'a flipped bit in a length']) {
  test(`an index with ${harm} is made anew`, (t) =>
    withNode(NO_SCRUB, async (node) => {
      const written = await stopWithEntries(node);
      // The checkpoint that wrote the index files still carries their marks, and the next one does not.
      await node.start();
      await node.world.sleep(2 * TINY_TUNING.checkpointMs);
      await node.store.close();
      const path = node.file(/index$/);
      const sound = node.disk.readFile(path);
      HARMS[harm]?.(node, path);
      await node.start();
      t.deepEqual(checksums(await node.log().readEntries(4, 4, 1)), checksums(written.slice(3, 4)));
      t.deepEqual(node.disk.readFile(path), sound);
      t.deepEqual(node.log().damage, []);
    }));
}
