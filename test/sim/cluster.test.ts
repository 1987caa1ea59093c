import test from 'ava';
import { simulate } from './cluster.ts';

test('a client with only JSON writes and reads through any node, across a power loss of the leader', (t) =>
  simulate({ nodes: 3 }, async (cluster) => {
    await cluster.json(1).request('createTopic', { name: 'orders' });
    const leader = await cluster.leader(cluster.groupOf('orders'));
    const [second, third] = cluster.others(leader).map((node) => cluster.json(node));
    await second?.request('produce', { topic: 'orders', records: [{ value: 'before' }] });

    leader.losePower('none');
    await cluster.leader(cluster.groupOf('orders'));
    await third?.request('produce', { topic: 'orders', records: [{ value: 'after' }] });
    await leader.start();
    await cluster.settle();

    for (const node of cluster.nodes) {
      const records = await cluster.json(node).readAll('orders');
      t.deepEqual(
        records.map(({ value }) => value),
        ['before', 'after'],
      );
    }
  }));
