import test from 'ava';
import type { Transaction } from '../../src/client/api.ts';
import { FlotillaError } from '../../src/wire/errors.ts';
import { fill, numbered, refusal, stored, story, texts } from './stories.ts';

const topic = { partitions: 2 };
const both = (value) => (tx) => {
  for (const partition of [0, 1]) tx.produce('t', { value }, { partition });
};

test('a transaction gathers once, sends one request, and gives its writes in the order of the calls', (t) =>
  story({ topic }, async ({ cluster, client, tap }) => {
    const bytes = Uint8Array.of(97);
    let kept: Transaction;
    const { writes } = await client.transaction(async (tx) => {
      kept = tx;
      tx.append('t', [{ value: bytes }, { value: 'b', headers: { h: 'v' } }], {
        partition: 1,
        expectedOffset: 0,
      });
      bytes.fill(0);
      await cluster.world.sleep(60_000);
      tx.produce('t', { value: 'c' }, { partition: 0 });
    });
    t.deepEqual(writes, [
      { topic: 't', partition: 1, offset: 0, count: 2 },
      { topic: 't', partition: 0, offset: 0, count: 1 },
    ]);
    t.throws(() => kept.produce('t', { value: 'late' }), { message: /callback has returned/ });
    t.deepEqual(await client.transaction(() => {}), { writes: [] });
    t.is(tap.sent('transact').length, 1);
    t.deepEqual((await stored(client)).sort(), ['a', 'b', 'c']);
  }));

test('a callback that throws, or is given bad arguments, sends nothing', (t) =>
  story({ topic }, async ({ client, tap }) => {
    const own = new Error('changed my mind');
    const gather = (tx) => {
      both('x')(tx);
      throw own;
    };
    t.is(await client.transaction(gather).catch((error) => error), own);
    const subscription = await client.subscribe('t', { group: 'g' });
    await fill(client, ['in']);
    const { value: record } = await subscription[Symbol.asyncIterator]().next();
    for (const [message, bad, options] of [
      [
        /expectedKeyOffset is undefined/,
        (tx) => tx.append('t', [{ key: 'k' }], { expectedKeyOffset: undefined }),
      ],
      [/cannot have "expectedOfset"/, (tx) => tx.append('t', [{ value: '' }], { expectedOfset: 1 })],
      [/list of records/, (tx) => tx.append('t', [])],
      [/topic/, (tx) => tx.produce(5, { value: '' })],
      [/autoCommit: false/, (tx) => tx.markDone(subscription, record)],
      [/at most 1000/, (tx) => numbered(1001).map((value) => tx.produce('t', { value }))],
      [/at most 16777216 bytes/, (tx) => tx.produce('t', { value: new Uint8Array(2 ** 24) })],
      [/transactionId/, both('x'), { transactionId: '' }],
    ]) {
      const error = await refusal(client.transaction(bad, options));
      t.regex(error.message, message);
      t.is(error.outcome, 'not-written');
    }
    t.deepEqual(tap.sent('transact'), []);
  }));

test('a transaction whose answer is lost is sent again, and written once', (t) =>
  story({ topic }, async ({ client, tap }) => {
    await client.transaction(both('first'));
    tap.onRequest = ({ op, attempt }, socket) => op === 'transact' && attempt < 3 && socket.close(1000, '');
    await client.transaction(both('second'));
    const sent = tap.sent('transact');
    t.deepEqual(
      sent.map(({ sequence, attempt }) => [sequence, attempt].join()),
      ['0,1', '1,1', '1,2', '1,3'],
    );
    t.is(new Set(sent.map(({ transactionId }) => transactionId)).size, 1);
    t.deepEqual(await stored(client, { partitions: [1] }), ['first', 'second']);
  }));

