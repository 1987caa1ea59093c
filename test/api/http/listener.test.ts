import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import test from 'ava';
import { Assets } from '../../../src/api/http/assets.ts';
import { hostRefusal, originRefusal } from '../../../src/api/http/origins.ts';
import { listenOn } from '../../../src/platform/node/network.ts';
import { claimFreePort } from '../../../src/tools/cluster/ports.ts';
import { MAX_FRAME_BYTES } from '../../../src/wire/limits.ts';
import { JSON_PROTOCOL, PROTO_PROTOCOL } from '../../../src/wire/protocols.ts';
import {
  closeCode,
  exchange,
  get,
  launch,
  openSocket,
  serve,
  temporaryFolder,
} from '../../server/fixtures.ts';

const PING = '{"id":1,"op":"ping"}';
const rules = {
  allowed: ['https://app.example'],
  authenticated: false,
  advertised: () => ['wss://one.example:7400'],
};

test('a node that waits for its cluster is alive but not ready', async (t) => {
  const addresses = [`127.0.0.1:${await claimFreePort()}`, `127.0.0.1:${await claimFreePort()}`];
  const peers = new Map(addresses.map((address, at) => [at + 1, address]));
  const { url } = await launch(t, { peers, peerListen: addresses[0] });
  t.like(await get(url, '/healthz'), { status: 200 });
  t.like(await get(url, '/readyz'), { status: 503, body: 'waiting to found or join a cluster\n' });
  t.like(await get(url, '/nothing'), { status: 404 });
  t.like(await get(url, '/', { method: 'POST' }), { status: 405 });
});

test('pages from localhost, from the cluster itself and from listed origins may connect, and no others', (t) => {
  const may = (origin: string): boolean => originRefusal({ origin, host: 'lb.example' }, rules) === undefined;
  const welcome = [
    'http://localhost:5173',
    'http://127.0.0.1:1',
    'http://[::1]:1',
    'https://lb.example',
    'https://one.example:7400',
    'https://app.example',
  ];
  const foreign = [
    'https://foreign.example',
    'http://localhost.foreign.example',
    'http://app.example',
    'https://lb.example:8443',
    'https://one.example',
    'null',
    '',
  ];
  t.deepEqual([...welcome, ...foreign].filter(may), welcome);
});

test('without authentication, a name that was merely pointed at the node is refused', (t) => {
  const known = ['localhost:7400', '[::1]:7400', '10.1.2.3:7400', 'one.example:80', 'app.example'];
  const hosts = [...known, 'rebound.example:7400', '127.0.0.1.rebound.example', ''];
  t.deepEqual(
    hosts.filter((host) => hostRefusal({ host }, rules) === undefined),
    known,
  );
  t.is(hostRefusal({ host: 'rebound.example' }, { ...rules, authenticated: true }), undefined);
});

test('the listener applies both checks to upgrades, and the Host check to all but the probes', async (t) => {
  const { url } = await serve(t, { allowOrigins: ['https://App.example/'] });
  const rebound = { headers: { host: 'rebound.example' }, origin: 'http://rebound.example' };
  await t.throwsAsync(openSocket(t, url, [], { origin: 'https://foreign.example' }), { message: /403/ });
  await t.throwsAsync(openSocket(t, url, [], rebound), { message: /403/ });
  await t.notThrowsAsync(openSocket(t, url, [], { origin: 'https://app.example' }));
  t.like(await get(url, '/metrics', rebound), { status: 403 });
  t.like(await get(url, '/readyz', rebound), { status: 200 });
});

test('the first subprotocol that the node knows is chosen, and connections past the limit are refused', async (t) => {
  const { url } = await serve(t, { tuning: { websocket: { maxConnections: 2 } } });
  t.is((await openSocket(t, url, ['flotilla.v9', PROTO_PROTOCOL, JSON_PROTOCOL])).protocol, PROTO_PROTOCOL);
  t.is((await openSocket(t, url, [JSON_PROTOCOL])).protocol, JSON_PROTOCOL);
  await t.throwsAsync(openSocket(t, url), { message: /503/ });
  t.like(await get(url, '/healthz'), { status: 200 });
});

test('a frame that is malformed, oversized or cut short costs its own socket at most', async (t) => {
  const { url } = await serve(t);
  const [bystander, malformed, oversized, notText, cut] = await Promise.all(
    [1, 2, 3, 4, 5].map(() => openSocket(t, url)),
  );
  for (const frame of ['{"id":1,', Uint8Array.of(1, 2)]) {
    t.like(await exchange(malformed, frame), { id: null, error: { code: 'INVALID_REQUEST' } });
  }
  oversized.send(Buffer.alloc(MAX_FRAME_BYTES + 1));
  t.is(await closeCode(oversized), 1009);
  notText.send(Uint8Array.of(0xff), { binary: false });
  t.is(await closeCode(notText), 1007);
  await new Promise((sent) => cut.send('{"id":', { fin: false }, sent));
  cut.terminate();

  for (const socket of [malformed, bystander])
    t.like(await exchange(socket, PING), { id: 1, result: { broker: 1 } });
});

test('pages are served from a fixed list, under a policy that runs nothing inline', async (t) => {
  const folder = await temporaryFolder(t);
  await writeFile(join(folder, 'index.html'), '<p>console');
  await writeFile(join(folder, 'notes.txt'), 'not a page');
  const assets = new Assets(folder);
  const server = createServer(async (request, response) => {
    if (!(await assets.serve(request.url ?? '', request, response))) response.writeHead(404).end();
  });
  const url = `http://${await listenOn(server, '127.0.0.1:0')}`;
  t.teardown(() => once(server.close(), 'close'));

  const { body, headers } = await get(url, '/');
  t.is(body, '<p>console');
  t.regex(
    String(headers['content-security-policy']),
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
  t.like(await get(url, '/', { headers: { 'if-none-match': headers.etag } }), { status: 304 });
  t.like(await get(url, '/', { headers: { 'accept-encoding': 'gzip' } }), {
    headers: { 'content-encoding': 'gzip' },
  });
  for (const path of ['/notes.txt', `/..${folder}/index.html`]) t.like(await get(url, path), { status: 404 });
});
