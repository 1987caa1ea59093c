/** Stories whose point is their size. */
import test from 'ava';
import { simulate } from './cluster.ts';

test('two thousand clients that reconnect at once are all served again, and cause no election', (t) =>
  simulate({}, async (cluster) => {
    const { world, clientProcess } = cluster;
    const writer = cluster.json(1, world.machine('writer').boot());
    await writer.request('createTopic', { name: 'news' });
    const clients = await Promise.all(Array.from({ length: 2000 }, () => cluster.connect()));
    const subscriptions = await Promise.all(clients.map((client) => client.subscribe('news')));
    const elections = cluster.count('elections');

    world.network.reset(world.network.connections(clientProcess.machine));
    await writer.request('produce', { topic: 'news', records: [{ value: 'back' }] });
    const firsts = await Promise.all(subscriptions.map((one) => one[Symbol.asyncIterator]().next()));

    t.deepEqual(new Set(firsts.map(({ value }) => value?.text())), new Set(['back']));
    t.is(cluster.count('elections'), elections);
  }));

test('a node with a thousand groups flaps, the other two stay linked, and all goes back to sleep', (t) =>
  simulate({ tuning: { host: { auditMs: 3_600_000_000 } } }, async (cluster) => {
    const { world, monitor } = cluster;
    await cluster.json(1).request('createTopic', { name: 'wide', partitions: 1000 });
    const linkEpoch = cluster.node(1).broker.host.linkEpoch(2);
    for (let flap = 0; flap < 3; flap++) {
      cluster.isolate(cluster.node(3));
      await world.sleep(2000);
      cluster.heal();
      await world.sleep(500);
    }
    await cluster.settle();
    await world.sleep(5000);

    const { messageCount } = monitor;
    await world.sleep(10_000);
    t.is(monitor.messageCount, messageCount);
    t.is(cluster.node(1).broker.host.linkEpoch(2), linkEpoch);
  }));
