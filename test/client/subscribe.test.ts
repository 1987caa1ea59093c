import test from 'ava';
import type { Gap } from '../../src/client/api.ts';
import { collect, fill, follow, numbered, refusal, stored, story, texts } from './stories.ts';

const ONE_NODE = { nodes: 1 };

test('every start position, end and filter selects what it says', (t) =>
  story(ONE_NODE, async ({ client }) => {
    const records = numbered(10).map((value, at) => ({
      key: `k${at % 2}-${at}`,
      value,
      timestamp: 1000 + at,
      headers: { third: String(at % 3) },
    }));
    await client.append('t', records, { partition: 0 });
    t.deepEqual(await stored(client, { from: 'end' }), []);
    t.deepEqual(await stored(client, { from: { offsets: { 0: 7 } } }), ['7', '8', '9']);
    t.deepEqual(await stored(client, { from: { time: 1008 } }), ['8', '9']);
    t.deepEqual(await stored(client, { from: { offsets: { 0: 2 } }, until: { offsets: { 0: 4 } } }), [
      '2',
      '3',
    ]);
    t.deepEqual(await stored(client, { filter: { key: 'k1-3' } }), ['3']);
    t.deepEqual(await stored(client, { filter: { keyPrefix: 'k0', headers: { third: '0' } } }), ['0', '6']);
    t.deepEqual(await stored(client, { from: { last: 2 }, filter: { keyPrefix: 'k0' } }), ['6', '8']);
    t.like(await refusal(client.subscribe('t', { form: 'end' } as never)), { code: 'INVALID_REQUEST' });
    t.like(await refusal(client.subscribe(['t', 'typo'])), { code: 'TOPIC_NOT_FOUND' });
  }));

test('position is plain JSON that covers exactly the records handed over, for one topic or several', (t) =>
  story({ ...ONE_NODE, topic: { partitions: 2 } }, async ({ client }) => {
    await client.topics.create('u');
    await Promise.all([fill(client, numbered(5), 2), client.produce('u', { value: 'u' })]);
    for (const [topics, total] of [
      ['t', 10],
      [['t', 'u'], 11],
    ] as const) {
      const places: string[] = [];
      let from: undefined | 'start';
      while (places.length < total) {
        const subscription = await client.subscribe(topics, { from });
        for await (const { topic, partition, offset } of subscription) {
          places.push(`${topic} ${partition} ${offset}`);
          if (places.length % 3 === 0 || places.length === total) break;
        }
        from = JSON.parse(JSON.stringify(subscription.position()));
      }
      t.is(new Set(places).size, total);
      t.deepEqual(await collect(await client.subscribe(topics, { from, until: 'end' })), []);
    }
  }));

test('position moves past records that a filter hides, and does not carry over to a namesake', (t) =>
  story(ONE_NODE, async ({ client }) => {
    await fill(client, numbered(5));
    const subscription = await client.subscribe('t', { filter: { key: 'none' }, until: 'end' });
    await collect(subscription);
    t.like(subscription.position(), { offsets: { 0: 5 } });

    const live = follow(await client.subscribe('t'));
    await client.topics.delete('t');
    t.like(await live.ended, { code: 'TOPIC_DELETED' });
    await client.topics.create('t');
    await fill(client, numbered(9));
    t.like(await refusal(client.subscribe('t', { from: subscription.position() })), {
      code: 'TOPIC_DELETED',
    });
  }));

test('a subscriber sees no gap or repeat while its nodes crash and freeze', (t) =>
  story({}, async ({ client, cluster, tap }) => {
    const writer = await cluster.connect();
    await fill(writer, ['old']);
    const { seen } = follow(await client.subscribe('t', { from: 'end', creditBytes: 200 }));
    for (let round = 0; round < 4; round++) {
      const node = tap.subscribedAt;
      if (round % 2 === 0) node.crash();
      else node.process?.pause();
      for (const value of numbered(5, round * 5)) await fill(writer, [value]);
      await cluster.world.until(() => seen.length >= (round + 1) * 5);
      if (round % 2 === 0) await node.start();
      else node.process?.resume();
      await cluster.settle();
    }
    t.deepEqual(texts(seen), numbered(20));
  }));

