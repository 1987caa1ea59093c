import test from 'ava';
import type {
  Client,
  ConsumedRecord,
  Revoked,
  SubscribeOptions,
  Subscription,
} from '../../src/client/api.ts';
import type { SimCluster } from '../sim/cluster.ts';
import { fill, follow, numbered, refusal, stored, story, texts } from './stories.ts';

const ONE_NODE = { nodes: 1 };

async function committed(client: Client): Promise<(number | null)[]> {
  return (await client.groups.describe('g')).partitions.map((partition) => partition.committed);
}

async function first(subscription: Subscription): Promise<ConsumedRecord> {
  return (await subscription[Symbol.asyncIterator]().next()).value;
}

/** A member on a machine of its own, whose handler takes `handleMs`. */
async function member(
  cluster: SimCluster,
  name: string,
  handled: string[],
  options: SubscribeOptions = {},
  handleMs = 5,
) {
  const process = cluster.world.machine(name).boot();
  const client = await cluster.connect({}, process);
  const subscription = await client.subscribe('t', { group: 'g', ...options });
  const loop = async (): Promise<void> => {
    for await (const { partition, offset } of subscription) {
      handled.push(`${partition}:${offset}`);
      await cluster.world.sleep(handleMs);
    }
  };
  return { process, client, subscription, ended: loop() };
}

test('no record is handled twice or skipped across joins and leaves during a backlog', (t) =>
  story({ topic: { partitions: 6 } }, async ({ client, cluster }) => {
    await fill(client, numbered(100), 6);
    const handled: string[] = [];
    const after = (count: number): Promise<void> => cluster.world.until(() => handled.length >= count);
    const one = await member(cluster, 'a', handled);
    await after(50);
    const two = await member(cluster, 'b', handled);
    await after(150);
    const three = await member(cluster, 'c', handled);
    await after(300);
    await one.client.close();
    await after(400);
    await two.subscription.close();
    await after(600);
    await three.client.close();
    await Promise.all([one.ended, two.ended, three.ended]);
    t.deepEqual([handled.length, new Set(handled).size], [600, 600]);
    t.deepEqual(await committed(client), Array(6).fill(100));
    t.is((await stored(client, { group: 'another' })).length, 600);
  }));

test('leaving the loop commits what is done, and never the record in hand', (t) =>
  story(ONE_NODE, async ({ client }) => {
    await fill(client, numbered(10));
    for await (const { offset } of await client.subscribe('t', { group: 'g' })) if (offset === 2) break;
    t.deepEqual(await committed(client), [2]);

    const failing = await client.subscribe('t', { group: 'g' });
    await t.throwsAsync(
      failing.each(({ offset }) => offset === 4 && Promise.reject(new Error('boom'))),
      { message: 'boom' },
    );
    t.deepEqual(await committed(client), [4]);

    const closing = await client.subscribe('t', { group: 'g' });
    for await (const { offset } of closing) if (offset === 6) await closing.close();
    t.deepEqual(await committed(client), [6]);
    t.deepEqual(await stored(client, { group: 'g' }), numbered(4, 6));
    t.like(await client.groups.describe('g'), { kind: 'empty', partitions: [{ committed: 10, lag: 0 }] });
  }));

test('without autoCommit only commit counts, and it covers the earlier offsets', (t) =>
  story(ONE_NODE, async ({ client }) => {
    await fill(client, numbered(10));
    const subscription = await client.subscribe('t', { group: 'g', autoCommit: false, until: 'end' });
    const records: ConsumedRecord[] = [];
    for await (const record of subscription) {
      records.push(record);
      if (record.offset !== 5) continue;
      await subscription.commit(record);
      await subscription.commit(records[1] as ConsumedRecord);
      t.deepEqual(await committed(client), [6]);
    }
    t.deepEqual(await committed(client), [6]);
    await refusal(subscription.commit(records[9] as ConsumedRecord));
    t.like(await refusal((await client.subscribe('t')).commit(records[0] as ConsumedRecord)), {
      code: 'INVALID_REQUEST',
    });
  }));

test('a handler that takes minutes keeps its partition', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    await fill(client, numbered(2));
    const [handled, revoked]: [string[], Revoked[]] = [[], []];
    const slow = await member(
      cluster,
      'a',
      handled,
      { until: 'end', onRevoke: (event) => revoked.push(event) },
      120_000,
    );
    await slow.ended;
    t.deepEqual(handled, ['0:0', '0:1']);
    t.deepEqual(
      revoked.map(({ lost }) => lost),
      [false],
    );
  }));

