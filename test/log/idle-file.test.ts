import test from 'ava';
import { loadFolder } from '../../src/log/load.ts';
import type { StoreTuning } from '../../src/log/tuning.ts';
import {
  atEveryStep,
  checksums,
  DATA,
  entriesOf,
  fill,
  NO_CHECKPOINTS,
  type Node,
  withNode,
} from './fixture.ts';

const CHECKPOINT_MS = 3000;
const TUNING: Partial<StoreTuning> = {
  ...NO_CHECKPOINTS,
  checkpointMs: CHECKPOINT_MS,
  minIdleFileBytes: 1000,
  maxIdleFileMs: 100 * CHECKPOINT_MS,
};

const quietGroups = (count: number): string[] => Array.from({ length: count }, (_, at) => `quiet-${at}`);
const idleFiles = (node: Node): string[] => node.files(/^\/data\/journal\/.*idle/);

/** Changes those logs and the busy one, and resolves to the bytes that the next checkpoint writes. */
async function checkpoint(node: Node, changed: readonly string[] = []): Promise<number> {
  const { counts } = node.machine;
  const { checkpoints, checkpointBytes = 0 } = counts;
  await Promise.all(['busy', ...changed].map((group) => fill(node.log(group), 1, 1)));
  while (counts.checkpoints === checkpoints) await node.world.sleep(50);
  await node.world.sleep(50);
  return counts.checkpointBytes - checkpointBytes;
}

async function withIdleFile(node: Node, count = 20): Promise<void> {
  await node.store.raiseVersion(2);
  await checkpoint(node, quietGroups(count));
  await checkpoint(node);
}

async function contentsOf(node: Node): Promise<Record<string, number[]>> {
  const contents = {};
  for (const log of node.store.logs()) contents[log.descriptor.groupId] = checksums(await entriesOf(log));
  return contents;
}

test('a checkpoint is no larger beside 300 idle replicas than beside 30', async (t) => {
  const sizes: number[] = [];
  for (const count of [30, 300]) {
    await withNode(TUNING, async (node) => {
      await withIdleFile(node, count);
      sizes.push(await checkpoint(node));
    });
  }
  const [few, many] = sizes;
  t.true(few < 500 && many < few + 10, `${sizes}`);
});

test('a folder of version 1 keeps all its state in the checkpoint, where release 0.1.0 looks', (t) =>
  withNode(TUNING, async (node) => {
    await checkpoint(node, quietGroups(30));
    await checkpoint(node);
    t.true((await checkpoint(node)) > 3000);
    t.deepEqual(idleFiles(node), []);
  }));

test('replicas that change or go after the idle file was written come back as they were last', (t) =>
  withNode(TUNING, async (node) => {
    await withIdleFile(node);
    node.store.destroy(node.log('quiet-0'));
    node.store.destroy(node.log('quiet-1'));
    await checkpoint(node, ['quiet-1', 'quiet-2']);
    await checkpoint(node);
    t.deepEqual(idleFiles(node), ['/data/journal/1.idle']);
    const before = await contentsOf(node);
    node.machine.losePower('none');
    await node.start();
    t.deepEqual(await contentsOf(node), before);
    t.is([...node.store.logs()].length, 20);
  }));

const RENEWALS: Record<string, (node: Node) => Promise<unknown>> = {
  'half of it is outdated': (node) => checkpoint(node, quietGroups(11)),
  'it is old': async (node) => {
    await node.world.sleep(TUNING.maxIdleFileMs);
    await checkpoint(node);
  },
};

for (const [reason, cause] of Object.entries(RENEWALS)) {
  test(`a new idle file takes the place of the old one when ${reason}`, (t) =>
    withNode(TUNING, async (node) => {
      await withIdleFile(node);
      await cause(node);
      t.deepEqual(idleFiles(node), ['/data/journal/2.idle']);
    }));
}

test('replicas that have gone quiet again join an idle file once repeating them has cost about as much', (t) =>
  withNode(TUNING, async (node) => {
    await withIdleFile(node, 100);
    const fileBytes = node.disk.readFile('/data/journal/1.idle').length;
    await checkpoint(node, quietGroups(20));
    const sizes: number[] = [];
    while (idleFiles(node)[0].endsWith('1.idle')) sizes.push(await checkpoint(node));
    const repeatedBytes = sizes.slice(0, -1).reduce((sum, sizeBytes) => sum + sizeBytes, 0);
    t.true(repeatedBytes > fileBytes / 2 && repeatedBytes < 2 * fileBytes, `${sizes} beside ${fileBytes}`);
    t.true((await checkpoint(node)) < 500);
  }));

test('a power loss at any step of a change of idle file loses nothing, and leaves one such file', async (t) => {
  const steps = await atEveryStep(
    TUNING,
    async (node) => {
      await withIdleFile(node);
      await Promise.all(quietGroups(11).map((group) => fill(node.log(group), 1, 1)));
      return contentsOf(node);
    },
    (node) => node.world.sleep(CHECKPOINT_MS + 2000),
    async (node, before) => {
      t.deepEqual(await contentsOf(node), before);
      t.is(idleFiles(node).length, 1);
    },
  );
  t.true(steps > 20);
});

const LOSSES: Record<string, (node: Node, path: string) => unknown> = {
  'has a flipped bit': ({ disk }, path) => disk.flipByte(path, 700),
  'is cut short': ({ disk }, path) => disk.cutFile(path, disk.readFile(path).length - 1),
  'is missing': ({ disk }, path) => disk.removeFile(path),
  "is another checkpoint's": async (node, path) => {
    const older = node.disk.readFile(path);
    await node.start();
    await checkpoint(node, quietGroups(20));
    await checkpoint(node);
    node.machine.crash();
    node.disk.writeFile(path, older);
  },
};

for (const [loss, cause] of Object.entries(LOSSES)) {
  test(`when the idle file ${loss}, the node sets its files aside and names it`, (t) =>
    withNode(TUNING, async (node) => {
      const { diskId } = node.store;
      await withIdleFile(node);
      node.machine.crash();
      await cause(node, '/data/journal/1.idle');
      const before = idleFiles(node).length;
      await node.start();
      t.not(node.store.diskId, diskId);
      t.regex(node.store.lostState?.reason, /^\/data\/journal\/1\.idle is /);
      t.is(node.files(/set-aside.*idle$/).length, before);
    }));
}

for (const path of ['/data/journal/1.idle', '/data/checkpoint']) {
  test(`damage to the last replica in ${path} hides no other from a tool`, (t) =>
    withNode(TUNING, async (node) => {
      await withIdleFile(node);
      node.machine.crash();
      node.disk.flipByte(path, node.disk.readFile(path).length - 1);
      const { kind, contents } = await loadFolder(node.machine.boot().platform, DATA);
      t.deepEqual([kind, contents.logs.size], ['lost', 20]);
    }));
}

test('a clean stop leaves all state in the checkpoint', (t) =>
  withNode(TUNING, async (node) => {
    await withIdleFile(node);
    const before = await contentsOf(node);
    await node.store.close();
    t.deepEqual(idleFiles(node), []);
    await node.start();
    t.deepEqual(await contentsOf(node), before);
  }));

test('an idle file that cannot be read stops the start, and is no damage', (t) =>
  withNode(TUNING, async (node) => {
    await withIdleFile(node);
    const before = await contentsOf(node);
    node.machine.crash();
    node.disk.failNext('read', 'EIO', /idle$/);
    await t.throwsAsync(node.start(), { message: /1\.idle.*EIO/ });
    node.machine.crash();
    await node.start();
    t.deepEqual(await contentsOf(node), before);
  }));