test('with timers a minute late, writes go out and a subscription resumes at once', (t) =>
  story({}, async ({ client, cluster, tap }) => {
    cluster.clientProcess.minimumTimerMs = 60_000;
    const { seen } = follow(await client.subscribe('t', { creditBytes: 100 }));
    await cluster.world.sleep(300_000);
    t.is(tap.sent('subscribe').length, 1);

    const startedMs = cluster.world.nowMs;
    await fill(client, numbered(5));
    tap.subscribedAt.crash();
    for (const value of numbered(5, 5)) await fill(client, [value]);
    await cluster.world.until(() => seen.length === 10);
    t.deepEqual(texts(seen), numbered(10));
    t.true(cluster.world.nowMs - startedMs < 10_000);
  }));

test('a subscription resumes after the machine slept, and after a link that drops in mid-handshake', (t) =>
  story(ONE_NODE, async ({ client, cluster, tap }) => {
    const { world, clientProcess } = cluster;
    const { seen } = follow(await client.subscribe('t'));
    await fill(client, ['before']);
    clientProcess.pause();
    world.network.blackHole(world.network.connections(world.machine('client')));
    await fill(await cluster.connect({}, world.machine('other').boot()), ['asleep']);
    await world.sleep(600_000);

    const cut = new Set(['ping', 'subscribe']);
    tap.onRequest = ({ op }, socket) => tap.dialled.length > 1 && cut.delete(op) && socket.close();
    clientProcess.resume();
    await world.until(() => seen.length === 2);
    t.deepEqual([texts(seen), cut.size], [['before', 'asleep'], 0]);
  }));

test('an end stays where it was across a reconnect', (t) =>
  story(ONE_NODE, async ({ client, cluster, leader }) => {
    for (const value of numbered(6)) await fill(client, [value]);
    const subscription = await client.subscribe('t', { until: 'end', creditBytes: 1 });
    await fill(client, ['later']);
    cluster.world.network.reset(cluster.world.network.connections(leader.machine));
    t.deepEqual(texts(await collect(subscription)), numbered(6));
  }));

test('a loop that stands still is sent only its credit, and a record larger than that still arrives', (t) =>
  story(ONE_NODE, async ({ client, cluster, leader }) => {
    const values = numbered(20).map((value) => value.padEnd(5000));
    for (const value of values) await fill(client, [value]);
    const subscription = await client.subscribe('t', { until: 'end', creditBytes: 1000 });
    await cluster.world.sleep(5000);
    t.is(leader.machine.counts.deliveredRecords, 1);
    t.deepEqual(texts(await collect(subscription)), values);
  }));

test('records that are gone end the loop by name, or are told as a gap', (t) =>
  story(ONE_NODE, async ({ client }) => {
    await fill(client, numbered(6));
    await client.topics.trim('t', { partition: 0, before: 4 });
    const from = { offsets: { 0: 1 } };
    t.like(await refusal(stored(client, { from })), {
      code: 'OFFSET_OUT_OF_RANGE',
      lost: { from: 1, to: 4 },
    });
    const gaps: Gap[] = [];
    t.deepEqual(await stored(client, { from, onGap: (gap) => gaps.push(gap) }), ['4', '5']);
    t.deepEqual(gaps, [{ topic: 't', partition: 0, from: 1, to: 4 }]);
  }));

test('a live subscription takes up added partitions, and tells when it has caught up', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    await fill(client, ['old']);
    const news: unknown[] = [];
    const { seen } = follow(
      await client.subscribe('t', { onCaughtUp: ({ partition }) => news.push([partition, seen.length]) }),
    );
    await cluster.world.until(() => news.length === 1);
    await client.topics.alter('t', { partitions: 2 });
    await client.produce('t', { value: 'new' }, { partition: 1 });
    await cluster.world.until(() => seen.length === 2);
    t.deepEqual(
      [texts(seen), news[0]],
      [
        ['old', 'new'],
        [0, 1],
      ],
    );
  }));

