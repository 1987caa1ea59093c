import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import test from 'ava';
import fc from 'fast-check';
import { Sender, WebSocketServer } from 'ws';
import { WholeFrames } from '../../src/platform/node/whole-frames.ts';

const KIB = 1024;
const UPGRADE = Buffer.from('HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n');

/** Its payload looks like the headers of large frames, to mislead a reader that has lost its place. */
function frameOf(sizeBytes: number): Buffer {
  const payload = Buffer.alloc(sizeBytes, Buffer.of(0x82, 127, 0, 0, 0, 0, 0, 2, 0, 0, 13, 10, 13, 10));
  return Buffer.concat(Sender.frame(payload, { fin: true, opcode: 2 }));
}

/** What is passed on when `bytes` arrive in pieces of these sizes in turn. Reads share one buffer, as sockets' do. */
function chunksOf(bytes: Buffer, sizes: readonly number[]): Buffer[] {
  const chunks: Buffer[] = [];
  const scratch = Buffer.alloc(64 * KIB);
  let at = 0;
  let turn = 0;
  const readNow = (target: Buffer): number => {
    const count = bytes.copy(target, 0, at, Math.min(bytes.length, at + sizes[turn++ % sizes.length]));
    at += count;
    return count;
  };
  const frames = new WholeFrames({ push: (chunk) => chunks.push(chunk) > 0, readNow });
  while (at < bytes.length) frames.read(scratch.subarray(0, readNow(scratch)));
  return chunks;
}

test('however the reads fall, every byte is passed on in order, and a large payload in one piece', (t) => {
  const sizes = fc.array(fc.constantFrom(0, 1, 125, 126, 65_535, 64 * KIB, 64 * KIB + 1, 300 * KIB), {
    maxLength: 5,
  });
  const reads = fc.array(
    fc.oneof(fc.integer({ min: 0, max: 12 }), fc.constantFrom(5000, 64 * KIB, 200 * KIB)),
  );
  const property = fc.property(sizes, reads, (payloadSizes, readSizes) => {
    const sent = Buffer.concat([UPGRADE, ...payloadSizes.map(frameOf)]);
    const chunks = chunksOf(sent, [...readSizes, 20 * KIB]);
    t.true(Buffer.concat(chunks).equals(sent));
    const large = (sizeBytes: number): boolean => sizeBytes > 64 * KIB;
    t.deepEqual(chunks.map(({ length }) => length).filter(large), payloadSizes.filter(large));
  });
  fc.assert(property, { numRuns: 200 });
});

test('a response and a header that come a byte at a time are followed', (t) => {
  const sent = Buffer.concat([UPGRADE, frameOf(3), frameOf(200), frameOf(70 * KIB)]);
  const chunks = chunksOf(sent, [1]);
  t.true(Buffer.concat(chunks).equals(sent));
  t.is(chunks.at(-1)?.length, 70 * KIB);
});

for (const [what, sent] of [
  [
    'the body of a refusal',
    Buffer.concat([Buffer.from('HTTP/1.1 503 No\r\n\r\n'), frameOf(KIB).subarray(4)]),
  ],
  [
    'a frame that claims a gigabyte',
    Buffer.concat([UPGRADE, Buffer.of(0x82, 127, 0, 0, 0, 0, 64, 0, 0, 0, 1)]),
  ],
]) {
  test(`${what} is not held back`, (t) => {
    const chunks = chunksOf(sent, [7]);
    t.true(Buffer.concat(chunks).equals(sent));
  });
}

test('a program that survives an exception in the turn of a large message gets every message intact', async (t) => {
  const sizes = [300_000, 100, 300_000, 100, 3_000_000];
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  t.teardown(() => server.close());
  server.on('connection', (socket) => {
    for (const [at, sizeBytes] of sizes.entries()) socket.send(Buffer.alloc(sizeBytes, at));
    socket.close();
  });
  await once(server, 'listening');
  const script = `const { dialNodeSocket } = await import('./dist/platform/node/message-socket.js');
    process.on('uncaughtException', () => {});
    const heard = [];
    dialNodeSocket(process.argv[1], []).listen({
      message(data) {
        heard.push(data);
        process.nextTick(() => { throw new Error('unrelated'); });
      },
      close: () => console.log(JSON.stringify(heard.map((data, at) => data.filter((byte) => byte === at).length))),
    });`;
  const args = ['--input-type=module', '-e', script, `ws://127.0.0.1:${server.address().port}`];
  t.deepEqual(JSON.parse((await promisify(execFile)(process.execPath, args)).stdout), sizes);
});
