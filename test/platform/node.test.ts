import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants } from 'node:fs';
import { mkdir, mkdtemp, readdir, readFile, readlink, rm, statfs } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import test from 'ava';
import { WebSocketServer } from 'ws';
import { formatAddress, parseAddress } from '../../src/platform/address.ts';
import { deferred } from '../../src/platform/deferred.ts';
import { nodeByteTools } from '../../src/platform/node/bytes.ts';
import { nodeDisk } from '../../src/platform/node/disk.ts';
import { freeBytesOf } from '../../src/platform/node/free-space.ts';
import { acceptedSocket, dialNodeSocket } from '../../src/platform/node/message-socket.ts';
import { listenOn, nodeNetwork } from '../../src/platform/node/network.ts';
import type { ByteSocket, Closure } from '../../src/platform/sockets.ts';
import { Connection } from '../../src/replication/links/connection.ts';
import { temporaryFolder } from '../server/fixtures.ts';

const ignore = (): void => {};

function closureOf(socket: ByteSocket): Promise<Closure> {
  return new Promise((close) => socket.listen({ data: ignore, drain: ignore, close }));
}

test('addresses are read and written, in IPv6 too', (t) => {
  for (const address of ['example.com:1', '[::1]:65535']) t.is(formatAddress(parseAddress(address)), address);
  for (const address of ['7400', ':1', 'a:65536', '::1:1', 'ws://a:1'])
    t.is(parseAddress(address), undefined);
});

test('a lock holds against a stopped process, and death releases it', async (t) => {
  const folder = await temporaryFolder(t);
  const script = `const { nodeDisk } = await import('./dist/platform/node/disk.js');
    await nodeDisk.lock(process.argv[1]);
    console.log('locked');
    process.stdin.resume();`;
  const holder = spawn(process.execPath, ['--input-type=module', '-e', script, folder]);
  t.teardown(() => holder.kill('SIGKILL'));
  await once(holder.stdout, 'data');
  holder.kill('SIGSTOP');
  await t.throwsAsync(nodeDisk.lock(folder), { code: 'EBUSY' });
  holder.kill('SIGKILL');
  await once(holder, 'exit');
  await (await nodeDisk.lock(folder)).release();
  t.deepEqual(await nodeDisk.list(folder), []);
});

test('of many that lock a deep folder at once, never two succeed', async (t) => {
  const folder = join(await temporaryFolder(t), 'deep'.repeat(40));
  await mkdir(folder);
  const outcomes = await Promise.allSettled(Array.from({ length: 8 }, () => nodeDisk.lock(folder)));
  const locks = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
  t.true(locks.length <= 1);
  await locks[0]?.release();
  const lock = await nodeDisk.lock(folder);
  await t.throwsAsync(nodeDisk.lock(folder), { code: 'EBUSY' });
  await lock.release();
});

test('a file closes after the calls that were made on it, and takes no more', async (t) => {
  const file = await nodeDisk.open(join(await temporaryFolder(t), 'file'), 'create');
  const written = file.write([Buffer.from('ab'), Buffer.from('c')], 0);
  await file.close();
  t.is(await written, 3);
  await t.throwsAsync(file.sync(), { code: 'EBADF' });
});

test('a connection delivers all that was written before its end, and only a closed port is "refused"', async (t) => {
  const network = nodeNetwork();
  const done = deferred();
  let receivedBytes = 0;
  const data = (chunk: Uint8Array): void => {
    receivedBytes += chunk.length;
  };
  const listener = await network.listen('127.0.0.1:0', (socket) =>
    socket.listen({ data, drain: ignore, close: () => done.resolve() }),
  );
  const socket = network.dial(listener.address);
  const closed = closureOf(socket);
  socket.write([new Uint8Array(8 << 20), new Uint8Array(5)]);
  socket.end();
  await done.promise;
  t.is(receivedBytes, (8 << 20) + 5);
  t.like(await closed, { cause: 'closed' });

  listener.close();
  t.like(await closureOf(network.dial(listener.address)), { cause: 'refused' });
  t.like(await closureOf(network.dial('no address')), { cause: 'failed' });
});

