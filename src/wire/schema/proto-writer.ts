import { writeAscii } from '../text.ts';
import { varintBytes, writeVarint } from '../varint.ts';

export const VARINT = 0;
export const DELIMITED = 2;

// Below this, one more chunk for the socket costs more than the copy that it saves.
const BORROW_FROM_BYTES = 4096;
const MAX_VARINT_BYTES = 8;
const encoder = new TextEncoder();

interface Borrowed {
  /** Where it belongs among the writer's own bytes. */
  at: number;
  readonly bytes: Uint8Array;
}

/** Writes protobuf as a list of chunks, in which large `bytes` fields stand as they are, uncopied. */
export class ProtoWriter {
  private own = new Uint8Array(64);
  private at = 0;
  private readonly borrowed: Borrowed[] = [];
  private borrowedBytes = 0;
  /** For each message begun: where its content starts, and `borrowedBytes` at the time. */
  private readonly begun: number[] = [];

  get sizeBytes(): number {
    return this.at + this.borrowedBytes;
  }

  varint(value: number): void {
    this.reserve(MAX_VARINT_BYTES);
    this.at = writeVarint(this.own, this.at, value);
  }

  integer(number: number, value: number): void {
    this.varint(number * 8 + VARINT);
    this.varint(value);
  }

  bytes(number: number, bytes: Uint8Array): void {
    this.varint(number * 8 + DELIMITED);
    this.varint(bytes.length);
    this.raw(bytes);
  }

  text(number: number, text: string): void {
    this.begin(number);
    this.reserve(text.length);
    if (writeAscii(text, this.own, this.at)) this.at += text.length;
    else this.raw(encoder.encode(text));
    this.end();
  }

  raw(bytes: Uint8Array): void {
    if (bytes.length >= BORROW_FROM_BYTES) {
      this.borrowed.push({ at: this.at, bytes });
      this.borrowedBytes += bytes.length;
      return;
    }
    this.reserve(bytes.length);
    this.own.set(bytes, this.at);
    this.at += bytes.length;
  }

  /** Begins an embedded message, leaving one byte for its length. */
  begin(number: number): void {
    this.varint(number * 8 + DELIMITED);
    this.varint(0);
    this.begun.push(this.at, this.borrowedBytes);
  }

  end(): void {
    const borrowedBefore = this.begun.pop() ?? 0;
    const start = this.begun.pop() ?? 0;
    const sizeBytes = this.at - start + this.borrowedBytes - borrowedBefore;
    const shift = varintBytes(sizeBytes) - 1;
    if (shift > 0) {
      this.reserve(shift);
      this.own.copyWithin(start + shift, start, this.at);
      this.at += shift;
      for (let i = this.borrowed.length - 1; i >= 0; i--) {
        const piece = this.borrowed[i];
        if (piece === undefined || piece.at < start) break;
        piece.at += shift;
      }
    }
    writeVarint(this.own, start - 1, sizeBytes);
  }

  /** Takes back all that was written since `sizeBytes`, which must have been between two top-level fields. */
  rewind(sizeBytes: number): void {
    this.begun.length = 0;
    for (let last = this.borrowed.at(-1); last !== undefined; last = this.borrowed.at(-1)) {
      if (last.at + this.borrowedBytes <= sizeBytes) break;
      this.borrowedBytes -= last.bytes.length;
      this.borrowed.pop();
    }
    this.at = sizeBytes - this.borrowedBytes;
  }

  finish(): Uint8Array[] {
    const chunks: Uint8Array[] = [];
    let from = 0;
    for (const { at, bytes } of this.borrowed) {
      if (at > from) chunks.push(this.own.subarray(from, at));
      chunks.push(bytes);
      from = at;
    }
    if (this.at > from) chunks.push(this.own.subarray(from, this.at));
    return chunks;
  }

  private reserve(sizeBytes: number): void {
    if (this.at + sizeBytes <= this.own.length) return;
    const grown = new Uint8Array(Math.max(this.at + sizeBytes + 64, this.own.length * 3));
    grown.set(this.own.subarray(0, this.at));
    this.own = grown;
  }
}
