import test from 'ava';
import { addBroker, atRest, clusterFor, flotilla, spread } from './membership/operator.ts';
import { Traffic } from './membership/traffic.ts';

test.serial('under load, three brokers grow to five and shrink to three others', async (t) => {
  const cluster = await clusterFor(t);
  const [fourth, fifth, sixth] = [await cluster.add(), await cluster.add(), await cluster.add()];
  const traffic = await Traffic.start(t, cluster.servers, 7, 20);
  const settleAs = async (...ids: number[]): Promise<void> => {
    const { brokers } = await atRest(traffic.client, ids);
    t.true(spread(brokers.map((broker) => broker.replicas)) <= 1, JSON.stringify(brokers));
    await traffic.flows();
  };
  const add = async ({ id, peerAddress }: typeof fourth): Promise<void> => {
    await flotilla(cluster, 'cluster', 'add', id, peerAddress);
    await cluster.start(id);
  };
  const remove = async (id: number): Promise<void> => {
    await flotilla(cluster, 'cluster', 'remove', id, '--yes');
    await cluster.forget(id);
  };

  await add(fourth);
  await add(fifth);
  await settleAs(1, 2, 3, 4, 5);
  await remove(1);
  await remove(2);
  await settleAs(3, 4, 5);
  await add(sixth);
  await remove(3);
  await settleAs(4, 5, 6);
  await traffic.judge(t, cluster.servers);
});

test.serial('a rolling restart under load fails no write', async (t) => {
  const cluster = await clusterFor(t);
  const traffic = await Traffic.start(t, cluster.servers, 6, 0);
  for (const id of [1, 2, 3]) {
    t.is((await cluster.stop(id))?.code, 0);
    await traffic.flows();
    await cluster.start(id);
    await atRest(traffic.client, [1, 2, 3]);
  }
  await traffic.judge(t, cluster.servers);
});

test.serial('under load, a dead machine is replaced by a broker with a new id', async (t) => {
  const cluster = await clusterFor(t);
  const traffic = await Traffic.start(t, cluster.servers, 3, 20);
  await cluster.forget(2);
  await addBroker(cluster);
  await flotilla(cluster, 'cluster', 'remove', 2, '--yes');
  await atRest(traffic.client, [1, 3, 4]);
  await flotilla(cluster, 'cluster', 'status');
  await traffic.judge(t, cluster.servers);
});
