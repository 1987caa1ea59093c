import test from 'ava';
import { Fleet, numbered } from './fleet.ts';

const ASLEEP_MS = 3000;

/** Node 1 leads `g`, which has committed one value and gone to sleep. */
async function sleepingGroup(size = 3): Promise<Fleet> {
  const fleet = await Fleet.start({ size });
  await fleet.createGroup('g');
  await fleet.commit('g', ['first']);
  await fleet.world.sleep(ASLEEP_MS);
  return fleet;
}

async function manyGroups(count: number): Promise<{ fleet: Fleet; groupIds: string[] }> {
  const fleet = await Fleet.start({ fullSize: true, tuning: { auditMs: 1e12, groupsPerTurn: 32 } });
  const groupIds = numbered(count, 'g');
  for (const groupId of groupIds) fleet.found(groupId);
  for (const groupId of groupIds) await fleet.inSync(groupId, [1, 2, 3]);
  await fleet.world.sleep(ASLEEP_MS);
  return { fleet, groupIds };
}

for (const [fault, withinMs] of [
  ['crash', 100],
  ['losePower', 2000],
] as const) {
  test(`sleeping groups have new leaders within ${withinMs} simulated ms of a ${fault}`, async (t) => {
    const { fleet, groupIds } = await manyGroups(60);

    fleet.machine(1)[fault]();
    await fleet.world.until(
      () => groupIds.every((id) => fleet.node(3).host.leadership(id)?.nodeId === 2),
      withinMs,
    );

    t.true(groupIds.every((id) => fleet.node(2).replica(id).term === 2));
  });
}

test('idle traffic does not grow with the groups, even after a node has flapped', async (t) => {
  const empty = (await manyGroups(0)).fleet;
  const { fleet, groupIds } = await manyGroups(100);
  const epoch = fleet.node(2).host.linkEpoch(3);
  for (let flap = 0; flap < 4; flap++) {
    fleet.world.network.reset(fleet.world.network.connections(fleet.machine(1)));
    await fleet.world.sleep(150);
  }
  for (const groupId of groupIds) await fleet.inSync(groupId, [1, 2, 3]);
  await fleet.world.sleep(ASLEEP_MS);

  t.true((await fleet.traffic(10_000)) < 1.2 * (await empty.traffic(10_000)));
  t.is(fleet.node(2).host.linkEpoch(3), epoch);
});

test('a group gets its leader at once although its other replicas are created later', async (t) => {
  const fleet = await Fleet.start();
  const founders = [1, 2, 3].map((id) => fleet.node(id).member(id));
  fleet.node(1).host.create({ groupId: 'g', replicaId: 1, founders });
  await fleet.world.sleep(30);

  fleet.node(2).host.create({ groupId: 'g', replicaId: 2, founders });

  t.is((await fleet.leader('g', undefined, 60)).id, 1);
});

for (const [name, blocks] of [
  [
    'cannot reach the leader',
    [
      [1, 3],
      [3, 1],
    ],
  ],
  [
    'can send but not receive',
    [
      [1, 3],
      [2, 3],
    ],
  ],
] as const) {
  test(`a follower that ${name} disturbs neither leader nor term`, async (t) => {
    const fleet = await sleepingGroup();

    for (const [from, to] of blocks) fleet.world.network.block(fleet.machine(from), fleet.machine(to));
    await fleet.world.sleep(15_000);
    t.false(fleet.node(3).replica('g').linked);
    await fleet.commit('g', ['second']);
    fleet.world.network.heal();
    await fleet.applied('g', ['first', 'second']);

    t.like(fleet.node(3).replica('g'), { term: 1, leader: 1 });
  });
}

test('a leader that can send but not receive steps down, and the others elect', async (t) => {
  const fleet = await sleepingGroup();

  for (const from of [2, 3]) fleet.world.network.block(fleet.machine(from), fleet.machine(1));

  await fleet.leader('g', [2, 3], 5000);
  await fleet.world.until(() => !fleet.node(1).replica('g').linked, 2000);
  t.is(fleet.node(1).host.leadership('g'), undefined);
});

test('a leader that reaches only a minority gives way to the connected majority', async (t) => {
  const fleet = await sleepingGroup(5);

  fleet.world.network.isolate(
    fleet.machine(1),
    [3, 4, 5].map((id) => fleet.machine(id)),
  );
  await fleet.commit('g', ['second'], 0, [2, 3, 4, 5]);

  await fleet.applied('g', ['first', 'second'], [2, 3, 4, 5]);
  t.false(fleet.node(1).replica('g').leading);
});

test('an isolated leader acknowledges nothing and confirms nothing', async (t) => {
  const fleet = await sleepingGroup();
  fleet.world.network.isolate(fleet.machine(1));
  const stranded = fleet.node(1).list('g').propose('stranded');
  const read = fleet.node(1).replica('g').confirm();

  await fleet.commit('g', ['second'], 0, [2, 3]);

  t.deepEqual(await fleet.world.run(Promise.all([stranded, read]), 5000), [{ kind: 'unknown' }, false]);
  fleet.world.network.heal();
  await fleet.applied('g', ['first', 'second']);
});

test('a confirmed read on any replica sees all that was acknowledged, also across an election', async (t) => {
  const fleet = await sleepingGroup();
  await fleet.commit('g', ['second']);
  fleet.machine(1).crash();

  const seen = [2, 3].map(
    async (id) => (await fleet.node(id).replica('g').confirm()) && [...fleet.node(id).list('g').values],
  );

  t.deepEqual(await fleet.world.run(Promise.all(seen)), [
    ['first', 'second'],
    ['first', 'second'],
  ]);
});

