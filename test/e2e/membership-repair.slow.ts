import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { eventually } from '../../scripts/support/eventually.ts';
import { atRest, clusterFor } from './membership/operator.ts';
import { Traffic } from './membership/traffic.ts';

const BROKERS = [1, 2, 3];

/** Flips a bit early in each such file, and another in its middle. Resolves to the number of files. */
async function flipBits(dataPath: string, kind: string): Promise<number> {
  const names = (await readdir(dataPath, { recursive: true })).filter(
    (name) => name.endsWith(kind) && !name.startsWith('set-aside'),
  );
  for (const name of names) {
    const bytes = await readFile(join(dataPath, name));
    for (const position of new Set([Math.min(40, bytes.length - 1), bytes.length >> 1])) {
      if (bytes.length > 0) bytes.writeUInt8(bytes.readUInt8(position) ^ 0x10, position);
    }
    await writeFile(join(dataPath, name), bytes);
  }
  return names.length;
}

test.serial('under load, each node in turn is wiped, heals by itself, and leads again', async (t) => {
  const cluster = await clusterFor(t);
  const traffic = await Traffic.start(t, cluster.servers, 3, 40);
  for (const id of BROKERS) {
    await cluster.wipe(id);
    await cluster.start(id);
    const { brokers } = await atRest(traffic.client, BROKERS);
    t.like(brokers[id - 1], { leaders: 1, replicas: 3 });
    await traffic.flows();
  }
  // No original disk is left, so whatever is read now has been copied in full.
  await traffic.judge(t, cluster.servers);
});

test.serial('under load, each node heals by itself from flipped bits in each kind of file', async (t) => {
  const cluster = await clusterFor(t);
  const traffic = await Traffic.start(t, cluster.servers, 3, 40);
  // After a clean stop the journal is empty, and after a kill it would hide damage to the newest segments.
  const faults = [
    { kinds: ['.journal'], end: 'kill', noticed: 'lost its Raft state' },
    { kinds: ['checkpoint'], end: 'stop', noticed: 'lost its Raft state' },
    { kinds: ['.segment', '.index'], end: 'stop', noticed: 'mended a damaged log' },
  ] as const;
  const cases = faults.flatMap((fault) => BROKERS.map((id) => ({ id, ...fault })));
  for (const { id, kinds, end, noticed } of cases) {
    const node = cluster.node(id);
    await cluster[end](id);
    node.logs.length = 0;
    for (const kind of kinds)
      t.true((await flipBits(node.dataPath, kind)) > 0, `node ${id} has ${kind} files`);
    await cluster.start(id);
    await eventually(`node ${id} to notice`, () => node.logs.some((line) => line.includes(noticed)));
    const { brokers } = await atRest(traffic.client, BROKERS);
    t.like(brokers[id - 1], { leaders: 1, replicas: 3 });
    await traffic.flows();
  }
  await traffic.judge(t, cluster.servers);
});