test('a given id is judged afresh after a failure, and gives its first result to another client', (t) =>
  story({ topic }, async ({ cluster, client }) => {
    const gather = (tx) => tx.append('t', [{ value: 'x' }], { partition: 0, expectedOffset: 1 });
    const options = { transactionId: 'order-7' };
    t.like(await refusal(client.transaction(gather, options)), { code: 'OFFSET_MISMATCH', write: 0 });
    await fill(client, ['plain']);
    cluster.clientProcess.machine.wallSkewMs = -3_600_000;
    const first = await client.transaction(gather, options);
    await cluster.world.sleep(5000);
    t.deepEqual(await (await cluster.connect()).transaction(gather, options), first);
    t.is((await refusal(client.transaction(both('other'), options))).code, 'SEQUENCE_REUSED');
    t.deepEqual(await stored(client), ['plain', 'x']);
  }));

test('doubt ends as unknown after five minutes, and a transaction that never left as not written after 30 s', (t) =>
  story({ topic }, async ({ cluster, client, tap }) => {
    const { world } = cluster;
    const timed = async () => {
      const startMs = world.nowMs;
      const { outcome } = await refusal(client.transaction(both('x')));
      return [outcome, Math.round((world.nowMs - startMs) / 1000)];
    };
    tap.onRequest = ({ op }) => op === 'transact' && cluster.nodes.map((node) => node.crash());
    t.deepEqual(await timed(), ['unknown', 300]);
    t.deepEqual(await timed(), ['not-written', 30]);
  }));

test('closing waits for a transaction under way, and refuses later ones', (t) =>
  story({ topic }, async ({ cluster, client }) => {
    const running = client.transaction(both('x'));
    await client.close();
    t.is((await running).writes.length, 2);
    t.like(await refusal(client.transaction(both('y'))), { code: 'CLOSED', outcome: 'not-written' });
    t.deepEqual(await stored(await cluster.connect()), ['x', 'x']);
  }));

test('a pipeline writes each result once while its workers and the brokers are killed', (t) =>
  story({ topic }, async ({ cluster, client }) => {
    const { world } = cluster;
    await client.topics.create('in', { partitions: 3 });
    await Promise.all(numbered(90).map((value) => client.produce('in', { key: value, value })));
    let handled = 0;
    const work = async (process) => {
      const worker = await cluster.connect({}, process);
      const inputs = await worker.subscribe('in', { group: 'g', autoCommit: false, sessionTimeoutMs: 2000 });
      for await (const record of inputs) {
        await worker.transaction((tx) => {
          tx.produce('t', { key: record.key, value: record.value });
          tx.markDone(inputs, record);
          handled++;
        });
      }
    };
    for (const [round, node] of cluster.nodes.entries()) {
      const process = world.machine(`worker${round}`).boot();
      work(process).catch(() => {});
      await world.until(() => handled >= 20 * (round + 1));
      node.crash();
      await world.until(() => handled >= 20 * (round + 1) + 10);
      await world.sleep(round + 1);
      process.kill();
      await node.start();
      await cluster.settle();
    }
    work(cluster.clientProcess).catch(() => {});
    await world.sleep(20_000);
    t.deepEqual((await stored(client)).sort(), numbered(90).sort());
  }));

test('a position that another process has moved since the assignment is not committed over, and reading goes on from it', (t) =>
  story({ topic }, async ({ cluster, client }) => {
    await fill(client, numbered(4));
    const inputs = await client.subscribe('t', { group: 'g', autoCommit: false });
    const batches = inputs.batches();
    const { value: records } = await batches.next();
    const late = { group: 'g', topic: 't', partition: 0, next: 2, epoch: records[0].epoch };
    await cluster.json(1).request('transact', { transactionId: 'predecessor', commits: [late] });
    const error = await refusal(client.transaction((tx) => tx.markDone(inputs, records[3])));
    t.like(error, { code: 'FENCED', outcome: 'not-written', actual: 2 });
    const { value: rest } = await batches.next();
    t.deepEqual(texts(rest), ['2', '3']);
    await client.transaction((tx) => tx.markDone(inputs, rest[1]));
    t.is((await client.groups.describe('g')).partitions[0].committed, 4);
  }));

