const PRIME_1 = 0x9e3779b1;
const PRIME_2 = 0x85ebca77;
const PRIME_3 = 0xc2b2ae3d;
const PRIME_4 = 0x27d4eb2f;
const PRIME_5 = 0x165667b1;

const rotate = (value: number, bits: number): number => (value << bits) | (value >>> (32 - bits));

const round = (lane: number, word: number): number =>
  Math.imul(rotate(lane + Math.imul(word, PRIME_2), 13), PRIME_1);

/** xxHash32 with seed 0, the checksum of LZ4 frames. */
export function xxHash32(bytes: Uint8Array): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let at = 0;
  let hash = PRIME_5;
  if (bytes.length >= 16) {
    let [a, b, c, d] = [PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1];
    for (; at + 16 <= bytes.length; at += 16) {
      a = round(a, view.getInt32(at, true));
      b = round(b, view.getInt32(at + 4, true));
      c = round(c, view.getInt32(at + 8, true));
      d = round(d, view.getInt32(at + 12, true));
    }
    hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
  }
  hash += bytes.length;
  for (; at + 4 <= bytes.length; at += 4) {
    hash = Math.imul(rotate(hash + Math.imul(view.getInt32(at, true), PRIME_3), 17), PRIME_4);
  }
  for (; at < bytes.length; at++) {
    hash = Math.imul(rotate(hash + Math.imul(view.getUint8(at), PRIME_5), 11), PRIME_1);
  }
  hash = Math.imul(hash ^ (hash >>> 15), PRIME_2);
  hash = Math.imul(hash ^ (hash >>> 13), PRIME_3);
  return (hash ^ (hash >>> 16)) >>> 0;
}

const WIDE_1 = 0x9e3779b185ebca87n;
const WIDE_2 = 0xc2b2ae3d27d4eb4fn;
const WIDE_3 = 0x165667b19e3779f9n;
const WIDE_4 = 0x85ebca77c2b2ae63n;
const WIDE_5 = 0x27d4eb2f165667c5n;

const wrap = (value: bigint): bigint => BigInt.asUintN(64, value);
const rotateWide = (value: bigint, bits: bigint): bigint => wrap((value << bits) | (value >> (64n - bits)));

function roundWide(lane: bigint, word: bigint): bigint {
  // Spelt out with constant shifts, which V8 compiles to machine words.
  const sum = BigInt.asUintN(64, lane + BigInt.asUintN(64, word * WIDE_2));
  return BigInt.asUintN(64, BigInt.asUintN(64, BigInt.asUintN(64, sum << 31n) | (sum >> 33n)) * WIDE_1);
}

/** The low half of xxHash64 with seed 0, the checksum of Zstandard frames. */
export function xxHash64Low(bytes: Uint8Array): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let at = 0;
  let hash = WIDE_5;
  if (bytes.length >= 32) {
    const lanes = BigUint64Array.of(WIDE_1 + WIDE_2, WIDE_2, 0n, -WIDE_1);
    const words = new BigUint64Array(new Uint8Array(bytes.subarray(0, bytes.length & ~31)).buffer);
    for (let i = 0; i < words.length; i++)
      lanes[i & 3] = roundWide(lanes[i & 3] as bigint, words[i] as bigint);
    at = words.byteLength;
    hash = [1n, 7n, 12n, 18n].reduce((sum, bits, i) => sum + rotateWide(lanes[i] as bigint, bits), 0n);
    for (const lane of lanes) hash = wrap((hash ^ roundWide(0n, lane)) * WIDE_1 + WIDE_4);
  }
  hash = wrap(hash + BigInt(bytes.length));
  for (; at + 8 <= bytes.length; at += 8) {
    hash = wrap(rotateWide(hash ^ roundWide(0n, view.getBigUint64(at, true)), 27n) * WIDE_1 + WIDE_4);
  }
  for (; at + 4 <= bytes.length; at += 4) {
    hash = wrap(rotateWide(hash ^ wrap(BigInt(view.getUint32(at, true)) * WIDE_1), 23n) * WIDE_2 + WIDE_3);
  }
  for (; at < bytes.length; at++) {
    hash = wrap(rotateWide(hash ^ wrap(BigInt(view.getUint8(at)) * WIDE_5), 11n) * WIDE_1);
  }
  hash = wrap((hash ^ (hash >> 33n)) * WIDE_2);
  hash = wrap((hash ^ (hash >> 29n)) * WIDE_3);
  return Number(BigInt.asUintN(32, hash ^ (hash >> 32n)));
}
