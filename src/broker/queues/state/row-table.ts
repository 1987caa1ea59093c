import { resized } from './resized.ts';

export const CELL_BYTES = 8;
const MIN_ROWS = 4;

/** Little-endian doubles, as rows are kept and sent. */
export function packNumbers(numbers: readonly number[]): Uint8Array {
  const view = new DataView(new ArrayBuffer(numbers.length * CELL_BYTES));
  for (let at = 0; at < numbers.length; at++) view.setFloat64(at * CELL_BYTES, numbers[at] as number, true);
  return new Uint8Array(view.buffer);
}

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * Rows of numbers, found by their first. They lie side by side outside the heap, so that millions cost the
 * garbage collector nothing.
 */
export class RowTable {
  size = 0;
  private readonly rowBytes: number;
  private cells = new DataView(new ArrayBuffer(0));
  /** Open addressing. Each slot has a row's position plus one, or 0. */
  private slots = new Int32Array(2 * MIN_ROWS);
  /**
   * The rows from here on are in order of their ids, and get their slots when they are first sought. So a scan of
   * many delayed jobs only appends, and does not miss the processor's cache for each.
   */
  private slotted = 0;
  private highestId = Number.NEGATIVE_INFINITY;

  constructor(columns: number) {
    this.rowBytes = columns * CELL_BYTES;
  }

  /** All rows, as `putAll` takes them. A view, good until the next change. */
  get bytes(): Uint8Array {
    return new Uint8Array(this.cells.buffer, 0, this.size * this.rowBytes);
  }

  cell(row: number, column: number): number {
    return this.cells.getFloat64(row * this.rowBytes + column * CELL_BYTES, true);
  }

  /** The row's position, or -1. */
  find(id: number): number {
    this.slotThrough(id);
    return (this.slots[this.slotOf(id)] as number) - 1;
  }

  putAll(rows: Uint8Array): void {
    if (rows.length === 0) return;
    const { rowBytes } = this;
    const source = viewOf(rows);
    const mostRows = this.size + rows.length / rowBytes;
    if (mostRows * rowBytes > this.cells.byteLength) this.resize(mostRows);
    for (let at = 0; at < rows.length; ) {
      const from = at;
      for (; at < rows.length && source.getFloat64(at, true) > this.highestId; at += rowBytes)
        this.highestId = source.getFloat64(at, true);
      if (at > from) this.append(rows.subarray(from, at));
      else {
        this.copy(source, at, this.rowFor(source.getFloat64(at, true)));
        at += rowBytes;
      }
    }
  }

  removeAll(ids: Uint8Array): void {
    if (ids.length === 0) return;
    const source = viewOf(ids);
    for (let at = 0; at < ids.length; at += CELL_BYTES) this.remove(source.getFloat64(at, true));
    if (this.cells.byteLength > 4 * Math.max(this.size, 256) * this.rowBytes) this.resize(this.size);
  }

  private append(rows: Uint8Array): void {
    new Uint8Array(this.cells.buffer).set(rows, this.size * this.rowBytes);
    this.size += rows.length / this.rowBytes;
  }

  /** Makes room for it if it is new. */
  private rowFor(id: number): number {
    const row = this.find(id);
    if (row >= 0) return row;
    this.slotThrough(this.highestId);
    this.slotted = ++this.size;
    this.slots[this.slotOf(id)] = this.size;
    return this.size - 1;
  }

  private slotThrough(id: number): void {
    while (this.slotted < this.size && this.cell(this.slotted, 0) <= id)
      this.slots[this.slotOf(this.cell(this.slotted, 0))] = ++this.slotted;
  }

  private remove(id: number): void {
    this.slotThrough(id);
    const { slots } = this;
    const mask = slots.length - 1;
    let hole = this.slotOf(id);
    const row = (slots[hole] as number) - 1;
    if (row < 0) return;
    // Later slots move up, so that no search stops short at the hole.
    for (let slot = (hole + 1) & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
      const home = hash(this.cell((slots[slot] as number) - 1, 0));
      if (((slot - home) & mask) < ((slot - hole) & mask)) continue;
      slots[hole] = slots[slot] as number;
      hole = slot;
    }
    slots[hole] = 0;
    const last = --this.size;
    this.slotted = Math.min(this.slotted, last);
    if (row === last) return;
    slots[this.slotOf(this.cell(last, 0))] = row + 1;
    this.copy(this.cells, last * this.rowBytes, row);
  }

  private copy(source: DataView, from: number, row: number): void {
    const { cells, rowBytes } = this;
    for (let at = 0; at < rowBytes; at += CELL_BYTES)
      cells.setFloat64(row * rowBytes + at, source.getFloat64(from + at, true), true);
  }

  /** The slot that has the id, or else the free one where it belongs. */
  private slotOf(id: number): number {
    const { slots } = this;
    const mask = slots.length - 1;
    let slot = hash(id) & mask;
    while (slots[slot] !== 0 && this.cell((slots[slot] as number) - 1, 0) !== id) slot = (slot + 1) & mask;
    return slot;
  }

  private resize(rows: number): void {
    const capacity = Math.max(MIN_ROWS, Math.ceil(rows * 1.5));
    this.cells = new DataView(resized(this.cells.buffer, capacity * this.rowBytes));
    const slotCount = 2 ** Math.ceil(Math.log2(capacity * 1.3));
    if (slotCount === this.slots.length) return;
    this.slots = new Int32Array(slotCount);
    for (let row = 0; row < this.slotted; row++) this.slots[this.slotOf(this.cell(row, 0))] = row + 1;
  }
}

function hash(id: number): number {
  const mixed = Math.imul((id | 0) ^ Math.imul((id / 2 ** 32) | 0, 0x85ebca6b), 0x9e3779b1);
  return mixed ^ (mixed >>> 15);
}
