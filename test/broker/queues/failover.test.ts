import test from 'ava';
import { SimCluster } from '../../sim/cluster.ts';
import { Disaster } from '../../sim/run/disaster.ts';
import { numbered, refusal, values } from '../stories.ts';
import {
  ALONE,
  add,
  describe,
  drain,
  notBefore,
  restartAll,
  SHARD,
  settle,
  take,
  wallMs,
  withQueue,
} from './stories.ts';

test('acknowledgements, attempts and due times outlast a restart of all nodes', (t) =>
  withQueue({}, async ({ cluster, admin }) => {
    await add(admin, ['a1', 'a2', 'b1', 'b2', 'c1']);
    await add(admin, ['d1'], notBefore(wallMs(cluster) + 60_000));
    const [a1, b1] = await take(admin);
    await settle(admin, a1);
    await settle(admin, b1, 'retry', { delayMs: 40_000 });
    const client = await restartAll(cluster);
    t.deepEqual(values(await drain(client)).sort(), ['a2', 'c1']);
    t.like(await describe(client), { retrying: 1, delayed: 1, waiting: 1 });
    await cluster.world.sleep(60_000);
    const late = (await drain(client)).map(({ value, attempt }) => `${value} ${attempt}`);
    t.deepEqual(late, ['b1 2', 'd1 1', 'b2 1']);
  }));

test('a state that is too large to copy is read back from the checkpoint', (t) =>
  withQueue(
    { ...ALONE, tuning: { store: { checkpointMs: 500 } } },
    async ({ cluster, admin, world, dispatcher }) => {
      await add(admin, numbered(17_000), notBefore(wallMs(cluster) + 60_000));
      await world.sleep(5_000);
      const { snapshot, last } = dispatcher.broker.host.replica(SHARD).log;
      t.true(snapshot.index === last.index && snapshot.state.length > 64 * 1024);
      const client = await restartAll(cluster);
      t.like(await describe(client), { delayed: 17_000 });
      await world.sleep(60_000);
      t.deepEqual(values(await drain(client)), numbered(17_000));
    },
  ));

test('a new leader hands out the jobs in hand again with no attempt spent, and knows which were settled', (t) =>
  withQueue({}, async ({ cluster, admin, dispatcher }) => {
    await add(admin, ['a1', 'a2', 'b1', 'b2']);
    const [a1, b1] = await take(admin);
    await settle(admin, a1);
    const client = cluster.json(cluster.others(dispatcher)[0]);
    dispatcher.crash();
    t.deepEqual(await settle(client, [a1, b1]), ['ok', 'FENCED']);
    const jobs = await drain(client, 5_000);
    t.deepEqual(jobs.map(({ value, attempt }) => `${value} ${attempt}`).sort(), ['a2 1', 'b1 1', 'b2 1']);
  }));

test('a leader that is cut off hands out nothing, and answers no acknowledgement', (t) =>
  withQueue({}, async ({ cluster, admin, dispatcher }) => {
    await add(admin, ['a1', 'b1']);
    const stranded = cluster.json(dispatcher);
    const [{ receipt }] = await take(stranded, { max: 1 });
    cluster.isolate(dispatcher);
    const refusals = await Promise.all([
      refusal(take(stranded, { timeoutMs: 3_000 })),
      refusal(
        stranded.request('settle', { queue: 'q', jobs: [{ receipt, action: 'ack' }], timeoutMs: 3_000 }),
      ),
    ]);
    t.true(refusals.every(({ retryable }) => retryable));
    t.deepEqual(values(await drain(cluster.json(cluster.others(dispatcher)[0]), 5_000)), ['a1', 'b1']);
  }));

test('a queue that is loaded a row at a time keeps every job and its order', (t) =>
  withQueue({ queues: { rowsPerSlice: 1, offsetsPerKey: 2 } }, async ({ cluster, admin }) => {
    const keys = [...'abcdefgh'];
    for (const round of [0, 1, 2, 3, 4, 5])
      await add(
        admin,
        keys.map((key) => key + round),
        round % 3 === 2 ? notBefore(1) : {},
      );
    await settle(admin, await take(admin));
    const jobs = await drain(await restartAll(cluster));
    for (const key of keys)
      t.deepEqual(
        values(jobs.filter((job) => job.key === key)),
        numbered(5, 1).map((round) => key + round),
      );
  }));

test('a replica that was away gets the queue from a snapshot, and can lead it', (t) =>
  withQueue(
    { tuning: { store: { stateSegmentBytes: 512, checkpointMs: 500 } } },
    async ({ cluster, world, dispatcher }) => {
      const [away] = cluster.others(dispatcher);
      const client = cluster.json(dispatcher);
      away.crash();
      away.wipe();
      await add(client, ['a1', 'a2', ...numbered(40)]);
      await add(client, ['b1'], notBefore(wallMs(cluster) + 3_600_000));
      await settle(client, await take(client, { max: 1 }), 'retry', { delayMs: 3_600_000 });
      for (const _ of numbered(40)) await settle(client, await take(client, { max: 1 }));
      await world.sleep(5_000);
      await away.start();
      await cluster.settle();
      t.true(away.broker.host.replica(SHARD).log.base.index > 0);
      await Promise.all(cluster.others(away).map(({ broker }) => broker.resign()));
      await cluster.leader(SHARD, [away]);
      t.like(await describe(cluster.json(away)), {
        waiting: 1,
        retrying: 1,
        delayed: 1,
        blocked: 1,
        active: 0,
      });
    },
  ));

