/** Records what this release stores, for `releases.test.ts`: `npx tsx test/e2e/releases/record.ts`. */
import { readFile } from 'node:fs/promises';
import { eventually } from '../../../scripts/support/eventually.ts';
import { type Client, connect } from '../../../src/index.ts';
import { startCluster } from '../../../src/tools/cluster/index.ts';
import { pack } from './archive.ts';
import { recordsOf, survey } from './survey.ts';

const KEYS = 10;

/** Small appends, which the journal carries, and a bulk one, which it only refers to. */
async function writeOrders(client: Client, round: string): Promise<void> {
  const headers = [
    { name: 'trace', value: round },
    { name: 'trace', value: null },
  ];
  await client.produce('orders', { key: '', value: null, headers, timestamp: 1 }, { partition: 0 });
  await client.produce('orders', { value: Uint8Array.of(0, 0xff, 0xfe) }, { partition: 1 });
  const bulk = Array.from({ length: 40 }, (_, n) => ({ key: `é-${n}`, value: round.repeat(500) }));
  await client.append('orders', bulk, { partition: 0 });
}

async function writeCompacted(client: Client): Promise<void> {
  const config = { 'cleanup.policy': 'compact', 'segment.bytes': 4096 };
  await client.topics.create('settings', { config });
  for (let n = 0; n < 20 * KEYS; n++) {
    await client.produce('settings', { key: `key-${n % KEYS}`, value: `${n} `.repeat(50) });
  }
  const compacted = async () => (await recordsOf(client, 'settings', 0)).length < 5 * KEYS;
  await eventually('compaction', compacted, 120_000);
  // What is seen must not depend on how far a later pass gets.
  await client.topics.alter('settings', { config: { 'cleanup.policy': 'delete' } });
}

const cluster = await startCluster();
const client = await connect({ servers: cluster.servers });
try {
  await client.topics.create('orders', { partitions: 3, config: { 'max.message.bytes': 1_000_000 } });
  await writeOrders(client, 'first');
  await client.groups.seek('billing', { topic: 'orders', to: 'end' });
  await writeCompacted(client);
  await client.topics.create('gone');
  await client.produce('gone', { value: 'x' });

  // A clean stop puts all that into checkpoints. The rest is in the journals alone when the nodes die.
  await Promise.all(cluster.nodes.map(({ id }) => cluster.stop(id)));
  await cluster.startAll();
  await writeOrders(client, 'second');
  await client.topics.trim('orders', { partition: 0, before: 5 });
  await client.topics.delete('gone');
  await client.topics.create('lone', { replicas: 1 });
  await client.produce('lone', { value: 'only copy' });
  await client.groups.seek('audit', { topic: 'orders', to: 'start' });

  const seen = await survey(client);
  await Promise.all(cluster.nodes.map(({ id }) => cluster.kill(id)));
  const { version } = JSON.parse(await readFile('package.json', 'utf8'));
  await pack(cluster.dataPath, seen, `test/e2e/releases/${version}.json.gz`);
} finally {
  await client.close();
  await cluster.close();
}
