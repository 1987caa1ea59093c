import test from 'ava';
import type { Claims } from '../../src/broker/access/access.ts';
import { FlotillaError } from '../../src/wire/errors.ts';
import { SimCluster } from '../sim/cluster.ts';
import { fill, follow, numbered, refusal, Tap, texts } from './stories.ts';

const LIFETIME_MS = 10_000;

/** A token is the time at which it expires. */
async function verify(token: string): Promise<Claims> {
  if (!/^\d+$/.test(token)) throw new FlotillaError('UNAUTHENTICATED', 'the token is not valid');
  return { expiresAtMs: Number(token), grants: [{ allow: ['read', 'write', 'admin'], topic: '*' }] };
}

function guarded(tell: (cluster: SimCluster, issue: () => string) => Promise<void>): Promise<void> {
  const cluster = new SimCluster({ nodes: 1, access: { verify } });
  return cluster.world.run(async () => {
    await cluster.node(1).start();
    const issue = (): string => String(Math.floor(cluster.world.wallMs) + LIFETIME_MS);
    await (await cluster.connect({ token: issue })).topics.create('t');
    await tell(cluster, issue);
  });
}

for (const [timers, minimumTimerMs] of [
  ['on time', 0],
  ['a minute late', 60_000],
] as const) {
  test(`a token function keeps a subscription and writes going on one connection, with timers ${timers}`, (t) =>
    guarded(async (cluster, issue) => {
      cluster.clientProcess.minimumTimerMs = minimumTimerMs;
      const tap = new Tap(cluster);
      const client = await tap.connect({ token: async () => issue() });
      const { seen } = follow(await client.subscribe('t'));
      for (const value of numbered(6)) await Promise.all([fill(client, [value]), cluster.world.sleep(7000)]);
      t.deepEqual(texts(seen), numbered(6));
      t.is(tap.dialled.length, 1);
      t.is(tap.sent('subscribe').length === 1, minimumTimerMs === 0);
    }));
}

test('without a way to renew it, an expired token ends the loop and refuses writes', (t) =>
  guarded(async (cluster, issue) => {
    const fixed = issue();
    const clients = await Promise.all([fixed, () => fixed].map((token) => cluster.connect({ token })));
    const subscriptions = await Promise.all(clients.map((client) => client.subscribe('t')));
    for (const { ended } of subscriptions.map(follow)) t.like(await ended, { code: 'UNAUTHENTICATED' });
    for (const client of clients) {
      t.like(await refusal(client.produce('t', { value: '' })), {
        code: 'UNAUTHENTICATED',
        outcome: 'not-written',
      });
    }
  }));

test('a token function that fails for a while only delays the subscription', (t) =>
  guarded(async (cluster, issue) => {
    let away = false;
    const client = await cluster.connect({
      token: () => (away ? Promise.reject(new Error('away')) : issue()),
    });
    const { seen } = follow(await client.subscribe('t'));
    away = true;
    await cluster.world.sleep(2 * LIFETIME_MS);
    away = false;
    await fill(client, ['back']);
    await cluster.world.until(() => seen.length === 1);
    t.deepEqual(texts(seen), ['back']);
  }));

test('a bad token fails connect at once, and a missing one the first call', (t) =>
  guarded(async (cluster) => {
    const startedMs = cluster.world.nowMs;
    t.like(await refusal(cluster.connect({ token: 'bad' })), { code: 'UNAUTHENTICATED', retryable: false });
    t.like(await refusal((await cluster.connect()).produce('t', { value: '' })), { code: 'UNAUTHENTICATED' });
    t.true(cluster.world.nowMs - startedMs < 1000);
  }));

for (const op of ['produce', 'createTopic'] as const) {
  test(`a ${op} that times out after its token was renewed does not blame the token`, (t) =>
    guarded(async (cluster, issue) => {
      const { machine, process } = cluster.node(1);
      const tap = new Tap(cluster);
      const client = await tap.connect({ token: () => String(Number(issue()) + machine.wallSkewMs) });
      await fill(client, ['first']);
      let attempts = 0;
      tap.onRequest = (request) => {
        if (request.op === op && ++attempts === 2) process.pause();
      };
      machine.wallSkewMs = 2 * LIFETIME_MS;
      const limits = { timeoutMs: 900 };
      const call =
        op === 'produce' ? client.produce('t', { value: '' }, limits) : client.topics.create('u', limits);
      t.like(await refusal(call), { code: 'TIMEOUT', outcome: 'unknown' });
    }));

  test(`a ${op} that times out while its token is being renewed does not blame the token`, (t) =>
    guarded(async (cluster, issue) => {
      const { machine } = cluster.node(1);
      const token = async (): Promise<string> => {
        if (machine.wallSkewMs > 0) await cluster.world.sleep(2000);
        return String(Number(issue()) + machine.wallSkewMs);
      };
      const client = await new Tap(cluster).connect({ token });
      await fill(client, ['first']);
      machine.wallSkewMs = 2 * LIFETIME_MS;
      const limits = { timeoutMs: 900 };
      const call =
        op === 'produce' ? client.produce('t', { value: '' }, limits) : client.topics.create('u', limits);
      t.like(await refusal(call), { code: 'TIMEOUT', outcome: 'not-written' });
    }));
}