test('transfers that race in both directions lose no update, and never deadlock', (t) =>
  story({ topic: { partitions: 4, config: { 'index.keys': true } } }, async ({ cluster, client }) => {
    const accounts = ['ada', 'bo', 'cy'];
    await Promise.all(accounts.map((key) => client.produce('t', { key, value: '100' })));
    const transfer = async (teller, keys): Promise<unknown> => {
      const records = await Promise.all(keys.map((key) => teller.get('t', key)));
      const gather = (tx) => {
        for (const [at, record] of records.entries()) {
          const value = String(record.json() + (at === 0 ? -1 : 1));
          tx.append('t', [{ key: record.key, value }], { expectedKeyOffset: record.offset });
        }
      };
      return teller.transaction(gather).catch((error) => {
        if (error.code !== 'OFFSET_MISMATCH') throw error;
        return transfer(teller, keys);
      });
    };
    const routes = ['ada bo', 'bo ada', 'ada cy', 'bo cy'].map(async (route) => {
      const teller = await cluster.connect();
      for (const _ of numbered(10)) await transfer(teller, route.split(' '));
    });
    await Promise.all(routes);
    t.deepEqual(texts(await Promise.all(accounts.map((key) => client.get('t', key)))), ['90', '90', '120']);
    t.is((await stored(client)).length, 3 + 2 * 40);
    const own = await refusal(client.transaction(twice));
    t.like(own, { code: 'OFFSET_MISMATCH', write: 1 });
  }));

/** The second condition is judged against the first write. */
function twice(tx) {
  for (const value of ['a', 'b']) tx.append('t', [{ key: 'new', value }], { expectedKeyOffset: -1 });
}

const grants = [
  { allow: ['read', 'write', 'admin'], topic: '*' },
  { allow: ['admin'], cluster: true },
];

for (const [next, outcome] of [
  ['ann 2', undefined],
  ['bob', 'unknown'],
]) {
  test(`a transaction in doubt is written once though its token changes from ann's to "${next}"`, (t) => {
    let token = 'ann';
    const verify = async (shown) => {
      if (shown !== token && shown !== 'root') throw new FlotillaError('UNAUTHENTICATED', 'it has expired');
      return { subject: shown.split(' ')[0], expiresAtMs: Number.MAX_SAFE_INTEGER, grants };
    };
    const options = { nodes: 1, topic, access: { verify }, token: 'root', client: { token: () => token } };
    return story(options, async ({ client, tap }) => {
      await client.transaction(both('first'));
      tap.onRequest = (_, socket) => {
        tap.onRequest = undefined;
        token = next;
        socket.close(1000, '');
      };
      const error = await client.transaction(both('second')).catch((failure) => failure);
      await client.transaction(both('third'));
      t.deepEqual(await stored(client, { partitions: [1] }), ['first', 'second', 'third']);
      t.is(error.outcome, outcome);
    });
  });
}

test('a write without a condition that runs out of time is not blamed on the conflict of one before it', (t) =>
  story({}, async ({ client, cluster, leader }) => {
    let lone = leader;
    let name = '';
    for (let count = 0; lone === leader; count++) {
      name = `lone-${count}`;
      await client.topics.create(name, { replicas: 1 });
      lone = await cluster.leader(cluster.groupOf(name));
    }
    await client.transaction((tx) => tx.produce('t', { value: 'first' }));
    lone.crash();
    await cluster.world.sleep(3000);
    // It stays open in `t` while it waits for the other topic.
    const stuck = client.transaction((tx) => {
      tx.produce('t', { value: 'open' });
      tx.produce(name, { value: 'never' });
    });
    stuck.catch(() => {});
    await cluster.world.sleep(500);
    const conditional = client.append('t', [{ value: 'if' }], { expectedOffset: 1, timeoutMs: 1000 });
    const behind = refusal(client.append('t', [{ value: 'plain' }], { timeoutMs: 500 }));
    t.like(await refusal(conditional), { code: 'CONFLICT', outcome: 'not-written' });
    t.like(await behind, { code: 'TIMEOUT' });

    cluster.world.network.block(leader.machine, cluster.world.machine('client'));
    t.like(await refusal(client.append('t', [{ value: 'later' }], { timeoutMs: 100 })), { code: 'TIMEOUT' });
  }));
