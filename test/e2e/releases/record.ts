/** Records what this release stores, for `releases.test.ts`: `npx tsx test/e2e/releases/record.ts`. */
import assert from 'node:assert/strict';
import { readdir, readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../../scripts/support/eventually.ts';
import { type Client, connect } from '../../../src/index.ts';
import { startCluster } from '../../../src/tools/cluster/index.ts';
import { pack, runBackup } from './archive.ts';
import { survey } from './survey.ts';

const KEYS = 10;
/** Enough for an idle file. */
const QUIET_PARTITIONS = 300;
const CENTURY_MS = 100 * 365 * 24 * 3_600_000;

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

/** Each replica compacts by itself, and a later test may read any of them. */
async function compactedAlike(servers: readonly string[]): Promise<boolean> {
  const counts = new Set<number>();
  for (const server of servers) {
    const client = await connect({ servers: server, discover: false });
    let count = 0;
    for await (const _ of await client.subscribe('settings', { from: 'start', until: 'end' })) count++;
    await client.close();
    counts.add(count);
  }
  return counts.size === 1 && Math.max(...counts) < 5 * KEYS;
}

async function writeCompacted(client: Client, servers: readonly string[]): Promise<void> {
  const config = { 'cleanup.policy': 'compact', 'segment.bytes': 4096 };
  await client.topics.create('settings', { config });
  for (let n = 0; n < 20 * KEYS; n++) {
    await client.produce('settings', { key: `key-${n % KEYS}`, value: `${n} `.repeat(50) });
  }
  await eventually('compaction', () => compactedAlike(servers), 120_000);
  // What is seen must not depend on how far a later pass gets.
  await client.topics.alter('settings', { config: { 'cleanup.policy': 'delete' } });
}

/** One transaction that commits, and one that is aborted after a part of it may have been written. */
async function writeAccounts(client: Client, round: string): Promise<void> {
  const { keyOffset } = await client.read('accounts', 'ada');
  const transfer = () =>
    client.transaction((tx) => {
      tx.produce('orders', { value: `transfer ${round}` }, { partition: 2 });
      tx.append('accounts', [{ key: 'ada', value: round }], { expectedKeyOffset: keyOffset });
      tx.append('accounts', [{ key: `to-${round}`, value: round }], { expectedKeyOffset: -1 });
    });
  await transfer();
  await assert.rejects(transfer(), { code: 'OFFSET_MISMATCH' });
  await client.produce('accounts', { key: `closed-${round}`, value: 'x' });
  await client.produce('accounts', { key: `closed-${round}`, value: null });
}

/** Leaves one more job done, one dead and one delayed. */
async function workMail(client: Client, round: string): Promise<void> {
  await client.produce('mail', { key: round, value: 'later' }, { delayMs: CENTURY_MS });
  await client.produce('mail', { key: round, value: 'good' });
  await client.produce('mail', { key: round, value: 'bad' });
  const worker = await client.work('mailer', (job) => job.text() === 'bad' && job.reject('no such address'));
  const dead = round === 'first' ? 1 : 2;
  await eventually('the dead letter', async () => (await client.queues.describe('mailer')).dead === dead);
  await worker.close();
}

/** They come with the second checkpoint after a start, and a checkpoint needs a change. */
async function awaitIdleFiles(client: Client, dataPath: string, count: number): Promise<void> {
  for (;;) {
    const names = await readdir(dataPath, { recursive: true });
    if (names.filter((name) => name.endsWith('.idle')).length === count) return;
    await client.produce('quiet', { value: 'awake' }, { partition: 0 });
    await sleep(5000);
  }
}

const cluster = await startCluster();
const client = await connect({ servers: cluster.servers });
try {
  await client.topics.create('orders', { partitions: 3, config: { 'max.message.bytes': 1_000_000 } });
  await writeOrders(client, 'first');
  await client.groups.seek('billing', { topic: 'orders', to: 'end' });
  await writeCompacted(client, cluster.servers);
  await client.topics.create('accounts', { partitions: 2, config: { 'index.keys': true } });
  await writeAccounts(client, 'first');
  await client.topics.create('mail', { partitions: 2 });
  await client.queues.create('mailer', { topic: 'mail', attempts: 3 });
  await workMail(client, 'first');
  await client.topics.create('quiet', { partitions: QUIET_PARTITIONS });
  await client.topics.create('gone');
  await client.produce('gone', { value: 'x' });

  // A clean stop puts all that into checkpoints. What follows the idle files is in the journals alone when the nodes die.
  await Promise.all(cluster.nodes.map(({ id }) => cluster.stop(id)));
  await cluster.startAll();
  await awaitIdleFiles(client, cluster.dataPath, cluster.nodes.length);
  await writeOrders(client, 'second');
  await writeAccounts(client, 'second');
  await workMail(client, 'second');
  await client.produce('mail', { key: 'waiting', value: 'not yet taken' });
  await client.topics.trim('orders', { partition: 0, before: 5 });
  await client.topics.delete('gone');
  await client.topics.create('lone', { replicas: 1 });
  await client.produce('lone', { value: 'only copy' });
  await client.groups.seek('audit', { topic: 'orders', to: 'start' });

  assert.ok(await compactedAlike(cluster.servers), 'a replica has compacted further since: record again');
  const seen = await survey(client);
  await runBackup(['backup', 'create'], cluster.dataPath, cluster.servers);
  await Promise.all(cluster.nodes.map(({ id }) => cluster.kill(id)));
  const { version } = JSON.parse(await readFile('package.json', 'utf8'));
  await pack(cluster.dataPath, seen, `test/e2e/releases/${version}.json.gz`);
} finally {
  await client.close();
  await cluster.close();
}
