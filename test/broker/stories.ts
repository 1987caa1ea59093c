import { FlotillaError } from '../../src/wire/errors.ts';
import { simulate } from '../sim/cluster.ts';

/** Runs `story` on a simulated cluster that has the topic `t`. */
export function withTopic({ partitions = 1, replicas = 3, config = {}, ...options }, story) {
  return simulate(options, async (cluster) => {
    const admin = cluster.json(1);
    await admin.request('createTopic', { name: 't', partitions, replicas, config });
    await cluster.settle();
    const group = cluster.groupOf('t');
    const leader = await cluster.leader(group);
    const [other] = cluster.others(leader);
    return story({ cluster, world: cluster.world, admin, group, leader, other });
  });
}

/** Produces one batch to partition 0. A string stands for a record with that value. */
export function write(client, records, fields = {}) {
  const batch = [records].flat().map((record) => (typeof record === 'string' ? { value: record } : record));
  return client.request('produce', { topic: 't', partition: 0, records: batch, ...fields });
}

export async function refusal(request) {
  const outcome = await request.catch((error) => error);
  if (outcome instanceof FlotillaError) return outcome;
  throw new Error(`expected a refusal, and got ${JSON.stringify(outcome)}`);
}

export function received({ events }) {
  return events.flatMap((event) => event.records ?? []);
}

export function values(records) {
  return records.map(({ value }) => value);
}

export function numbered(count, from = 0) {
  return Array.from({ length: count }, (_, position) => String(from + position));
}