test('a paused partition hands over nothing and holds up no other', (t) =>
  story({ ...ONE_NODE, topic: { partitions: 2 } }, async ({ client, cluster }) => {
    for (const value of numbered(10)) await fill(client, [value], 2);
    const subscription = await client.subscribe('t', { creditBytes: 200, until: 'end' });
    await cluster.world.sleep(100);
    subscription.pause({ partitions: [0] });
    const { seen, ended } = follow(subscription);
    await cluster.world.sleep(1000);
    t.deepEqual(
      seen.map(({ partition }) => partition),
      Array(10).fill(1),
    );
    subscription.resume();
    await ended;
    t.deepEqual(texts(seen.slice(10)), numbered(10));
  }));

test('after a seek the next record is the one asked for, also once the end has been sent', (t) =>
  story(ONE_NODE, async ({ client }) => {
    await fill(client, numbered(10));
    for (const until of ['end', undefined] as const) {
      const subscription = await client.subscribe('t', { until });
      const jumps = new Map([
        [2, 7],
        [8, 3],
        [4, 9],
      ]);
      const offsets: number[] = [];
      for await (const { offset } of subscription) {
        offsets.push(offset);
        if (offset === 9) break;
        if (!jumps.has(offset)) continue;
        subscription.seek({ partition: 0, offset: 0 });
        subscription.seek({ partition: 0, offset: jumps.get(offset) ?? 0 });
      }
      t.deepEqual(offsets, [0, 1, 2, 7, 8, 3, 4, 9]);
    }
    const subscription = await client.subscribe('t');
    subscription.seek({ partition: 0, offset: 99 });
    t.like(await refusal(collect(subscription)), { code: 'OFFSET_OUT_OF_RANGE' });
  }));

test('batches are bounded, and a waiting loop ends on close, on its signal, or when resuming takes too long', (t) =>
  story(ONE_NODE, async ({ client, leader }) => {
    await fill(client, numbered(5));
    const sizes: number[] = [];
    for await (const batch of (await client.subscribe('t', { until: 'end' })).batches({ maxRecords: 2 }))
      sizes.push(batch.length);
    t.deepEqual(sizes, [2, 2, 1]);

    const controller = new AbortController();
    const closing = await client.subscribe('t');
    const loops = [
      closing,
      await client.subscribe('t', { signal: controller.signal }),
      await client.subscribe('t', { resumeTimeoutMs: 3000 }),
    ].map(follow);
    await closing.close();
    controller.abort();
    leader.crash();
    const ends = await Promise.all(loops.map(({ ended }) => ended));
    t.deepEqual(
      ends.map((end) => (end as { code?: string } | undefined)?.code),
      [undefined, 'ABORTED', 'UNAVAILABLE'],
    );
  }));

test('each keeps every partition in order, and a stuck one starves no other', (t) =>
  story({ ...ONE_NODE, topic: { partitions: 3 } }, async ({ client, cluster }) => {
    for (const value of numbered(30)) await fill(client, [value], 3);
    const seen: string[][] = [[], [], []];
    const subscription = await client.subscribe('t', { until: 'end', creditBytes: 400 });
    await subscription.each(
      async (record) => {
        if (record.partition === 0)
          await cluster.world.until(() => seen[1]?.length === 30 && seen[2]?.length === 30);
        else await cluster.world.sleep(record.offset % 3);
        seen[record.partition]?.push(record.text() ?? '');
      },
      { concurrency: 3 },
    );
    t.deepEqual(seen, [numbered(30), numbered(30), numbered(30)]);
  }));

test('a loop that has fallen behind gets what came meanwhile as one list', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    const subscription = await client.subscribe('t');
    for (const value of numbered(20)) await client.produce('t', { value });
    await cluster.world.sleep(100);

    const { value: records } = await subscription.batches()[Symbol.asyncIterator]().next();
    t.deepEqual(texts(records), numbered(20));
  }));
