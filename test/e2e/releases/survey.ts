import type { Client } from '../../../src/index.ts';

export type Survey = Awaited<ReturnType<typeof survey>>;

const base64 = (bytes: Uint8Array | null) => bytes && Buffer.from(bytes).toString('base64');

/** All that users have stored in a cluster, as plain JSON. */
export async function survey(client: Client) {
  const topics = [];
  for (const { name } of await client.topics.list()) {
    const { id, config, partitions } = await client.topics.describe(name);
    const logs = [];
    for (const { partition, start, end } of partitions) {
      logs.push({ start, end, records: await recordsOf(client, name, partition) });
    }
    const keys = String(config['index.keys']) === 'true' ? await keysOf(client, name) : undefined;
    topics.push({ name, id, config, logs, keys });
  }
  const groups = [];
  for (const { name } of await client.groups.list()) {
    const { partitions } = await client.groups.describe(name);
    groups.push({
      name,
      offsets: partitions.map(({ topic, partition, committed }) => [topic, partition, committed]),
    });
  }
  const { clusterId, level } = await client.cluster.describe();
  const queues = [];
  for (const { name } of level > 1 ? await client.queues.list() : []) {
    const {
      topic,
      attempts,
      deadLetter,
      waiting = 0,
      delayed = 0,
      dead,
    } = await client.queues.describe(name);
    // Whether a job counts as delayed yet depends on how far the queue has read.
    queues.push({ name, topic, attempts, deadLetter, left: waiting + delayed, dead });
  }
  return { clusterId, topics, groups, queues };
}

async function keysOf(client: Client, topic: string) {
  const keys = [];
  for await (const { key, keyOffset } of client.keys(topic)) {
    const { records } = await client.read(topic, key);
    keys.push({ key: base64(key), keyOffset, offsets: records.map(({ offset }) => offset) });
  }
  return keys;
}

async function recordsOf(client: Client, topic: string, partition: number) {
  const records = [];
  for await (const record of await client.subscribe(topic, { partitions: [partition], until: 'end' })) {
    const { offset, timestamp, key, value } = record;
    const headers = record.headers.map((header) => [header.name, base64(header.value)]);
    records.push({ offset, timestamp, key: base64(key), value: base64(value), headers });
  }
  return records;
}
