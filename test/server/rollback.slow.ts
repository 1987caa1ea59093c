import { cp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { startCluster } from '../../src/tools/cluster/index.ts';
import { eventually, jsonClient, temporaryFolder } from './fixtures.ts';

test('a node that finds its disk rolled back starts afresh in the same process, and is rebuilt', async (t) => {
  const cluster = await startCluster({ nodes: 3 });
  t.teardown(() => cluster.close());
  const node = cluster.node(3);
  const backup = join(await temporaryFolder(t), 'backup');
  const client = jsonClient(t, cluster.node(1).url);
  const healthy = (): Promise<unknown> =>
    eventually('the cluster is healthy', async () => (await client.request('describeCluster')).healthy);
  await client.request('createTopic', { name: 't', replicas: 3 });

  await cluster.stop(3);
  await cp(node.dataPath, backup, { recursive: true });
  await cluster.start(3);
  await healthy();
  for (let count = 0; count < 50; count++)
    await client.request('produce', { topic: 't', records: [{ value: 'x' }] });
  await healthy();
  await cluster.stop(3);
  await rm(node.dataPath, { recursive: true });
  await cp(backup, node.dataPath, { recursive: true });

  const { pid } = cluster.launch(3);
  await eventually('it notices', () =>
    node.logs.some((line) => line.includes('starting again with an empty disk')),
  );
  await node.waitFor('/readyz', 60_000);
  await healthy();
  t.is(node.pid, pid);
  t.is((await jsonClient(t, node.url).readAll('t')).length, 50);
});
