import test from 'ava';
import { startCluster } from '../../src/tools/cluster/index.ts';
import { eventually, jsonClient } from '../server/fixtures.ts';
import { scrape, totalOf } from './scrape.ts';

test('the metrics follow a cluster through writes, two kills and recovery', async (t) => {
  const cluster = await startCluster({ nodes: 3 });
  t.teardown(() => cluster.close());
  const { url } = cluster.node(1);
  const total = (series: string): Promise<number> =>
    totalOf(
      cluster.nodes.filter(({ running }) => running).map((node) => node.url),
      series,
    );
  const showing = (wanted: Record<string, number>): Promise<unknown> =>
    eventually(JSON.stringify(wanted), async () => {
      const metrics = await scrape(url);
      return Object.entries(wanted).every(([name, value]) => metrics[`flotilla_${name}`] === value);
    });
  const healthy = {
    ready: 1,
    brokers_alive: 3,
    partitions: 6,
    partitions_leaderless: 0,
    partitions_under_replicated: 0,
  };

  const client = jsonClient(t, url);
  await client.request('createTopic', { name: 't', partitions: 6, replicas: 3 });
  await showing({ ...healthy, replicas: 6 });
  await client.request('seekGroup', { name: 'g', topic: 't', to: 'start' });
  for (let partition = 0; partition < 6; partition++) {
    await client.request('produce', { topic: 't', partition, records: [{ value: 'a' }, { value: 'b' }] });
  }
  await client.readAll('t');
  t.is(await total('flotilla_produced_records_total'), 12);
  t.is(await total('flotilla_delivered_records_total'), 12);
  t.is(await total('flotilla_connections{door="websocket"}'), 1);
  t.true((await total('flotilla_commit_seconds_count')) >= 6);
  t.true((await total('flotilla_sync_seconds_count')) >= 12);
  await eventually(
    'the lag shows',
    async () => (await total('flotilla_group_lag_records{group="g",topic="t"}')) === 12,
  );
  const { brokers } = await eventually('all report their load', async () => {
    const load = await client.request('describeLoad');
    return load.brokers.length === 3 ? load : undefined;
  });
  t.is(
    brokers.reduce((sum, { producedRecords }) => sum + producedRecords, 0),
    12,
  );

  const changesBefore = (await scrape(url)).flotilla_leader_changes_total;
  await eventually(
    'node 3 leads a partition',
    async () => (await scrape(cluster.node(3).url)).flotilla_replicas_leading > 0,
  );
  await cluster.kill(3);
  await showing({ brokers_alive: 2, partitions_leaderless: 0, partitions_under_replicated: 6 });
  t.true((await scrape(url)).flotilla_leader_changes_total > changesBefore);
  t.true((await total('flotilla_elections_total')) > 0);
  await cluster.kill(2);
  await showing({ ready: 0, brokers_alive: 1, partitions_leaderless: 6 });

  await cluster.startAll();
  await showing(healthy);
  await eventually(
    'each partition has one leader',
    async () => (await total('flotilla_replicas_leading')) === 6,
  );
});
