import test from 'ava';
import { connectWith } from '../../src/client/connect.ts';
import { socketUrl } from '../../src/client/transport/addresses.ts';
import { ProtoServerCodec } from '../../src/wire/proto-server.ts';
import { PROTO_PROTOCOL } from '../../src/wire/protocols.ts';
import type { Request } from '../../src/wire/requests.ts';
import { simulate } from '../sim/cluster.ts';
import { fill, follow, numbered, refusal, stored, story, Tap, texts } from './stories.ts';

test('an address may be bare, or an http or https URL', (t) => {
  t.deepEqual(
    ['a:1', '[::1]:2', 'http://a:1/', 'https://a/log', 'wss://a:443', 'ftp://a', 'a b'].map(socketUrl),
    ['ws://a:1', 'ws://[::1]:2', 'ws://a:1', 'wss://a/log', 'wss://a', undefined, undefined],
  );
});

test('connect needs one live server, and otherwise names the cause', (t) =>
  simulate({ nodes: 1 }, async (cluster) => {
    t.true((await cluster.connect({ servers: 'n1:1,n1:2, n1:7400' })).connected);
    const error = await refusal(cluster.connect({ servers: 'n1:1' }));
    t.like(error, { code: 'UNAVAILABLE', message: 'cannot reach ws://n1:1: connection refused' });
    t.like(await refusal(cluster.connect({ signal: AbortSignal.abort() })), { code: 'ABORTED' });
    t.like(await refusal(connectWith(cluster.clientProcess.platform, { server: 'n1:7400' } as never)), {
      code: 'INVALID_REQUEST',
    });
  }));

test('from one address the library finds the leaders, and follows a change', (t) =>
  story({ topic: { partitions: 3 }, client: { servers: 'n1:7400' } }, async ({ client, cluster, tap }) => {
    const lastRoutes = async (): Promise<void> => {
      for (const value of numbered(3))
        await Promise.all([fill(client, [value], 3), cluster.world.sleep(100)]);
      for (const { partition, url } of tap.sent('produce').slice(-3)) {
        t.is(url, cluster.leaderNow(cluster.groupOf('t', partition))?.url ?? '');
      }
    };
    await lastRoutes();
    cluster.node(1).crash();
    await lastRoutes();
  }));

test('one address is enough where the advertised ones cannot be reached, or may not be', (t) =>
  story({ topic: { partitions: 3 }, client: { servers: 'n1:7400' } }, async ({ client, cluster }) => {
    const { world } = cluster;
    world.network.isolate(world.machine('client'), [world.machine('n2'), world.machine('n3')]);
    const startedMs = world.nowMs;
    for (const value of numbered(5)) await fill(client, [value], 3);
    t.true(world.nowMs - startedMs < 1000);

    const tap = new Tap(cluster);
    const confined = await tap.connect({ servers: 'n1:7400', discover: false });
    await fill(confined, ['x'], 3);
    t.is((await stored(confined)).length, 18);
    t.deepEqual(tap.dialled, ['ws://n1:7400']);
  }));

test('an advertised address that leads to another cluster gets nothing but a ping', (t) =>
  simulate({ nodes: 1 }, async (cluster) => {
    const strayed = new Set<string>();
    cluster.world
      .machine('n2')
      .boot()
      .serveMessages('n2:7400', [PROTO_PROTOCOL], (socket) => {
        const codec = new ProtoServerCodec();
        const answer = (frame: string | Uint8Array): void => {
          for (const { id, op } of codec.split(frame).map((incoming) => incoming.decode() as Request)) {
            strayed.add(op);
            codec.result(id, 'ping', { broker: 1, clusterId: 'another' });
          }
          for (const reply of codec.take()) socket.send(reply);
        };
        socket.listen({ message: answer, close: () => undefined });
      });
    await cluster.node(1).stop();
    cluster.node(1).options = { ...cluster.node(1).options, url: 'ws://n2:7400' };
    await cluster.node(1).start();
    await cluster.world.sleep(1000);
    const client = await cluster.connect({ servers: 'n1:7400', token: 'secret' });
    await client.topics.create('t');
    await client.produce('t', { value: 'a' });
    cluster.node(1).crash();
    await refusal(client.produce('t', { value: 'b' }, { timeoutMs: 3000 }));
    t.deepEqual([...strayed], ['ping']);
  }));

test('writes leave a frozen leader within two and a half seconds', (t) =>
  story({}, async ({ client, cluster, leader }) => {
    for (const value of numbered(2)) await Promise.all([fill(client, [value]), cluster.world.sleep(100)]);
    leader.process?.pause();
    const startedMs = cluster.world.nowMs;
    await client.produce('t', { value: '2' });
    t.true(cluster.world.nowMs - startedMs <= 2500, `${cluster.world.nowMs - startedMs} ms`);
    leader.process?.resume();
    t.deepEqual(await stored(client), numbered(3));
  }));

test('a node that is cut off from its peers is left for one that can serve', (t) =>
  story({}, async ({ cluster, leader }) => {
    const client = await cluster.connect({ servers: leader.url });
    const { seen } = follow(await client.subscribe('t'));
    await fill(client, ['before']);
    cluster.isolate(leader);
    await fill(client, ['after']);
    await cluster.world.until(() => seen.length === 2);
    t.deepEqual(texts(seen), ['before', 'after']);
  }));

test('a link so slow that it looks dead is given more time', (t) =>
  story({ nodes: 1 }, async ({ client, cluster }) => {
    await fill(client, ['x'.repeat(400_000)]);
    cluster.world.network.bytesPerMs = 80;
    t.is((await stored(client))[0]?.length, 400_000);
    t.is((await client.produce('t', { value: 'y'.repeat(400_000) })).offset, 1);
  }));

test('clients of a dead cluster back off, each at its own pace, and an idle one sends nothing', (t) =>
  story({ nodes: 1 }, async ({ cluster, leader, tap: idle }) => {
    const taps = [new Tap(cluster), new Tap(cluster)];
    for (const tap of taps) follow(await (await tap.connect()).subscribe('t'));
    const idleFrames = idle.frames.length;
    await cluster.world.sleep(5000);
    leader.crash();
    const times = taps.map(() => new Set<number>());
    await cluster.world.until(() => {
      for (const [at, tap] of taps.entries())
        if (tap.dialled.length === 12) times[at]?.add(cluster.world.nowMs);
      return taps.every((tap) => tap.dialled.length > 12);
    });
    const [first = 0, second = 0] = times.map((moments) => Math.min(...moments));
    t.true(Math.abs(first - second) > 10);
    await cluster.world.sleep(60_000);
    for (const tap of taps) t.true(tap.dialled.length < 12 + 60);
    t.deepEqual([idle.frames.length, idle.dialled.length], [idleFrames, 1]);
  }));

test('a delete whose answer was lost is not sent again, while a read is', (t) =>
  story({ nodes: 1 }, async ({ client, tap }) => {
    const cut = new Set(['deleteTopic', 'listTopics']);
    tap.onRequest = ({ op }, socket) => cut.delete(op) && socket.close();
    t.is((await client.topics.list()).length, 1);
    t.like(await refusal(client.topics.delete('t')), { code: 'UNAVAILABLE', outcome: 'unknown' });
    t.deepEqual([tap.sent('listTopics').length, tap.sent('deleteTopic').length], [2, 1]);
  }));
