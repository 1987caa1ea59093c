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

test("the survivors share a dead broker's leaderships, with one election for each", (t) =>
  simulate({ nodes: 3 }, async (cluster) => {
    await cluster.json(1).request('createTopic', { name: 'orders', partitions: 36 });
    await cluster.settle();
    const groups = Array.from({ length: 36 }, (_, partition) => cluster.groupOf('orders', partition));
    const victim = cluster.node(3);
    const orphans = groups.filter((groupId) => cluster.leaderNow(groupId) === victim);
    const electionsBefore = cluster.count('elections');

    victim.crash();
    const heirs = await Promise.all(orphans.map((groupId) => cluster.leader(groupId)));

    t.deepEqual(
      cluster.others(victim).map((node) => heirs.filter((heir) => heir === node).length),
      [6, 6],
    );
    // The controller and the coordinator have five groups between them.
    t.true(cluster.count('elections') - electionsBefore <= orphans.length + 5);
  }));