test('frames of every length class leave an accepted socket whole, and in order with its text', async (t) => {
  const sizes = [0, 125, 126, 65_535, 65_536, 3 << 20];
  const sockets = new WebSocketServer({ noServer: true });
  const server = createServer().on('upgrade', (request, transport, head) =>
    sockets.handleUpgrade(request, transport, head, (webSocket) => {
      const socket = acceptedSocket(webSocket, transport as Socket);
      for (const sizeBytes of sizes) {
        socket.send([new Uint8Array(sizeBytes >> 1), new Uint8Array(sizeBytes - (sizeBytes >> 1))]);
        socket.send('next');
      }
      socket.end(1001, 'done');
    }),
  );
  t.teardown(() => server.close());
  const socket = dialNodeSocket(`ws://${await listenOn(server, '127.0.0.1:0')}`, []);
  const heard: unknown[] = [];
  const closure = await new Promise((close) =>
    socket.listen({ message: (data) => heard.push(typeof data === 'string' ? data : data.length), close }),
  );
  t.deepEqual(
    heard,
    sizes.flatMap((sizeBytes) => [sizeBytes, 'next']),
  );
  t.deepEqual(closure, { cause: 'closed', code: 1001, message: 'done' });
});

test('large and small frames leave a dialled socket whole and in order, though its buffers are reused', async (t) => {
  const frames = [3 << 20, 10, 200_000, 1 << 20, 200_000, 5 << 20].map((sizeBytes) => randomBytes(sizeBytes));
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (webSocket) => webSocket.on('message', (data) => webSocket.send(data)));
  await once(server, 'listening');
  const socket = dialNodeSocket(`ws://127.0.0.1:${server.address().port}`, []);
  t.teardown(() => server.close(socket.close()));

  const sendAll = () => {
    for (const frame of frames) socket.send([frame.subarray(0, 7), frame.subarray(7)]);
  };
  const echoes = [];
  await new Promise((done) => {
    const message = (data) => {
      if (echoes.push(data) === frames.length) sendAll();
      if (echoes.length === 2 * frames.length) done();
    };
    socket.listen({ open: sendAll, message, close: done });
  });
  t.deepEqual(
    echoes.map((echo, at) => frames[at % frames.length].equals(echo)),
    [...frames, ...frames].map(() => true),
  );
});

test('peer frames that are read in place arrive whole, at the accepting and at the dialling end', async (t) => {
  const bodies = [0, 3 << 20, 1, 65_536, 70_000, 5].map((sizeBytes) => randomBytes(sizeBytes));
  const network = nodeNetwork();
  const listener = await network.listen('127.0.0.1:0', (socket) => {
    const frame = (header, body) => echo.send(header, [body]);
    const echo = new Connection(nodeByteTools, socket, 4 << 20, { frame, closed: ignore });
  });
  t.teardown(() => listener.close());

  const echoes = [];
  await new Promise((closed) => {
    const frame = (_, body) => echoes.push(body) === bodies.length && closed(connection.close());
    const connection = new Connection(nodeByteTools, network.dial(listener.address), 4 << 20, {
      frame,
      closed,
    });
    for (const body of bodies) connection.send(Uint8Array.of(1), [body]);
  });
  t.deepEqual(
    echoes.map((echo, at) => bodies[at].equals(echo)),
    bodies.map(() => true),
  );
});

test('a deep folder is locked by a process that may write nowhere else', async (t) => {
  if (process.platform !== 'linux') return t.pass('elsewhere the lock goes through a link in /tmp');
  const folder = join(await temporaryFolder(t), 'deep'.repeat(40));
  await mkdir(folder);
  const known = (flag: string): boolean => process.allowedNodeEnvironmentFlags.has(flag);
  const confined = [
    known('--permission') ? '--permission' : '--experimental-permission',
    ...['--allow-net', '--allow-addons'].filter(known),
    ...['--allow-fs-read=*', `--allow-fs-write=${folder}/*`, '--allow-fs-write=/proc/self/fd/*'],
  ];
  const script = `const { lockDirectory } = await import('./dist/platform/node/directory-lock.js');
    await lockDirectory(process.argv[1]).then(() => console.log('locked'), (error) => console.log(error.code));
    process.stdin.resume();`;
  const holder = spawn(process.execPath, [...confined, '--input-type=module', '-e', script, folder]);
  t.teardown(() => holder.kill('SIGKILL'));
  t.is(String((await once(holder.stdout, 'data'))[0]), 'locked\n');
  await t.throwsAsync(nodeDisk.lock(folder), { code: 'EBUSY' });
});

test('free space is counted in blocks of the size that the file system counts in', async (t) => {
  const folder = await temporaryFolder(t);
  const dockerDesktop = { bavail: 1000, bsize: 2 ** 20, frsize: 4096 };
  t.is(await freeBytesOf(folder, dockerDesktop), 4_096_000);
  t.is(await freeBytesOf(folder, { bavail: 1000, bsize: 2 ** 20, frsize: 2 ** 20 }), 1000 * 2 ** 20);
  if (process.platform !== 'linux') return;
  // A Node that has no `frsize`, on a mount that prefers transfers of 1 GiB.
  const { bsize } = await statfs(folder);
  t.is(await freeBytesOf(folder, { bavail: 1000, bsize: 2 ** 30 }), 1000 * bsize);
  t.is(await freeBytesOf(join(folder, 'missing'), { bavail: 1000, bsize: 2 ** 20 }), 1000 * 2 ** 20);
});