test('onAssign and onRevoke are awaited, and the next owner waits for them', (t) =>
  story({ ...ONE_NODE, topic: { partitions: 2 } }, async ({ client, cluster }) => {
    await fill(client, ['x'], 2);
    const log: string[] = [];
    const epochs: number[] = [];
    const callbacks = (name: string): SubscribeOptions => ({
      onAssign: async ({ epoch }) => {
        epochs.push(epoch);
        if (name === 'a') await cluster.world.sleep(1000);
        log.push(`${name} assigned`);
      },
      onRevoke: async () => {
        await cluster.world.sleep(1000);
        log.push(`${name} revoked`);
      },
    });
    await member(cluster, 'a', log, callbacks('a'));
    await cluster.world.until(() => log.length === 4);
    await member(cluster, 'b', log, callbacks('b'));
    await cluster.world.sleep(5000);
    t.is(log[0], 'a assigned');
    t.deepEqual(log.slice(4), ['a revoked', 'b assigned']);
    t.true(Number(epochs[2]) > Math.min(...epochs));
  }));

test('onAssign may name an offset kept elsewhere, and its failure is thrown from the loop', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    await fill(client, numbered(10));
    const onAssign = async (): Promise<number> => cluster.world.sleep(500).then(() => 7);
    t.deepEqual(await stored(client, { group: 'g', onAssign }), ['7', '8', '9']);
    t.deepEqual(await stored(client, { group: 'g', onAssign }), ['7', '8', '9']);
    await t.throwsAsync(stored(client, { group: 'g', onAssign: () => Promise.reject(new Error('boom')) }), {
      message: 'boom',
    });
  }));

test('a member whose node dies keeps its partitions, and goes on from where it was', (t) =>
  story({}, async ({ client, cluster, tap }) => {
    await fill(client, numbered(5));
    const events: string[] = [];
    const subscription = await client.subscribe('t', {
      group: 'g',
      autoCommit: false,
      onAssign: () => void events.push('assigned'),
      onRevoke: () => events.push('revoked'),
    });
    const { seen } = follow(subscription);
    await cluster.world.until(() => seen.length === 5);
    tap.subscribedAt.crash();
    const commit = subscription.commit(seen[2] as ConsumedRecord);
    await fill(client, numbered(5, 5));
    await Promise.all([commit, cluster.world.until(() => seen.length >= 10)]);
    t.deepEqual([texts(seen), events, await committed(client)], [numbered(10), ['assigned'], [3]]);
  }));

test('a frozen member loses its partition as an event, its commit is fenced, and it works on', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    await fill(client, numbered(3));
    const [handled, revoked]: [string[], Revoked[]] = [[], []];
    const frozen = await member(cluster, 'a', handled, {
      autoCommit: false,
      onRevoke: (event) => revoked.push(event),
    });
    await cluster.world.until(() => handled.length === 3);
    frozen.process.pause();
    const successor = await client.subscribe('t', { group: 'g' });
    const record = await first(successor);
    t.is(record.offset, 0);

    frozen.process.resume();
    t.like(await refusal(frozen.subscription.commit({ topic: 't', partition: 0, offset: 2 })), {
      code: 'FENCED',
    });
    await cluster.world.until(() => revoked.length === 1);
    t.like(revoked[0], { partition: 0, lost: true });
    await successor.commit(record);
    await successor.close();
    await cluster.world.until(() => handled.length === 5);
    t.deepEqual(handled.slice(3), ['0:1', '0:2']);
  }));

test('a member that holds on past its release timeout loses the partition', (t) =>
  story({ ...ONE_NODE, topic: { partitions: 2 } }, async ({ client, cluster }) => {
    await fill(client, ['x'], 2);
    const revoked: Revoked[] = [];
    const stuck = await client.subscribe('t', {
      group: 'g',
      releaseTimeoutMs: 2000,
      onRevoke: (event) => revoked.push(event),
    });
    const inHand = [await first(stuck), await first(stuck)];
    const handled: string[] = [];
    await member(cluster, 'b', handled);
    await cluster.world.until(() => handled.length === 1 && revoked.length === 1);
    t.true(revoked[0]?.lost);
    const late = inHand.find(({ partition }) => partition === revoked[0]?.partition) as ConsumedRecord;
    t.like(await refusal(stuck.commit(late)), { code: 'FENCED' });
    t.is(stuck.assignment().length, 1);
  }));

test('a subscription to several topics is one member, and a group can be rewound and deleted once empty', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    await client.topics.create('u');
    await Promise.all([fill(client, numbered(3)), client.produce('u', { value: 'u' })]);
    const subscription = await client.subscribe(['t', 'u'], { group: 'g' });
    const { seen } = follow(subscription);
    await cluster.world.until(() => seen.length === 4);
    await cluster.world.sleep(500);
    t.deepEqual(await client.groups.list(), [{ name: 'g', kind: 'native', members: 1 }]);
    t.deepEqual(await committed(client), [3, 1]);
    t.like(await refusal(client.groups.seek('g', { topic: 't', to: 'start' })), { code: 'GROUP_IN_USE' });

    await subscription.close();
    await client.groups.seek('g', { topic: 't', to: { last: 1 } });
    t.deepEqual(await stored(client, { group: 'g' }), ['2']);
    await client.groups.delete('g');
    t.deepEqual(await client.groups.list(), []);
  }));
