import test from 'ava';
import fc from 'fast-check';
import { Frames } from '../../../src/api/kafka/codec/frames.ts';
import { ENDPOINTS } from '../../../src/api/kafka/endpoints.ts';
import { ERRORS } from '../../../src/api/kafka/errors.ts';
import {
  API_VERSIONS,
  METADATA,
  SASL_AUTHENTICATE,
  SASL_HANDSHAKE,
} from '../../../src/api/kafka/tables/cluster.ts';
import { DESCRIBE_GROUPS } from '../../../src/api/kafka/tables/groups.ts';
import { PRODUCE } from '../../../src/api/kafka/tables/records.ts';
import type { Claims } from '../../../src/broker/access/access.ts';
import { concatenate } from '../../../src/platform/bytes.ts';
import { nodeByteTools } from '../../../src/platform/node/bytes.ts';
import { FlotillaError } from '../../../src/wire/errors.ts';
import { numbered, values } from '../../broker/stories.ts';
import { encodeRequest, HungUp, type KafkaClient } from './client.ts';
import { batchOf, commit, fetchFrom, only, produce, produceRequest, utf8 } from './requests.ts';
import { flotillaAnswers, runScript } from './script/index.ts';
import { Stage } from './script/stage.ts';
import { simulateKafka } from './sim.ts';

const hangsUp = { instanceOf: HungUp };

function framed(bytes: Uint8Array): Uint8Array[] {
  return [Uint8Array.of(0, 0, bytes.length >> 8, bytes.length), bytes];
}

test('ordinary and erroneous requests get the answers that Kafka gives, in every version', (t) =>
  simulateKafka({ nodes: 1 }, async (cluster) => {
    const stage = new Stage(
      () => cluster.kafka(),
      (delayMs) => cluster.world.sleep(delayMs),
    );
    t.deepEqual(await runScript(stage), flotillaAnswers());
  }));

test('frames come out whole however the stream is cut', (t) => {
  const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(fc.uint8Array({ maxLength: 60 })), cuts, (sent, sizes) => {
      const stream = concatenate(sent.flatMap(framed));
      const frames = new Frames(nodeByteTools);
      const received: Uint8Array[] = [];
      for (let at = 0, turn = 0; at < stream.length; turn++) {
        const end = at + (sizes[turn % sizes.length] ?? 1);
        frames.push(stream.subarray(at, end));
        at = end;
        for (let frame = frames.next(60); frame; frame = frames.next(60))
          received.push(new Uint8Array(frame));
      }
      t.deepEqual(received, sent);
    }),
  );
});

test('a garbled request of any API is answered or costs its own connection, and the node goes on', (t) =>
  simulateKafka({ nodes: 1 }, async (cluster) => {
    await cluster.json().request('createTopic', { name: 't' });
    const bystander = cluster.kafka();
    const part = { partition: 0, batch: batchOf(['v']), maxBytes: 100 };
    const topics = [{ name: 't', partitions: [part], settings: [{ name: 'segment.ms', value: '9' }] }];
    const resources = [{ type: 2, name: 't', settings: topics[0]?.settings }];
    const body = { group: 'g', acks: 1, topics, resources, protocols: [{ name: 'p' }], protocolType: 'p' };
    const garblings = fc.sample(fc.tuple(fc.nat(), fc.nat(), fc.constantFrom(0, 1, 0x7f, 0x80, 0xff)), {
      numRuns: 12,
      seed: 1,
    });
    for (const { api } of ENDPOINTS.values()) {
      for (const [version, position, byte] of garblings) {
        const [first, last] = api.versions;
        const frame = concatenate(encodeRequest(api, body as never, first + (version % (last - first + 1))));
        frame[12 + (position % (frame.length - 12))] = byte;
        const client = cluster.kafka();
        await Promise.race([client.exchange([frame]).catch(() => {}), cluster.world.sleep(200)]);
        client.socket.close();
      }
    }
    t.is((await bystander.request(API_VERSIONS, {})).apis.length, ENDPOINTS.size);
  }));

test('a request with more elements than the limit is refused before they are made', (t) =>
  simulateKafka({ nodes: 1 }, async (cluster) => {
    await t.throwsAsync(
      cluster.kafka().request(DESCRIBE_GROUPS, { groups: Array(50_001).fill('') }),
      hangsUp,
    );
  }));

test('replies keep the order of the requests, behind a parked fetch and between pipelined writes', (t) =>
  simulateKafka({ nodes: 1 }, async (cluster) => {
    await cluster.json().request('createTopic', { name: 't' });
    const client = cluster.kafka();
    const parked = fetchFrom(client, 0, { waitMs: 500 });
    const writes = numbered(20).map((value, at) =>
      produce(client, batchOf([value]), { acks: at === 7 ? 9 : -1 }),
    );
    const after = fetchFrom(client, 19);
    t.is((await parked).end, 0);
    t.deepEqual((await Promise.all(writes)).map(({ offset }) => offset).slice(5, 10), [5, 6, -1, 7, 8]);
    t.is((await after).end, 19);
  }));

