// A replica's vote and log belong to one disk and one id. These stories try to make them outlive either.
import test from 'ava';
import { peerAddress } from '../../sim/cluster.ts';
import { admin, counts, groupsOn, grow, Orders, rest, retire, status, story, TOPIC } from './steps.ts';

test('each node in turn is wiped, and comes back with new replicas that hold everything', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 3);
    for (const node of cluster.nodes) {
      node.wipe();
      await node.start();
      t.deepEqual(counts(await rest(cluster), 'leaders'), [1, 1, 1]);
      t.is(node.broker.host.replica(cluster.groupOf(TOPIC))?.replicaId, 3 + node.id);
      await orders.write();
    }
    await orders.check(t);
  }));

test('a wiped node does not help a stale one to lead while the only good copy is down', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 1);
    const [good, wiped, stale] = [cluster.node(1), cluster.node(2), cluster.node(3)];
    const groupId = cluster.groupOf(TOPIC);
    await stale.stop();
    await orders.write();
    good.crash();
    wiped.wipe();
    await Promise.all([wiped.start(), stale.start()]);
    await cluster.world.sleep(15_000);
    t.is(cluster.leaderNow(groupId), undefined);
    t.is(cluster.leaderNow('controller'), undefined);
    await good.start();
    await cluster.settle();
    await orders.check(t);
  }));

test('a sole replica that is wiped stays unavailable, never empty, until its disk is back', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 3, 1);
    const node = cluster.node(3);
    await node.stop();
    const volume = node.machine.disk.backUp();
    node.wipe();
    await node.start();
    await cluster.world.until(() => node.broker.ready);
    await cluster.world.sleep(5000);
    t.like(await status(cluster), { healthy: false, leaderless: 1 });
    await t.throwsAsync(admin(cluster).readAll(TOPIC), { code: 'UNAVAILABLE' });
    await t.throwsAsync(retire(cluster, 3), { code: 'UNSAFE' });

    await node.stop();
    node.excuseDisk();
    node.machine.disk.restore(volume);
    await node.start();
    await cluster.settle();
    await orders.check(t);
  }));

test('a topic that has lost its only copy can still be deleted', (t) =>
  story({}, async (cluster) => {
    await Orders.create(cluster, 3, 1);
    cluster.node(3).wipe();
    await cluster.node(3).start();
    await admin(cluster).request('deleteTopic', { name: TOPIC });
    t.deepEqual(counts(await rest(cluster), 'replicas'), [0, 0, 0]);
  }));

test('a node that replays old plans after a restart neither revives a removed replica nor loses a new one', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 3);
    const setReplicas = async (replicas: number): Promise<void> => {
      await admin(cluster).request('alterTopic', { name: TOPIC, replicas });
      await cluster.settle();
    };
    const held = (): string[] =>
      cluster.nodes.flatMap((node) =>
        [...node.broker.store.logs()].map(
          ({ descriptor }) => `${node.id} ${descriptor.groupId} ${descriptor.replicaId}`,
        ),
      );
    await setReplicas(1);
    await setReplicas(2);
    await rest(cluster);
    const before = held().sort();
    for (const node of cluster.nodes) node.crash();
    await Promise.all(cluster.nodes.map((node) => node.start()));
    await cluster.world.until(() => {
      t.deepEqual(held().sort(), before);
      return cluster.nodes.every((node) => node.broker.ready);
    });
    await rest(cluster);
    t.deepEqual(held().sort(), before);
    await orders.check(t);
  }));

test('a replica that was moved away while its node was down disturbs nothing, and is then deleted', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 1);
    const groupId = cluster.groupOf(TOPIC);
    const absent = cluster.others(await cluster.leader(groupId))[0] ?? cluster.node(1);
    absent.crash();
    await cluster.world.sleep(2000);
    await admin(cluster).request('alterTopic', { name: TOPIC, replicas: 2 });
    const term = (): number | undefined => cluster.leaderNow(groupId)?.broker.host.replica(groupId)?.term;
    const before = term();
    await absent.start();
    t.true(groupsOn(absent).includes(groupId));
    await rest(cluster);
    t.false(groupsOn(absent).includes(groupId));
    t.is(term(), before);
    await orders.check(t);
  }));

test('a removed broker is shut out, and if added again on its old disk it gets new replicas', (t) =>
  story({ nodes: 4 }, async (cluster) => {
    const orders = await Orders.create(cluster, 4);
    const node = cluster.node(2);
    node.crash();
    await retire(cluster, 2);
    await node.start();
    await orders.write();
    await cluster.world.sleep(5000);
    t.falsy(node.running?.ready);
    t.like(await status(cluster), { healthy: true });

    await admin(cluster).request('addBroker', { broker: 2, address: peerAddress(2) });
    if (!node.running) await node.start();
    t.deepEqual(counts(await rest(cluster), 'replicas'), [3, 3, 3, 3]);
    t.true([...node.broker.host.replicas()].every(({ replicaId }) => replicaId > 3));
    await orders.check(t);
  }));

test('a node started from an old backup gives up its state and is rebuilt', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 3);
    const node = cluster.node(2);
    const backup = node.machine.disk.backUp();
    await orders.write();
    await cluster.world.sleep(1000);
    node.excuseDisk();
    node.losePower();
    node.machine.disk.restore(backup);
    await node.start();
    await cluster.world.until(() => !node.running);
    t.like(node.process?.haltError, { code: 'STATE_LOST' });
    await node.start();
    await cluster.settle();
    await orders.check(t);
  }));

test("a node started on another cluster's disk stops, and harms neither", (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 3);
    const foreign = await story({ seed: 99 }, async (other) => other.node(2).machine.disk.backUp());
    const node = cluster.node(2);
    node.wipe();
    node.machine.disk.restore(foreign);
    await node.start();
    await cluster.world.until(() => !node.running);
    t.like(node.process?.haltError, { code: 'WRONG_CLUSTER' });
    await orders.check(t);
  }));

test('a broker that joined later is healed after a wipe too', (t) =>
  story({}, async (cluster) => {
    const orders = await Orders.create(cluster, 4);
    const node = await grow(cluster, 4);
    await cluster.settle();
    node.wipe();
    await node.start();
    t.deepEqual(counts(await rest(cluster), 'replicas'), [3, 3, 3, 3]);
    await orders.check(t);
  }));

test("a subscriber keeps its topic while its broker's copy of the catalog is replaced", (t) =>
  story({}, async (cluster) => {
    await Orders.create(cluster, 1, 1);
    const holder = await cluster.leader(cluster.groupOf(TOPIC));
    const [absent = holder, node = holder] = cluster.others(holder);
    await node.stop();
    const volume = node.machine.disk.backUp();
    node.wipe();
    await node.start();
    await cluster.settle();
    await Promise.all([node.stop(), absent.stop()]);
    node.excuseDisk();
    node.machine.disk.restore(volume);
    await node.start();
    await cluster.world.until(() => node.broker.catalog.topic(TOPIC) !== undefined);

    const { result, failure } = cluster.json(node).subscribe({ topic: TOPIC });
    const { topicId } = await result;
    await absent.start();
    const recovered = cluster.world.until(() => {
      t.truthy(node.broker.catalog.topicById(topicId));
      return node.broker.ready;
    });
    t.is(await Promise.race([failure, recovered]), undefined);
  }));
