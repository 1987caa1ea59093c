import test from 'ava';
import type { Disk, DiskFile } from '../../../src/platform/disk.ts';
import { type Machine, World } from './index.ts';

const bytes = (text: string): Buffer => Buffer.from(text);

/** Runs `story` on a machine that has one durable file, `/file`, holding "old". */
function withFile(seed: number, story: (machine: Machine, file: DiskFile, disk: Disk) => Promise<void>) {
  const world = new World(seed);
  const machine = world.machine('a');
  machine.disk.writeFile('/file', bytes('old'));
  const { disk } = machine.boot().platform;
  return world.run(async () => story(machine, await disk.open('/file', 'write'), disk));
}

test('a kill keeps unsynced writes, and a later power loss takes them', (t) =>
  withFile(1, async (machine, file) => {
    await file.write([bytes('new')], 0);
    machine.crash();
    t.is(machine.disk.readFile('/file').toString(), 'new');
    t.false(machine.disk.holdsDurably(bytes('new')));
    machine.losePower('none');
    t.is(machine.disk.readFile('/file').toString(), 'old');
  }));

test('a sync covers only the writes that completed before it was called', (t) =>
  withFile(1, async (machine, file) => {
    await file.write([bytes('one')], 0);
    await Promise.all([file.sync(), file.write([bytes('two')], 3)]);
    machine.losePower('none');
    t.is(machine.disk.readFile('/file').toString(), 'one');
  }));

test('a synced file is lost with its name unless its directory was synced', (t) =>
  withFile(1, async (machine, _file, disk) => {
    await disk.open('/named', 'create');
    await disk.syncDirectory('/');
    const unnamed = await disk.open('/unnamed', 'create');
    await unnamed.write([bytes('data')], 0);
    await unnamed.sync();
    await disk.rename('/file', '/moved');
    t.false(machine.disk.holdsDurably(bytes('data')));
    machine.losePower('none');
    t.deepEqual(machine.disk.files(), ['/file', '/named']);
  }));

test('a power loss can keep a later sector and lose an earlier one', async (t) => {
  const outcomes = new Set<string>();
  for (let seed = 1; seed <= 40; seed++) {
    await withFile(seed, async (machine, file) => {
      await file.write([Buffer.alloc(1024, 'x')], 512);
      machine.losePower();
      const left = machine.disk.readFile('/file');
      outcomes.add(
        [512, 1024].map((at) => left.subarray(at, at + 512).equals(Buffer.alloc(512, 'x'))).join(),
      );
    });
  }
  t.is(outcomes.size, 4);
});

test('after a failed sync a retry succeeds and saves nothing', (t) =>
  withFile(1, async (machine, file) => {
    await file.write([bytes('new')], 0);
    machine.disk.failNext('sync');
    await t.throwsAsync(file.sync(), { code: 'EIO' });
    await file.sync();
    t.is(machine.disk.readFile('/file').toString(), 'new');
    machine.disk.evictCache();
    t.is(machine.disk.readFile('/file').toString(), 'old');
  }));

test('a full disk cuts a write short and then refuses, but still overwrites', (t) =>
  withFile(1, async (machine, file) => {
    machine.disk.capacityBytes = 5;
    t.is(await file.write([bytes('more')], 3), 2);
    await t.throwsAsync(file.write([bytes('re')], 5), { code: 'ENOSPC' });
    t.is(await file.write([bytes('new')], 0), 3);
  }));

test('a stalled call completes only when the disk resumes', (t) =>
  withFile(1, async (machine, file) => {
    const { world } = machine;
    machine.disk.stall();
    world.scheduler.after(5000, () => machine.disk.resume());
    await file.sync();
    t.true(world.nowMs > 5000);
  }));

test('a direct write is durable alone, and no older write lands on top of it', (t) =>
  withFile(1, async (machine, file) => {
    machine.disk.directWrites = true;
    await file.write([bytes('abc')], 0);
    t.true(await file.tryWriteSynced(bytes('X'), 1));
    t.true(machine.disk.holdsDurably(bytes('oXd')));
    await file.sync();
    machine.losePower('none');
    t.is(machine.disk.readFile('/file').toString(), 'aXc');
  }));
