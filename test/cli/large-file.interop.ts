// In this suite because it needs 4 GiB of disk, not because it needs another program.
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { startCluster } from '../../src/tools/cluster/index.ts';
import { BIN, flotilla, Job, scratchFolder } from './shell.ts';

const LINE_BYTES = 512;
const LINES_PER_MIB = 2048;
const FILE_MIB = 2048;

test('a 2 GiB file loads under a 256 MiB heap, in bounded memory', async (t) => {
  const path = join(await scratchFolder(t), 'large.txt');
  const file = await open(path, 'w');
  const mebibyte = Buffer.from(`${'x'.repeat(LINE_BYTES - 1)}\n`.repeat(LINES_PER_MIB));
  for (let written = 0; written < FILE_MIB; written++) await file.write(mebibyte);
  await file.close();
  const cluster = await startCluster({ nodes: 1 });
  t.teardown(() => cluster.close());
  await flotilla(t, cluster.servers, 'topic create large').output();

  // Buffers lie outside the heap, so its limit alone would not show a leak of them.
  const peak = 'data:text/javascript,process.on("exit", () => console.log(process.resourceUsage().maxRSS))';
  const node = [process.execPath, '--max-old-space-size=256', '--import', peak];
  const peakKib = await new Job(t, [
    ...node,
    BIN,
    'produce',
    'large',
    '--file',
    path,
    '-s',
    cluster.servers.join(),
  ]).output();
  t.log(`peak memory: ${Math.round(Number(peakKib) / 1024)} MiB`);
  t.true(Number(peakKib) < 512 * 1024);
  const { partitions } = JSON.parse(
    await flotilla(t, cluster.servers, 'topic describe large --json').output(),
  );
  t.is(partitions[0].end, FILE_MIB * LINES_PER_MIB);
});
