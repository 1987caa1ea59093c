import test from 'ava';
import fc from 'fast-check';
import { Sender } from 'ws';
import { WholeFrames } from '../../src/platform/node/whole-frames.ts';

const KIB = 1024;
const UPGRADE = Buffer.from('HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n');

/** Its payload looks like the headers of large frames, to mislead a reader that has lost its place. */
function frameOf(sizeBytes: number): Buffer {
  const payload = Buffer.alloc(sizeBytes, Buffer.of(0x82, 127, 0, 0, 0, 0, 0, 2, 0, 0, 13, 10, 13, 10));
  return Buffer.concat(Sender.frame(payload, { fin: true, opcode: 2 }));
}

/** Feeds `bytes` in reads of at most these sizes in turn, as a socket would. */
function feed(frames: WholeFrames, bytes: Buffer, sizes: readonly number[]): void {
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const end = Math.min(bytes.length, at + sizes[turn % sizes.length]);
    const count = bytes.copy(frames.target(), 0, at, end);
    frames.read(count);
    at += count;
  }
}

function reader(): { frames: WholeFrames; chunks: Buffer[] } {
  const chunks: Buffer[] = [];
  return { chunks, frames: new WholeFrames((chunk) => chunks.push(chunk) > 0) };
}

test('however the reads fall, every byte is passed on in order, and a large payload in one piece', (t) => {
  const sizes = fc.array(fc.constantFrom(0, 1, 125, 126, 65_535, 64 * KIB, 64 * KIB + 1, 300 * KIB), {
    maxLength: 5,
  });
  const reads = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 200 * KIB })));
  const property = fc.property(sizes, reads, (payloadSizes, readSizes) => {
    const { frames, chunks } = reader();
    const sent = Buffer.concat([UPGRADE, ...payloadSizes.map(frameOf)]);
    feed(frames, sent, [...readSizes, 20 * KIB]);
    t.true(Buffer.concat(chunks).equals(sent));
    const large = (sizeBytes: number): boolean => sizeBytes > 64 * KIB;
    t.deepEqual(chunks.map(({ length }) => length).filter(large), payloadSizes.filter(large));
  });
  fc.assert(property, { numRuns: 200 });
});

test('a response and a header that come a byte at a time are followed', (t) => {
  const { frames, chunks } = reader();
  const sent = Buffer.concat([UPGRADE, frameOf(3), frameOf(200), frameOf(70 * KIB)]);
  feed(frames, sent, [1]);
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
    const { frames, chunks } = reader();
    feed(frames, sent, [7]);
    t.true(Buffer.concat(chunks).equals(sent));
  });
}
