import test from 'ava';
import fc from 'fast-check';
import snappy from 'snappyjs';
import { browserByteTools } from '../../src/platform/browser/bytes.ts';
import type { Compression } from '../../src/platform/bytes.ts';
import { nodeByteTools } from '../../src/platform/node/bytes.ts';
import { anyDamage, bytesOf } from '../wire/arbitraries.ts';
import { LZ4_FRAME, SAMPLE, ZSTD_FRAME } from './frames.ts';

const PLATFORMS = [nodeByteTools, browserByteTools];
const ROOM = 1 << 20;
const { decompress } = nodeByteTools;

/** As Java's snappy library frames it. */
function xerial(...pieces: Uint8Array[]): Uint8Array {
  const blocks = pieces.flatMap((piece) => {
    const block = snappy.compress(piece);
    return [Buffer.of(0, 0, block.length >> 8, block.length), block];
  });
  return Buffer.concat([Buffer.from('82534e41505059000000000100000001', 'hex'), ...blocks]);
}

const FRAMES: readonly [Compression, Uint8Array][] = [
  ['gzip', nodeByteTools.gzip(SAMPLE)],
  ['gzip', browserByteTools.gzip(SAMPLE)],
  ['snappy', snappy.compress(SAMPLE)],
  ['snappy', xerial(SAMPLE.subarray(0, 500), SAMPLE.subarray(500))],
  ['lz4', LZ4_FRAME],
  ['zstd', ZSTD_FRAME],
];

const same = (a: Uint8Array, b: Uint8Array): boolean => Buffer.compare(a, b) === 0;

test('CRC-32C has its check value on both platforms, whole or in pieces', (t) => {
  for (const { crc32c } of PLATFORMS) {
    t.is(crc32c(bytesOf('123456789')), 0xe3069283);
    t.is(crc32c(bytesOf('6789'), crc32c(bytesOf(''), crc32c(bytesOf('12345')))), 0xe3069283);
  }
});

test('both platforms read every compression, up to exactly the cap', (t) => {
  for (const tools of PLATFORMS) {
    for (const [compression, frame] of FRAMES) {
      t.true(same(tools.decompress(compression, frame, SAMPLE.length), SAMPLE), compression);
      t.throws(
        () => tools.decompress(compression, frame, SAMPLE.length - 1),
        { instanceOf: RangeError },
        compression,
      );
    }
  }
});

test('a frame that is cut short or has bytes to spare is refused', (t) => {
  for (const [compression, frame] of FRAMES.filter(([name]) => name !== 'gzip')) {
    t.throws(() => decompress(compression, frame.subarray(0, -1), ROOM), { name: 'Error' }, compression);
    t.throws(
      () => decompress(compression, Buffer.concat([frame, Buffer.of(0)]), ROOM),
      { name: 'Error' },
      compression,
    );
  }
});

test('snappy reads whatever another encoder writes', (t) => {
  const repetitive = fc.array(fc.tuple(fc.uint8Array({ minLength: 1 }), fc.nat(300)));
  fc.assert(
    fc.property(repetitive, (runs) => {
      const plain = Buffer.concat(runs.map(([pattern, sizeBytes]) => Buffer.alloc(sizeBytes, pattern)));
      t.true(same(decompress('snappy', snappy.compress(plain), ROOM), plain));
    }),
  );
});

test('a size that is merely announced is refused before any memory is spent', (t) => {
  const announced: [Compression, string][] = [
    ['snappy', 'ffffffff0f'],
    ['zstd', '28b52ffda0ffffffff'],
  ];
  for (const [compression, hex] of announced) {
    t.throws(() => decompress(compression, Buffer.from(hex, 'hex'), ROOM), {
      message: /expands to more than/,
    });
  }
});

test('a few bytes of zstd that ask for billions of copies meet the cap', (t) => {
  // One stored block, then 98,047 sequences that each repeat 65,539 bytes.
  const frame = Buffer.from(
    `28b52ffd0058 400000${'61'.repeat(8)} 650000 00 ffffff 54 000034 00000001`.replaceAll(' ', ''),
    'hex',
  );
  t.throws(() => decompress('zstd', frame, ROOM), { instanceOf: RangeError });
});

test('a damaged frame with a checksum gives the right bytes or a plain error', (t) => {
  const checked = fc.constantFrom(...FRAMES.filter(([name]) => name === 'lz4' || name === 'zstd'));
  fc.assert(
    fc.property(checked, anyDamage, ([compression, frame], damage) => {
      let plain: Uint8Array;
      try {
        plain = decompress(compression, damage(frame), ROOM);
      } catch (error) {
        t.false(error instanceof TypeError);
        return;
      }
      t.true(same(plain, SAMPLE));
    }),
    { numRuns: 2_000 },
  );
});