for (const order of ['timers', 'input'] as const) {
  test(`a leader paused past an election gives no stale answer, whether it wakes to ${order} first`, async (t) => {
    const fleet = await sleepingGroup();
    const { process } = fleet.node(1);
    const stale = fleet.node(1).list('g');
    void stale.replica.confirm();
    await fleet.world.sleep(0.05);
    process.pause();
    await fleet.commit('g', ['second'], 0, [2, 3]);
    await fleet.world.sleep(10_000);
    const { term } = fleet.node(2).replica('g');

    const read = stale.replica.confirm().then((confirmed) => !confirmed || stale.values.includes('second'));
    process.resume(order);

    t.true(await fleet.world.run(read));
    await fleet.inSync('g', [1, 2, 3]);
    t.is(stale.replica.term, term);
  });
}

test('a hung disk moves sleeping leaders away, and deposes nobody from a follower', async (t) => {
  const fleet = await sleepingGroup();
  await fleet.createGroup('busy', [2, 1, 3]);

  fleet.machine(1).disk.stall();
  await fleet.commit('busy', ['touches the disk']);

  await fleet.leader('g', [2, 3], 6000);
  t.true(fleet.node(2).host.peer(1)?.unfit);
  t.like(fleet.node(2).replica('busy'), { leading: true, term: 1 });
  fleet.machine(1).disk.resume();
  await fleet.world.until(() => fleet.node(2).host.peer(1)?.unfit === false);
});

test('the better log wins when the preferred successor is behind', async (t) => {
  const fleet = await sleepingGroup();
  fleet.machine(2).crash();
  await fleet.commit('g', ['second']);
  await fleet.world.sleep(ASLEEP_MS);
  fleet.world.network.isolate(fleet.machine(2), [fleet.machine(1)]);
  await fleet.boot(2);

  fleet.machine(1).crash();

  t.is((await fleet.leader('g')).id, 3);
  await fleet.applied('g', ['first', 'second'], [2, 3]);
});

test('a leader that restarts before anyone suspects it is replaced with no client traffic', async (t) => {
  const fleet = await sleepingGroup();

  fleet.machine(1).losePower();
  await fleet.boot(1);

  t.is((await fleet.leader('g', undefined, 1000)).replica('g').term, 2);
});

test('a follower that missed the last entries catches up after the group has gone to sleep', async (t) => {
  const fleet = await sleepingGroup();
  fleet.machine(3).crash();
  const values = numbered(30);
  await fleet.commit('g', values, 100);
  await fleet.world.sleep(ASLEEP_MS);

  await fleet.boot(3);

  await t.notThrowsAsync(fleet.applied('g', ['first', ...values]));
});

test('after all nodes lose power, every replica applies the committed tail with no new write', async (t) => {
  const fleet = await sleepingGroup();
  await fleet.commit('g', ['last']);

  for (const id of fleet.founderIds) fleet.machine(id).losePower('none');
  for (const id of fleet.founderIds) await fleet.boot(id);

  await t.notThrowsAsync(fleet.applied('g', ['first', 'last']));
});

test('resigning hands every group over, and leaves no proposal’s fate unknown', async (t) => {
  const { fleet, groupIds } = await manyGroups(10);
  const leaving = fleet.node(1);
  const fates = groupIds.map((id) => leaving.list(id).propose('in flight'));

  await fleet.world.run(leaving.host.resign(), 200);

  t.true((await Promise.all(fates)).every(({ kind }) => kind === 'applied'));
  t.true(groupIds.every((id) => [2, 3].includes(leaving.replica(id).leader ?? 0)));
});

test('a node that has nobody to hand over to resigns at once', async (t) => {
  const fleet = await sleepingGroup(1);

  await t.notThrowsAsync(fleet.world.run(fleet.node(1).host.resign(), 50));
});

test('leadership returns to the preferred node once it is back in sync', async (t) => {
  const fleet = await sleepingGroup();
  const { voters } = fleet.node(1).replica('g').membership;
  fleet.place('g', voters, { preferredLeaders: [1, 3, 2] });
  fleet.machine(1).crash();
  t.is((await fleet.leader('g')).id, 3);

  await fleet.boot(1);

  t.like((await fleet.leader('g', [1], 3000)).replica('g'), { term: 3 });
});

test('groups whose ticks have slowed down still elect when their successor is gone too', async (t) => {
  const fleet = await Fleet.start({ size: 5, tuning: { groupsPerTick: 1 } });
  const groupIds = numbered(12, 'g');
  for (const groupId of groupIds) await fleet.createGroup(groupId);

  fleet.machine(1).crash();
  fleet.machine(2).losePower();

  for (const groupId of groupIds) t.true((await fleet.leader(groupId, [3, 4, 5], 30_000)).id > 2);
});

test('followers hear of the last of a quick run of commits well before a tick', async (t) => {
  const fleet = await sleepingGroup();
  const values = numbered(20, 'v');
  for (const value of values) await fleet.commit('g', [value]);

  await fleet.world.sleep(30);

  const applied = [1, 2, 3].map((id) => fleet.node(id).replica('g').appliedIndex);
  t.deepEqual(applied, Array(3).fill(fleet.node(1).replica('g').log.last.index));
});
