import test from 'ava';
import { ClusterError } from '../../src/replication/errors.ts';
import { ROOT_GROUP } from '../../src/replication/types.ts';
import { addressesOf, addressOf, Fleet, numbered, type TestNode } from './fleet.ts';

async function haltOf(fleet: Fleet, node: TestNode): Promise<Error | undefined> {
  await fleet.world.until(() => !node.process.alive);
  return node.process.haltError;
}

/** What the controller does for `cluster add`. */
async function setPeers(fleet: Fleet, addresses: ReadonlyMap<number, string>): Promise<void> {
  await fleet.commit(ROOT_GROUP, ['brokers changed']);
  (await fleet.leader(ROOT_GROUP)).host.setPeers(addresses);
}

async function admit(fleet: Fleet, node: TestNode, replicaId: number): Promise<void> {
  const { host } = await fleet.leader(ROOT_GROUP);
  const invite = (): void => host.invite(node.member(replicaId));
  host.peerChanged.on(invite);
  invite();
  await fleet.world.until(() => node.host.clusterId === host.clusterId);
}

test('a node with no peers is a cluster of one, and the same one after a restart', async (t) => {
  const fleet = new Fleet({ size: 1 });
  const first = await fleet.boot(1, { peers: undefined });
  t.truthy(first.host.clusterId);
  await fleet.commit(ROOT_GROUP, ['kept']);

  first.machine.losePower('none');
  const second = await fleet.boot(1, { peers: undefined });

  t.is(second.host.clusterId, first.host.clusterId);
  await fleet.applied(ROOT_GROUP, ['kept']);
});

test('founding waits for every listed node', async (t) => {
  const fleet = new Fleet();
  await fleet.boot(1);
  await fleet.boot(2);
  await fleet.world.sleep(10_000);
  t.is(fleet.node(1).host.clusterId, undefined);

  await fleet.boot(3);
  await fleet.inSync(ROOT_GROUP, [1, 2, 3]);

  t.is(new Set(fleet.running.map(({ host }) => host.clusterId)).size, 1);
  t.deepEqual(
    fleet.node(3).host.founders,
    [1, 2, 3].map((id) => ({ ...fleet.node(id).member(id), address: addressOf(id) })),
  );
});

test('a power cut at any moment of founding leaves one cluster', async (t) => {
  for (let seed = 1; seed <= 24; seed++) {
    const fleet = new Fleet({ seed });
    for (const nodeId of fleet.founderIds) await fleet.boot(nodeId);
    await fleet.world.sleep(fleet.world.random.within([2, 25]));
    const victim = (seed % 3) + 1;

    fleet.machine(victim).losePower();
    await fleet.boot(victim);
    await fleet.inSync(ROOT_GROUP, [1, 2, 3]);

    t.is(new Set(fleet.running.map(({ host }) => host.clusterId)).size, 1);
  }
});

test('nodes that were given different peers found nothing', async (t) => {
  const fleet = new Fleet();
  await fleet.boot(1, { peers: addressesOf([1, 2]) });
  await fleet.boot(2);
  await fleet.boot(3);
  await fleet.world.sleep(5000);

  t.true(fleet.running.every(({ host }) => host.clusterId === undefined));
  t.true(fleet.world.logs.some(({ message }) => message.includes('different --peers')));
});

test('a folder is refused under another id, and without peers once it has some', async (t) => {
  const fleet = await Fleet.start();
  await fleet.node(3).shutDown();

  await t.throwsAsync(fleet.boot(3, { nodeId: 2 }), { code: 'WRONG_NODE', message: /belongs to node 3/ });
  fleet.machine(3).crash();
  await t.throwsAsync(fleet.boot(3, { peers: undefined }), {
    code: 'PEERS_NEEDED',
    message: /--peers 1=n1:7500,2=/,
  });
});

test('a node on another cluster’s folder halts, and the others carry on', async (t) => {
  const fleet = await Fleet.start();
  const other = await Fleet.start({ seed: 2 });
  await other.node(3).shutDown();
  fleet.machine(3).crash();
  fleet.machine(3).disk.restore(other.machine(3).disk.backUp());

  t.like(await haltOf(fleet, await fleet.boot(3)), { code: 'WRONG_CLUSTER' });
  await fleet.commit(ROOT_GROUP, ['unharmed']);
  t.is(fleet.running.length, 2);
});

test('a lone node halts when a cluster claims its address', async (t) => {
  const fleet = await Fleet.start();
  fleet.machine(3).crash();
  fleet.machine(3).disk.wipe();

  t.like(await haltOf(fleet, await fleet.boot(3, { peers: undefined })), { code: 'WRONG_CLUSTER' });
  t.is(fleet.running.length, 2);
});

test('a broker that nobody added is told the command', async (t) => {
  const fleet = await Fleet.start();

  const error = await haltOf(fleet, await fleet.boot(4));

  t.true(error instanceof ClusterError && error.code === 'NOT_ADDED');
  t.regex(error?.message ?? '', /flotilla cluster add 4 n4:7500/);
});

test('a newcomer with the id of a live broker halts, and displaces no link', async (t) => {
  const fleet = await Fleet.start();
  const epoch = fleet.node(1).host.linkEpoch(2);

  const error = await haltOf(fleet, await fleet.boot(4, { nodeId: 2 }));

  t.regex(error?.message ?? '', /Broker 2 is already running at n2:7500/);
  t.is(fleet.node(1).host.linkEpoch(2), epoch);
});

test('a node that is wiped and back before anyone has missed it is let in', async (t) => {
  const fleet = await Fleet.start();
  fleet.world.network.blackHole(fleet.world.network.connections(fleet.machine(3)));
  fleet.machine(3).losePower();
  fleet.machine(3).disk.wipe();

  await t.notThrowsAsync(admit(fleet, await fleet.boot(3), 4));
});

