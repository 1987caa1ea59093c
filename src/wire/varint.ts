// Seven bits a byte, lowest first. Numbers are exact up to 2^53, so nothing here shifts past 32 bits.

export function varintBytes(value: number): number {
  let sizeBytes = 1;
  for (let limit = 0x80; value >= limit; limit *= 0x80) sizeBytes++;
  return sizeBytes;
}

/** Returns the position after it. */
export function writeVarint(target: Uint8Array, start: number, value: number): number {
  let at = start;
  let rest = value;
  for (; rest > 0x7fffffff; rest = Math.floor(rest / 0x80)) target[at++] = (rest % 0x80) | 0x80;
  for (; rest > 0x7f; rest >>>= 7) target[at++] = rest | 0x80;
  target[at++] = rest;
  return at;
}

/** Maps 0, -1, 1, -2… to 0, 1, 2, 3…, so that small negative numbers stay short. */
export function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}
