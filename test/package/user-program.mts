// Compiled and run against the installed package. It ends by itself only if `close` leaves no handle open.
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { type ConsumedRecord, connect, FlotillaError } from 'flotilla-log';
import { startCluster } from 'flotilla-log/cluster';

const cluster = await startCluster({ nodes: 1 });
const client = await connect({ servers: cluster.servers });
await client.topics.create('orders');
await client.produce('orders', { key: 'o-17', value: 'paid' });

const records: ConsumedRecord[] = [];
for await (const record of await client.subscribe('orders', { group: 'billing', until: 'end' }))
  records.push(record);
const error = await client.topics.describe('typo').catch((failure: unknown) => failure);
// @ts-expect-error The types are real ones: a value is text, bytes or null.
await client.produce('orders', { value: 17 }).catch(() => undefined);

const proto = await readFile(createRequire(import.meta.url).resolve('flotilla-log/flotilla.proto'), 'utf8');
const page = await fetch(cluster.node(1).httpUrl);
await page.arrayBuffer();
await client.close();
await cluster.close();

const read = records.map((record) => record.text());
const code = error instanceof FlotillaError && error.code;
console.log(
  JSON.stringify({ read, code, proto: proto.includes('message RequestFrame'), console: page.status }),
);
