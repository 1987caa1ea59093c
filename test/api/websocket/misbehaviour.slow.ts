// Real nodes with a capped heap, and clients that are careless in every way at once.
import { setTimeout as pause } from 'node:timers/promises';
import test, { type ExecutionContext } from 'ava';
import type { WebSocket } from 'ws';
import { connect } from '../../../src/index.ts';
import { concatenate } from '../../../src/platform/bytes.ts';
import { nodeByteTools } from '../../../src/platform/node/bytes.ts';
import { type Cluster, startCluster } from '../../../src/tools/cluster/index.ts';
import { packBatch } from '../../../src/wire/batch-builder.ts';
import { decodeReplies, encodeRequests } from '../../../src/wire/proto-client.ts';
import { PROTO_PROTOCOL } from '../../../src/wire/protocols.ts';
import type { Request } from '../../../src/wire/requests.ts';
import { eventually, jsonClient, openSocket } from '../../server/fixtures.ts';
import { scrape, totalOf } from '../scrape.ts';

const MIB = 1024 * 1024;

async function cappedCluster(t: ExecutionContext, nodes: number): Promise<Cluster> {
  const cluster = await startCluster({ nodes, nodeArgs: ['--max-old-space-size=160'] });
  t.teardown(() => cluster.close());
  return cluster;
}

const frameOf = (request: Request): Uint8Array => concatenate(encodeRequests([request]));

/** Sends for as long as the socket takes it. */
async function flood(
  socket: WebSocket,
  signal: AbortSignal,
  frame: (id: number) => string | Uint8Array,
): Promise<void> {
  for (let id = 1; !signal.aborted && socket.readyState === socket.OPEN; await pause(5)) {
    for (let burst = 0; burst < 300 && socket.bufferedAmount < MIB; burst++) socket.send(frame(id++));
  }
}

function expanding(count: number, sizeBytes: number): Uint8Array {
  const records = new Array(count).fill({ key: null, value: Buffer.alloc(sizeBytes, 'a'), headers: [] });
  return packBatch(records, { nowMs: 0, gzip: true }, nodeByteTools);
}

test.serial(
  'a node serves a careful client beside others that flood, never read, trickle and expand',
  async (t) => {
    const node = (await cappedCluster(t, 1)).node(1);
    t.teardown(() => {
      if (!node.running) t.log(node.logs.join('\n'));
    });
    const careful = await connect(node.url);
    t.teardown(() => careful.close());
    for (const name of ['careful', 'junk']) await careful.topics.create(name);
    await careful.topics.create('wide', { partitions: 200 });
    const overLimit = expanding(8, 10 * MIB);
    const withinLimit = [expanding(40, MIB), expanding(500_000, 0)];
    t.true(overLimit.length * 1_000 < 80 * MIB);

    const stop = new AbortController();
    t.teardown(() => stop.abort());
    const deaf = async (protocols: string[] = []): Promise<WebSocket> => {
      const socket = await openSocket(t, node.url, protocols);
      socket.pause();
      return socket;
    };
    const json = (fields: object): ((id: number) => string) => {
      const rest = JSON.stringify(fields).slice(1);
      return (id) => `{"id":${id},${rest}`;
    };
    const floods = [
      json({ op: 'ping' }),
      json({ op: 'nonsense' }),
      json({ op: 'describeTopic', name: 'wide' }),
      json({ op: 'subscribe', topic: 'junk' }),
      json({ op: 'fetch', topic: 'junk', partition: 0, offset: 0, waitMs: 60_000 }),
      json({ op: 'produce', topic: 'junk', records: [{ value: 'x'.repeat(100) }] }),
      json({ op: 'produce', topic: 'junk', records: new Array(100_000).fill({}) }),
      json({ op: 'produce', topic: 'junk', records: new Array(2_000_000).fill({}) }),
    ];
    const outcomes = new Set<string>();
    const expander = await openSocket(t, node.url, [PROTO_PROTOCOL]);
    expander.on('message', (frame: Buffer) => {
      for (const reply of decodeReplies(frame))
        outcomes.add(reply.kind === 'error' ? reply.error.code : reply.kind);
    });
    const batches = [overLimit, ...withinLimit];
    void flood(expander, stop.signal, (id) =>
      frameOf({ id, op: 'produce', topic: 'junk', partition: 0, batch: batches[id % 3] }),
    );
    await eventually(
      'large batches are both stored and refused',
      () => outcomes.has('result') && outcomes.has('RECORD_TOO_LARGE'),
    );
    for (const frame of floods) void flood(await deaf(), stop.signal, frame);
    for (let count = 0; count < 10; count++)
      (await deaf()).send(Buffer.alloc(8 * MIB, ' '), { binary: false, fin: false });

    const subscription = await careful.subscribe('careful');
    const records = subscription[Symbol.asyncIterator]();
    for (let offset = 0; offset < 20; offset++) {
      t.like(await careful.produce('careful', { value: String(offset) }), { offset });
      t.is((await records.next()).value?.text(), String(offset));
    }
    t.true(node.running, node.logs.join('\n'));
    t.log(`resident: ${Math.round((await scrape(node.url)).process_resident_memory_bytes / MIB)} MiB`);
  },
);

test.serial(
  'memory stays flat while a subscriber stops reading a gigabyte, which it later gets',
  async (t) => {
    const node = (await cappedCluster(t, 1)).node(1);
    const client = await connect(node.url);
    t.teardown(() => client.close());
    await client.topics.create('t');
    const reader = await openSocket(t, node.url, [PROTO_PROTOCOL]);
    let next = 0;
    reader.on('message', (frame: Buffer) => {
      for (const reply of decodeReplies(frame)) {
        if (reply.kind === 'event' && reply.event.event === 'records' && reply.event.page.offset === next)
          next = reply.event.page.next;
      }
    });
    reader.send(frameOf({ id: 1, op: 'subscribe', topic: 't', packed: true }));
    reader.pause();

    const value = new Uint8Array(MIB);
    const residentAfter = async (mebibytes: number): Promise<number> => {
      for (let sent = 0; sent < mebibytes; sent += 8) {
        await Promise.all(Array.from({ length: 8 }, () => client.produce('t', { value })));
      }
      return (await scrape(node.url)).process_resident_memory_bytes / MIB;
    };
    const [early, late] = [await residentAfter(256), await residentAfter(768)];
    t.log(`resident: ${Math.round(early)} MiB after 256 MiB, ${Math.round(late)} MiB after 1,024`);
    t.true(late - early < 192);
    reader.resume();
    await eventually('the subscriber has everything', () => next === 1_024);
  },
);

test.serial(
  'thousands of clients that reconnect at once are all served, and cause no election',
  async (t) => {
    const { servers } = await cappedCluster(t, 3);
    const admin = jsonClient(t, servers[0]);
    await admin.request('createTopic', { name: 't', partitions: 3 });
    await admin.request('produce', { topic: 't', partition: 0, records: [{ value: 'x' }] });
    await eventually('the cluster rests', async () => {
      const { healthy, moving } = await admin.request('describeCluster');
      return healthy && moving === 0;
    });
    const elections = await totalOf(servers, 'flotilla_elections_total');

    for (let wave = 0; wave < 2; wave++) {
      const clients = Array.from({ length: 2_100 }, (_, at) => jsonClient(t, servers[at % 3]));
      const reads = await Promise.all(clients.map((client) => client.readAll('t', { timeoutMs: 60_000 })));
      t.true(reads.every((records) => records.length === 1));
      for (const client of clients) client.close();
    }
    t.is(await totalOf(servers, 'flotilla_elections_total'), elections);
  },
);