test('after a forced recovery that cuts its partition short, a queue passes over none of the new jobs', (t) => {
  const cluster = new SimCluster({ tuning: { controller: { queueShards: 1 } } });
  const disaster = new Disaster(cluster);
  return cluster.world.run(async () => {
    await disaster.open();
    await disaster.create('t', 1);
    const admin = cluster.json(1);
    await admin.request('createQueue', { name: 'q', topic: 't' });
    await cluster.settle();
    await add(admin, ['a1', 'a2']);
    await add(admin, ['a3'], notBefore(1));
    const home = await cluster.leader(cluster.groupOf('t'));
    await disaster.spare(home);
    await add(admin, ['a4', 'b1', 'b2', '1']);
    await add(admin, ['a5'], notBefore(1));
    await add(admin, ['c1'], notBefore(wallMs(cluster) + 3_600_000));
    t.like(await describe(admin), { waiting: 8, delayed: 1 });
    await cluster.world.sleep(1_000);
    await disaster.spare(cluster.others(home)[0]);
    disaster.strike();
    await disaster.recoverAll();
    await disaster.start();
    await cluster.settle();

    const client = cluster.json(home);
    await describe(client);
    await add(client, ['b3', 'a6', '2', '3']);
    const jobs = values(await drain(client));
    t.deepEqual(jobs.toSorted(), ['2', '3', 'a1', 'a2', 'a3', 'a6', 'b3']);
    t.deepEqual(
      jobs.filter((value) => value.startsWith('a')),
      ['a1', 'a2', 'a3', 'a6'],
    );
    t.like(await describe(client), { lost: 6, waiting: 0, delayed: 0, blocked: 0 });
  }, 3_600_000);
});

test("a leap of the brokers' time cuts no backoff short", (t) =>
  withQueue({ tuning: { host: { clockSettleMs: 2_000 } } }, async ({ cluster, admin, world }) => {
    await add(admin, ['a1']);
    const jobs = await take(admin);
    for (const { machine } of cluster.nodes) machine.wallSkewMs = 7_200_000;
    await settle(admin, jobs, 'retry', { delayMs: 20_000 });
    await world.sleep(19_000);
    t.deepEqual(await take(admin), []);
    t.deepEqual(values(await take(admin, { waitMs: 2_000 })), ['a1']);
  }));

test("a backoff that began while the brokers' time lagged is whole under the next leader", (t) =>
  withQueue({ tuning: { host: { clockSettleMs: 2_000 } } }, async ({ cluster, admin, dispatcher, world }) => {
    await add(admin, ['a1']);
    const jobs = await take(admin);
    for (const { machine } of cluster.nodes) machine.wallSkewMs = 5_000;
    await settle(admin, jobs, 'retry', { delayMs: 20_000 });
    dispatcher.machine.crash();
    await world.sleep(19_000);
    const worker = cluster.json(cluster.others(dispatcher)[0]);
    t.deepEqual(await take(worker), []);
    t.deepEqual(values(await take(worker, { waitMs: 2_000 })), ['a1']);
  }));

test('a leader whose clock is a year ahead holds no retry back, under itself or its successor', (t) =>
  withQueue({}, async ({ cluster, admin, dispatcher, world }) => {
    await add(admin, ['a1']);
    dispatcher.machine.wallSkewMs = 365 * 86_400_000;
    await settle(admin, await take(admin), 'retry', { delayMs: 1_000 });
    const again = await take(admin, { waitMs: 1_200 });
    t.deepEqual(values(again), ['a1']);
    await settle(admin, again, 'retry', { delayMs: 1_000 });
    dispatcher.machine.crash();
    await world.sleep(3_000);
    t.deepEqual(values(await take(cluster.json(cluster.others(dispatcher)[0]))), ['a1']);
  }));

test("a fall of the brokers' time makes no backoff longer", (t) =>
  withQueue({ tuning: { host: { clockSettleMs: 2_000 } } }, async ({ cluster, admin, world }) => {
    await add(admin, ['a1']);
    await settle(admin, await take(admin), 'retry', { delayMs: 5_000 });
    for (const { machine } of cluster.nodes) machine.wallSkewMs = -7_200_000;
    await world.sleep(4_500);
    t.deepEqual(await take(admin), []);
    t.deepEqual(values(await take(admin, { waitMs: 1_000 })), ['a1']);
  }));

test('once compaction has hidden jobs, a turn is stored before its job goes out, as the next leader may see more', (t) =>
  withQueue(
    { config: { 'cleanup.policy': 'compact', 'segment.ms': '1000' } },
    async ({ admin, world, dispatcher }) => {
      for (const name of ['a1', 'a2', 'b1']) {
        await add(admin, [name]);
        await world.sleep(20_000);
      }
      await admin.request('createQueue', { name: 'late', topic: 't' });
      await world.sleep(1000);
      t.deepEqual(values(await take(admin, { queue: 'late' })), ['a2', 'b1']);
      await admin.request('deleteQueue', { name: 'q' });
      const { log } = dispatcher.broker.host.replica(SHARD);
      const before = log.last.index;
      await add(admin, ['c1']);
      t.deepEqual(values(await take(admin, { queue: 'late', waitMs: 1000 })), ['c1']);
      t.true(log.last.index > before);
    },
  ));
