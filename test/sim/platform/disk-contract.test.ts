/** The simulator's evidence is only as good as its disk, so the real one takes the same tests. */
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test, { type ExecutionContext } from 'ava';
import type { Disk, DiskFile } from '../../../src/platform/disk.ts';
import { nodeDisk } from '../../../src/platform/node/disk.ts';
import { World } from './index.ts';

type Clause = (t: ExecutionContext, disk: Disk, root: string) => Promise<void>;

function bothDisks(title: string, clause: Clause): void {
  test(`simulated disk: ${title}`, (t) => {
    const world = new World();
    const { disk } = world.machine('a').boot().platform;
    return world.run(async () => {
      await disk.makeDirectory('/root');
      await clause(t, disk, '/root');
    });
  });
  test(`real disk: ${title}`, async (t) => {
    const root = await mkdtemp(join(tmpdir(), 'flotilla-disk-'));
    t.teardown(() => rm(root, { recursive: true }));
    await clause(t, nodeDisk, root);
  });
}

async function textOf(file: DiskFile): Promise<string> {
  const target = Buffer.alloc(64, '?');
  return target.toString('utf8', 0, await file.read(target, 0));
}

async function using<Result>(
  opening: Promise<DiskFile>,
  use: (file: DiskFile) => Promise<Result>,
): Promise<Result> {
  const file = await opening;
  return use(file).finally(() => file.close());
}

function put(disk: Disk, path: string, text: string): Promise<number> {
  return using(disk.open(path, 'create'), (file) => file.write([Buffer.from(text)], 0));
}

bothDisks('writes gather their chunks, overwrite in place and leave zeros in holes', (t, disk, root) =>
  using(disk.open(`${root}/f`, 'create'), async (file) => {
    t.is(await file.write([Buffer.from('ab'), new Uint8Array(0), Buffer.from('cd')], 0), 4);
    await file.write([Buffer.from('X')], 1);
    await file.write([Buffer.from('z')], 6);
    await file.sync();
    t.is(await textOf(file), 'aXcd\0\0z');
    t.is(await file.size(), 7);
    t.is(await file.read(new Uint8Array(4), 5), 2);
    t.is(await file.read(new Uint8Array(4), 100), 0);
  }),
);

bothDisks('bytes that a truncation removed do not come back when the file grows', async (t, disk, root) => {
  await put(disk, `${root}/f`, 'abcd');
  await using(disk.open(`${root}/f`, 'write'), async (file) => {
    await file.truncate(1);
    await file.truncate(3);
    t.is(await textOf(file), 'a\0\0');
  });
});

bothDisks('only "create" makes or empties a file, and "read" cannot write', async (t, disk, root) => {
  await t.throwsAsync(disk.open(`${root}/f`, 'read'), { code: 'ENOENT' });
  await t.throwsAsync(disk.open(`${root}/f`, 'write'), { code: 'ENOENT' });
  await t.throwsAsync(disk.open(`${root}/none/f`, 'create'), { code: 'ENOENT' });
  await t.throwsAsync(disk.open(root, 'write'), { code: 'EISDIR' });
  await put(disk, `${root}/f`, 'abc');
  await using(disk.open(`${root}/f`, 'read'), (file) =>
    t.throwsAsync(file.write([Buffer.from('x')], 0), { code: 'EBADF' }),
  );
  t.is(await using(disk.open(`${root}/f`, 'write'), textOf), 'abc');
  t.is(await using(disk.open(`${root}/f`, 'create'), textOf), '');
});

bothDisks('an open file outlives its name', async (t, disk, root) => {
  await put(disk, `${root}/old`, 'old');
  await put(disk, `${root}/new`, 'new');
  await using(disk.open(`${root}/old`, 'read'), async (file) => {
    await disk.rename(`${root}/new`, `${root}/old`);
    t.is(await using(disk.open(`${root}/old`, 'read'), textOf), 'new');
    await disk.unlink(`${root}/old`);
    t.is(await textOf(file), 'old');
  });
  t.deepEqual(await disk.list(root), []);
  await t.throwsAsync(disk.unlink(`${root}/old`), { code: 'ENOENT' });
  await t.throwsAsync(disk.rename(`${root}/old`, `${root}/new`), { code: 'ENOENT' });
});

bothDisks('directories nest, list in order, move whole and go only when empty', async (t, disk, root) => {
  for (const path of ['b/c', 'b/c', 'a']) await disk.makeDirectory(`${root}/${path}`);
  await put(disk, `${root}/B`, 'file');
  await disk.syncDirectory(root);
  t.deepEqual(await disk.list(root), ['B', 'a', 'b']);
  await t.throwsAsync(disk.removeDirectory(`${root}/b`), { code: 'ENOTEMPTY' });
  await t.throwsAsync(disk.list(`${root}/B`), { code: 'ENOTDIR' });
  await t.throwsAsync(disk.makeDirectory(`${root}/B`), { code: 'EEXIST' });
  await disk.rename(`${root}/b`, `${root}/a/moved`);
  await disk.removeDirectory(`${root}/a/moved/c`);
  await t.throwsAsync(disk.list(`${root}/b`), { code: 'ENOENT' });
  await t.throwsAsync(disk.syncDirectory(`${root}/b`), { code: 'ENOENT' });
  t.true((await disk.freeBytes(root)) > 0);
});

bothDisks('a directory has one holder at a time', async (t, disk, root) => {
  const lock = await disk.lock(root);
  await t.throwsAsync(disk.lock(root), { code: 'EBUSY' });
  await lock.release();
  await (await disk.lock(root)).release();
});
