import protobuf from 'protobufjs/minimal.js';
import { FlotillaError } from '../errors.ts';
import { MAX_REQUEST_VALUES } from '../limits.ts';
import { FieldError } from './field.ts';
import { DELIMITED, VARINT } from './proto-writer.ts';

export function tooManyValues(): FlotillaError {
  const message = `a request holds at most ${MAX_REQUEST_VALUES} fields and list items: send fewer records at once`;
  return new FlotillaError('LIMIT_EXCEEDED', message);
}

/** Steps through protobuf fields. Bytes come back as views of the frame. */
export class ProtoReader {
  /** A server refuses fields that it does not know, and counts values. A client does neither. */
  readonly strict: boolean;
  private readonly reader: protobuf.Reader;
  private wireType = VARINT;
  private values = 0;

  constructor(bytes: Uint8Array, side: 'server' | 'client') {
    this.reader = new protobuf.Reader(bytes);
    this.strict = side === 'server';
  }

  /** The number of the next field, or 0 at the end of the message. */
  next(): number {
    if (this.reader.pos >= this.reader.len) return 0;
    const tag = this.reader.uint32();
    if (tag < 8) throw new FieldError('has a field numbered 0');
    this.count();
    this.wireType = tag & 7;
    return tag >>> 3;
  }

  skip(): void {
    this.reader.skipType(this.wireType);
  }

  integer(signed = false): number {
    this.expect(VARINT);
    const value = (signed ? this.reader.sint64() : this.reader.int64()) as unknown as
      | number
      | { toNumber(): number };
    return typeof value === 'number' ? value : value.toNumber();
  }

  /** One occurrence of a repeated integer, packed or not. */
  integers(each: () => void): void {
    if (this.wireType === VARINT) {
      each();
      return;
    }
    const outer = this.enter();
    this.wireType = VARINT;
    for (; this.reader.pos < this.reader.len; this.count()) each();
    this.leave(outer);
  }

  bytes(): Uint8Array {
    const outer = this.enter();
    const { buf, pos, len } = this.reader;
    this.leave(outer);
    return buf.subarray(pos, len);
  }

  /** Confines reading to the embedded message, until its result is passed to `leave`. */
  enter(): number {
    this.expect(DELIMITED);
    const sizeBytes = this.reader.uint32();
    const { pos, len } = this.reader;
    if (pos + sizeBytes > len) throw new FieldError('is cut short');
    this.reader.len = pos + sizeBytes;
    return len;
  }

  leave(outer: number): void {
    this.reader.pos = this.reader.len;
    this.reader.len = outer;
  }

  private expect(wireType: number): void {
    if (this.wireType !== wireType) throw new FieldError(`has wire type ${this.wireType}, not ${wireType}`);
  }

  private count(): void {
    if (this.strict && ++this.values > MAX_REQUEST_VALUES) throw tooManyValues();
  }
}