test('a joiner with the wrong secret is told so', async (t) => {
  const fleet = new Fleet({ size: 1 });
  await fleet.boot(1, { secret: Buffer.from('right') });

  const error = await haltOf(fleet, await fleet.boot(2, { secret: Buffer.from('wrong') }));

  t.regex(error?.message ?? '', /same secret/);
});

test('an added broker joins by invitation, and gets the root group’s log as a learner', async (t) => {
  const fleet = await Fleet.start();
  const joiner = await fleet.boot(4);
  await setPeers(fleet, addressesOf([1, 2, 3, 4]));

  await admit(fleet, joiner, 4);
  fleet.place(ROOT_GROUP, fleet.node(1).replica(ROOT_GROUP).membership.voters, {
    learners: [joiner.member(4)],
  });

  await fleet.applied(ROOT_GROUP, ['brokers changed'], [4]);
  await fleet.world.until(() => [1, 2, 3].every((id) => joiner.host.peer(id)?.alive));
  t.true(await fleet.world.run(joiner.replica(ROOT_GROUP).confirm()));
});

test('a broker can be added after the whole cluster has restarted', async (t) => {
  const fleet = await Fleet.start();
  for (const node of fleet.running) await node.shutDown();
  for (const nodeId of fleet.founderIds) await fleet.boot(nodeId);
  await fleet.inSync(ROOT_GROUP, [1, 2, 3]);

  await setPeers(fleet, addressesOf([1, 2, 3, 4]));

  await t.notThrowsAsync(admit(fleet, await fleet.boot(4), 4));
});

test('a node that was away links with brokers that were added meanwhile', async (t) => {
  const fleet = await Fleet.start();
  await fleet.node(3).shutDown();
  await setPeers(fleet, addressesOf([1, 2, 3, 4]));
  await admit(fleet, await fleet.boot(4), 4);
  fleet.machine(1).crash();
  fleet.machine(2).crash();

  const { host } = await fleet.boot(3);

  await t.notThrowsAsync(fleet.world.until(() => host.peer(4)?.alive === true));
});

test('a removed node halts, also if it was down at the time, and may return once it is added again', async (t) => {
  const fleet = await Fleet.start({ size: 5 });
  await fleet.node(4).shutDown();
  await setPeers(fleet, addressesOf([1, 2, 3]));

  for (const node of [fleet.node(5), await fleet.boot(4)])
    t.like(await haltOf(fleet, node), { code: 'REMOVED' });
  t.is(fleet.node(2).host.peer(5), undefined);

  await setPeers(fleet, addressesOf([1, 2, 3, 5]));
  const { host } = await fleet.boot(5);
  await fleet.world.sleep(5000);
  t.true([1, 2, 3].every((id) => host.peer(id)?.alive));
});

test('a flag names the route to a node until the cluster learns that it has moved', async (t) => {
  const fleet = await Fleet.start({ size: 2 });
  const blind = new Map([...addressesOf([2]), [1, 'n1:1']]);
  const restart = async (peers: Map<number, string>): Promise<void> => {
    await fleet.node(2).shutDown();
    await fleet.boot(2, { peers: blind, peerListen: peers.get(2) });
  };
  await setPeers(fleet, addressesOf([1, 2]));

  // Node 2 cannot dial node 1 by its flag, and is no longer where node 1's flag says.
  await restart(new Map([[2, 'n2:7501']]));
  await fleet.world.sleep(3000);
  t.false(fleet.node(1).host.peer(2)?.alive);

  fleet.node(1).host.setPeers(new Map([...addressesOf([1]), [2, 'n2:7501']]));
  await fleet.world.until(() => fleet.node(1).host.peer(2)?.alive === true);
});

test('a wiped node neither votes nor founds, and returns as a new replica', async (t) => {
  const fleet = await Fleet.start();
  const [a, b, c] = await fleet.createGroup('g');
  if (!a || !b || !c) return t.fail();
  fleet.machine(3).crash();
  await fleet.commit('g', ['held by 1 and 2']);
  fleet.machine(1).crash();
  fleet.machine(2).crash();
  fleet.machine(2).disk.wipe();
  const wiped = await fleet.boot(2);
  await fleet.boot(3);
  await fleet.world.sleep(10_000);
  t.is(wiped.host.clusterId, undefined);
  t.is(fleet.findLeader('g'), undefined);
  t.true(fleet.node(3).host.peer(2)?.stranger);

  await fleet.boot(1);
  await admit(fleet, wiped, 4);
  wiped.host.create({ groupId: 'g', replicaId: 4, founders: [] });
  fleet.place('g', [a, c, wiped.member(4)], { preferredLeaders: [2] });

  await fleet.leader('g', [2]);
  await fleet.applied('g', ['held by 1 and 2']);
  t.deepEqual(wiped.replica('g').membership.voters, [a, c, wiped.member(4)]);
});

test('a node restored from an old backup disowns it, and restarts as a stranger', async (t) => {
  const fleet = await Fleet.start();
  await fleet.node(3).shutDown();
  const backup = fleet.machine(3).disk.backUp();
  const { diskId } = (await fleet.boot(3)).host;
  await fleet.commit(ROOT_GROUP, numbered(10));
  await fleet.world.sleep(1000);
  fleet.machine(3).crash();
  fleet.machine(3).disk.restore(backup);

  t.like(await haltOf(fleet, await fleet.boot(3)), { code: 'STATE_LOST' });
  const { host } = await fleet.boot(3);
  await fleet.world.until(() => fleet.node(1).host.peer(3)?.stranger === true);

  t.not(host.diskId, diskId);
  t.deepEqual([...host.replicas()], []);
});
