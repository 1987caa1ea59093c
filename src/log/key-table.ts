const FIRST_SLOTS = 1024;
const FIRST_KEY_BYTES = 16 * 1024;
/** A slot's hash, key start, key length and offset. */
const SLOT_BYTES = 4 + 4 + 4 + 8;

/**
 * The newest offset of each key, in bounded memory and without an object per key. Whole keys are kept
 * and compared: trusting a hash would one day delete another key's only record.
 */
export class KeyTable {
  size = 0;
  private hashes = new Int32Array(0);
  private starts = new Uint32Array(0);
  private lengths = new Uint32Array(0);
  /** One more than the offset, so that 0 is a free slot. */
  private offsets = new Float64Array(0);
  private keys = new Uint8Array(0);
  private keyBytes = 0;
  private readonly limitBytes: number;
  private readonly seed: number;

  /** With a secret `seed`, nobody can choose keys that all fall in one slot. */
  constructor(limitBytes: number, seed: number) {
    this.limitBytes = limitBytes;
    this.seed = seed;
    let slots = FIRST_SLOTS;
    while (slots > 4 && slots * SLOT_BYTES * 2 > limitBytes) slots /= 2;
    this.resize(slots);
  }

  get(key: Uint8Array): number | undefined {
    const stored = this.offsets[this.slotOf(key, this.hash(key))];
    return stored ? stored - 1 : undefined;
  }

  /** False if the key is new and there is no room for it. The first key always fits. */
  set(key: Uint8Array, offset: number): boolean {
    const hash = this.hash(key);
    let slot = this.slotOf(key, hash);
    if (!this.offsets[slot]) {
      const slots = this.offsets.length;
      if (!this.makeRoom(key.length)) return false;
      if (this.offsets.length !== slots) slot = this.slotOf(key, hash);
      this.hashes[slot] = hash;
      this.starts[slot] = this.keyBytes;
      this.lengths[slot] = key.length;
      this.keys.set(key, this.keyBytes);
      this.keyBytes += key.length;
      this.size++;
    }
    this.offsets[slot] = offset + 1;
    return true;
  }

  private makeRoom(keyBytes: number): boolean {
    const crowded = (this.size + 1) * 4 > this.offsets.length * 3;
    const slots = this.offsets.length * (crowded ? 2 : 1);
    const neededBytes = this.keyBytes + keyBytes;
    const allowedBytes = this.limitBytes - slots * SLOT_BYTES;
    if (this.size > 0 && Math.max(neededBytes, this.keys.length) > allowedBytes) return false;
    if (neededBytes > this.keys.length) {
      const doubled = Math.max(FIRST_KEY_BYTES, this.keys.length * 2);
      const keys = new Uint8Array(Math.max(neededBytes, Math.min(doubled, allowedBytes)));
      keys.set(this.keys);
      this.keys = keys;
    }
    if (crowded) this.resize(slots);
    return true;
  }

  private resize(slots: number): void {
    const { hashes, starts, lengths, offsets } = this;
    this.hashes = new Int32Array(slots);
    this.starts = new Uint32Array(slots);
    this.lengths = new Uint32Array(slots);
    this.offsets = new Float64Array(slots);
    for (let old = 0; old < offsets.length; old++) {
      const offset = offsets[old];
      if (!offset) continue;
      const hash = hashes[old] ?? 0;
      let slot = hash & (slots - 1);
      while (this.offsets[slot]) slot = (slot + 1) & (slots - 1);
      this.hashes[slot] = hash;
      this.starts[slot] = starts[old] ?? 0;
      this.lengths[slot] = lengths[old] ?? 0;
      this.offsets[slot] = offset;
    }
  }

  /** The slot that holds the key, or the free one where it belongs. */
  private slotOf(key: Uint8Array, hash: number): number {
    const mask = this.offsets.length - 1;
    let slot = hash & mask;
    while (this.offsets[slot] && !(this.hashes[slot] === hash && this.holds(slot, key)))
      slot = (slot + 1) & mask;
    return slot;
  }

  private holds(slot: number, key: Uint8Array): boolean {
    if (this.lengths[slot] !== key.length) return false;
    const start = this.starts[slot] ?? 0;
    for (let at = 0; at < key.length; at++) {
      if (this.keys[start + at] !== key[at]) return false;
    }
    return true;
  }

  private hash(key: Uint8Array): number {
    let hash = this.seed | 0;
    for (let at = 0; at < key.length; at++) {
      hash = Math.imul(hash ^ (key[at] ?? 0), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    return hash;
  }
}