test('a refused upgrade gives its reason, if that is a short plain text', async (t) => {
  const messageFor = async (type: string, body: string): Promise<string> => {
    const headers = { 'content-type': type, 'content-length': body.length };
    const server = createServer((_request, response) => response.writeHead(503, headers).end(body));
    t.teardown(() => void server.close());
    const socket = dialNodeSocket(`ws://${await listenOn(server, '127.0.0.1:0')}`, []);
    return (await new Promise<Closure>((close) => socket.listen({ message: ignore, close }))).message;
  };
  t.is(
    await messageFor('text/plain', 'no\u001b room\n'),
    'it answered HTTP 503 (no  room) instead of opening a WebSocket',
  );
  t.is(
    await messageFor('text/plain', 'long'.repeat(1000)),
    'it answered HTTP 503 instead of opening a WebSocket',
  );
  t.is(await messageFor('text/html', '<p>no room'), 'it answered HTTP 503 instead of opening a WebSocket');
});

test('a synced write is direct where the file system is trusted with it, and is seen by other reads', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'flotilla-direct-'));
  t.teardown(() => rm(folder, { recursive: true }));
  const path = join(folder, 'journal');
  const file = await nodeDisk.open(path, 'create');
  await file.write([Buffer.alloc(16_384, 1)], 0);
  await file.sync();
  const flagsOfDescriptors = async (): Promise<number[]> => {
    const flags = [];
    for (const name of await readdir('/proc/self/fd').catch(() => [])) {
      if ((await readlink(`/proc/self/fd/${name}`).catch(() => '')) !== path) continue;
      flags.push(
        Number.parseInt(/flags:\s*(\d+)/.exec(await readFile(`/proc/self/fdinfo/${name}`, 'utf8'))[1], 8),
      );
    }
    return flags;
  };

  t.false(await file.tryWriteSynced(Buffer.alloc(512, 2), 4096));
  t.false(await file.tryWriteSynced(Buffer.alloc(4096, 2), 512));
  const written = await file.tryWriteSynced(Buffer.alloc(4096, 3), 4096);

  const trusted = process.platform === 'linux' && [0xef53, 0x58465342].includes((await statfs(folder)).type);
  const synced = constants.O_DIRECT | constants.O_DSYNC;
  t.is(written, trusted);
  t.is((await flagsOfDescriptors()).filter((flags) => (flags & synced) === synced).length, Number(trusted));
  t.deepEqual(await readFile(path), Buffer.alloc(16_384, 1).fill(written ? 3 : 1, 4096, 8192));

  // Several calls' worth, which also makes the file longer.
  const large = randomBytes(9 << 20);
  t.is(await file.tryWriteSynced(large, 8192), trusted);
  t.is((await readFile(path)).subarray(8192).equals(large), trusted);
  await file.close();
  t.deepEqual(await flagsOfDescriptors(), []);
  await t.throwsAsync(file.tryWriteSynced(Buffer.alloc(4096), 0), { code: 'EBADF' });
});

test('peer frames are whole in a program that survives exceptions in their turn', async (t) => {
  const sizes = [300_000, 100, 300_000, 100, 3_000_000];
  const script = `const { nodeNetwork } = await import('./dist/platform/node/network.js');
    const { nodeByteTools } = await import('./dist/platform/node/bytes.js');
    const { Connection } = await import('./dist/replication/links/connection.js');
    process.on('uncaughtException', () => {});
    const heard = [];
    const closed = () => {
      console.log(JSON.stringify(heard.map((body, at) => body.filter((byte) => byte === at).length)));
      process.exit();
    };
    const frame = (_, body) => {
      if (heard.push(body) === ${sizes.length}) closed();
      process.nextTick(() => { throw new Error('unrelated'); });
    };
    const network = nodeNetwork();
    const { address } = await network.listen('127.0.0.1:0', (socket) => {
      new Connection(nodeByteTools, socket, 4 << 20, { frame, closed });
    });
    const sender = new Connection(nodeByteTools, network.dial(address), 4 << 20, { closed });
    for (const [at, sizeBytes] of [${sizes}].entries()) sender.send(Buffer.of(1), [Buffer.alloc(sizeBytes, at)]);`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], {
    timeout: 20_000,
  });
  t.deepEqual(JSON.parse(stdout), sizes);
});