test('writes with acks=0 are stored, in order and through any node, though the client hangs up at once', (t) =>
  simulateKafka({}, async (cluster) => {
    await cluster.json().request('createTopic', { name: 't' });
    const [follower] = cluster.others(await cluster.leader(cluster.groupOf('t')));
    const client = cluster.kafka(follower);
    const sent = numbered(1100);
    client.socket.write([
      concatenate(
        sent.flatMap((value) => encodeRequest(PRODUCE, produceRequest(batchOf([value]), { acks: 0 }))),
      ),
    ]);
    client.socket.end();
    await cluster.world.sleep(3000);
    t.deepEqual(values(await cluster.json().readAll('t')), sent);
  }));

test('topics are created for a client only if both it and the broker allow that', async (t) => {
  const ask = async (client: KafkaClient, name: string, mayCreate: boolean) =>
    only((await client.request(METADATA, { topics: [{ name }], mayCreate })).topics);
  await simulateKafka({ nodes: 1 }, async (cluster) => {
    t.is((await ask(cluster.kafka(), 'typo', true)).error, ERRORS.UNKNOWN_TOPIC_OR_PARTITION);
  });
  await simulateKafka({ nodes: 1, autoCreateTopics: true, defaultPartitions: 3 }, async (cluster) => {
    t.is((await ask(cluster.kafka(), 'typo', false)).error, ERRORS.UNKNOWN_TOPIC_OR_PARTITION);
    t.deepEqual(
      (await ask(cluster.kafka(), 'new', true)).partitions.map(({ leader }) => leader),
      [1, 1, 1],
    );
    t.is((await ask(cluster.kafka(), '__new', true)).error, ERRORS.INVALID_TOPIC);
  });
});

test('SASL carries a token by either mechanism, whose grants and lifetime then hold', (t) => {
  let nowMs = (): number => 0;
  const verify = async (token: string): Promise<Claims> => {
    if (token === 'wrong') throw new FlotillaError('UNAUTHENTICATED', 'not signed by this cluster');
    const grants = [{ allow: token === 'root' ? (['admin'] as const) : (['write'] as const), topic: 't' }];
    return { grants, expiresAtMs: nowMs() + 60_000 };
  };
  const signIn = async (client: KafkaClient, mechanism: string, message: string) => {
    await client.request(SASL_HANDSHAKE, { mechanism });
    return client.request(SASL_AUTHENTICATE, { message: utf8(message) });
  };
  return simulateKafka({ nodes: 1, access: { verify } }, async (cluster) => {
    nowMs = () => cluster.node(1).broker.platform.clock.wallMs();
    const admin = cluster.json();
    await admin.request('auth', { token: 'root' });
    await admin.request('createTopic', { name: 't' });
    await t.throwsAsync(cluster.kafka().request(METADATA, {}), hangsUp);
    t.like(await cluster.kafka().request(SASL_HANDSHAKE, { mechanism: 'GSSAPI' }), {
      error: ERRORS.UNSUPPORTED_SASL_MECHANISM,
      mechanisms: ['PLAIN', 'OAUTHBEARER'],
    });
    const stranger = cluster.kafka();
    t.is((await signIn(stranger, 'PLAIN', '\0me\0wrong')).error, ERRORS.SASL_AUTHENTICATION_FAILED);
    await stranger.closed.promise;
    await cluster.kafka().closed.promise;

    const [plain, bearer, bare] = [cluster.kafka(), cluster.kafka(), cluster.kafka()];
    t.true((await signIn(plain, 'PLAIN', '\0me\0writer')).lifetimeMs > 59_000);
    await signIn(bearer, 'OAUTHBEARER', 'n,,\x01auth=Bearer writer\x01\x01');
    await bare.request(SASL_HANDSHAKE, { mechanism: 'PLAIN' }, 0);
    await bare.exchange(framed(utf8('\0me\0writer')));
    for (const client of [plain, bearer, bare])
      t.is((await produce(client, batchOf(['v']))).error, ERRORS.NONE);
    t.is((await fetchFrom(plain, 0)).error, ERRORS.TOPIC_AUTHORIZATION_FAILED);
    t.is(await commit(plain, 0), ERRORS.GROUP_AUTHORIZATION_FAILED);

    await cluster.world.sleep(40_000);
    await signIn(plain, 'PLAIN', '\0me\0writer');
    await cluster.world.sleep(40_000);
    t.is((await produce(plain, batchOf(['v']))).error, ERRORS.NONE);
    await t.throwsAsync(produce(bearer, batchOf(['v'])), hangsUp);
  });
});
