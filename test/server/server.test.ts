import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { settle } from '../../src/server/options.ts';
import type { ServerOptions } from '../../src/server.ts';
import { get, jsonClient, launch, serve, temporaryFolder, untilReady } from './fixtures.ts';

const REFUSED: readonly [ServerOptions, RegExp][] = [
  [{ listen: '0.0.0.0:7400' }, /^--listen 0.0.0.0:7400 would let anyone.*--insecure/],
  [{ listen: '[::]:7400' }, /^--listen .* would let anyone/],
  [{ listen: '127.0.0.1.example.com:7400' }, /^--listen .* would let anyone/],
  [{ kafkaListen: '0.0.0.0:9092' }, /^--kafka-listen .* would let anyone/],
  [
    { peerListen: '0.0.0.0:7500', jwksUrl: 'https://example.com/keys' },
    /^--peer-listen .*--secret-file or --tls-ca/,
  ],
  [{ listen: '0.0.0.0:7400', tlsCert: 'c', tlsKey: 'k', tlsCa: 'a' }, /--secret-file or --jwks-url/],
  [{ listen: '7400' }, /^--listen must be HOST:PORT/],
  [{ tlsCert: 'c' }, /go together/],
  [{ tlsCa: 'a' }, /--tls-ca needs/],
  [{ jwksUrl: 'http://example.com/keys' }, /must be an https/],
  [{ allowOrigins: ['example.com'] }, /--allow-origin must be like/],
  [{ advertise: 'ftp://example.com' }, /--advertise must be/],
];

test('options that are unsafe or malformed are refused before anything opens', (t) => {
  for (const [options, message] of REFUSED)
    t.like(
      t.throws(() => settle(options), { message }),
      { usage: true },
    );
});

test('listeners default to loopback, and go beyond it with a secret or when told to', (t) => {
  t.like(settle({}), { listen: '127.0.0.1:7400', peerListen: '127.0.0.1:7500', authenticated: false });
  const exposed = { listen: '0.0.0.0:1', peerListen: '0.0.0.0:2', kafkaListen: '0.0.0.0:3' };
  t.true(settle({ ...exposed, secretFile: 's' }).authenticated);
  t.false(settle({ ...exposed, insecure: true }).authenticated);
});

test('a port or a folder that is in use is named, with the flag that changes it', async (t) => {
  const dataPath = await temporaryFolder(t);
  const { url } = await serve(t, { dataPath });
  const taken = new URL(url).host;
  await t.throwsAsync(launch(t, { listen: taken }), { name: 'StartupError', message: /in use.* --listen$/ });
  await t.throwsAsync(launch(t, { peerListen: taken }), {
    name: 'StartupError',
    message: /in use.* --peer-listen$/,
  });
  await t.throwsAsync(launch(t, { kafkaListen: taken }), {
    name: 'StartupError',
    message: /in use.* --kafka-listen$/,
  });
  await t.throwsAsync(launch(t, { dataPath }), { name: 'StartupError', message: /data folder .* is in use/ });
});

test('files that cannot be used are named', async (t) => {
  const file = join(await temporaryFolder(t), 'file');
  await writeFile(file, 'short');
  await t.throwsAsync(launch(t, { dataPath: file }), { name: 'StartupError', message: /data folder/ });
  await t.throwsAsync(launch(t, { secretFile: file }), {
    name: 'StartupError',
    message: /has 5 bytes and needs 32/,
  });
  await t.throwsAsync(launch(t, { tlsCert: file, tlsKey: file }), {
    name: 'StartupError',
    message: /TLS files/,
  });
});

test('a node that stops answers every write in flight truthfully, and has those it acknowledged afterwards', async (t) => {
  const dataPath = await temporaryFolder(t);
  const server = await serve(t, { dataPath });
  const client = jsonClient(t, server.url);
  await client.request('createTopic', { name: 't' });
  const write = (value: number): Promise<unknown> =>
    client.request('produce', { topic: 't', records: [{ value: String(value) }] }).then(
      () => 'written',
      (error) => error.outcome,
    );
  await write(0);
  const writes = Array.from({ length: 50 }, (_, at) => write(at + 1));
  await client.request('ping');
  await server.stop();
  t.deepEqual(new Set(await Promise.all(writes)), new Set(['written']));
  await t.throwsAsync(get(server.url, '/healthz'), { code: 'ECONNREFUSED' });

  const again = await launch(t, { dataPath });
  await untilReady(again.url);
  t.is((await jsonClient(t, again.url).readAll('t')).length, 51);
});
