import { FlotillaError } from './errors.ts';
import { NOTICES, type Notice } from './events.ts';
import { MAX_FRAME_REQUESTS } from './limits.ts';
import { OPERATIONS, opNumbered, writesOf } from './operations/table.ts';
import { PROTO_PROTOCOL } from './protocols.ts';
import { type SentPage, sentPage } from './records.ts';
import type { Op, Request, RequestId } from './requests.ts';
import type { Results } from './results.ts';
import { requestId } from './schema/common.ts';
import type { Message } from './schema/composites.ts';
import {
  ERROR,
  errorBody,
  FRAME_ITEM,
  FRAME_THROTTLED_MS,
  ID,
  RECORDS,
  TIMEOUT,
  timeoutMs,
} from './schema/envelope.ts';
import { FieldError, inside } from './schema/field.ts';
import { ProtoReader } from './schema/proto-reader.ts';
import { ProtoWriter } from './schema/proto-writer.ts';
import { type Frame, type Incoming, Refusal, refused, type ServerCodec } from './server-codec.ts';

type Chunks = readonly Uint8Array[];

const encodedBody: Pick<Message<Chunks>, 'writeBody'> = {
  writeBody(writer, chunks) {
    for (const chunk of chunks) writer.raw(chunk);
  },
};

/** Many requests, or many replies, to a binary frame. */
export class ProtoServerCodec implements ServerCodec<Chunks> {
  /** Made for the first reply of a frame, since most connections of a crowd have none to send. */
  private gathering: ProtoWriter | undefined;

  get gatheredBytes(): number {
    return this.gathering?.sizeBytes ?? 0;
  }

  private get writer(): ProtoWriter {
    this.gathering ??= new ProtoWriter();
    return this.gathering;
  }

  /** Nothing in a frame runs unless all of it splits into requests. */
  split(frame: string | Uint8Array): Incoming[] {
    if (typeof frame === 'string') {
      return refused(
        new FlotillaError('INVALID_REQUEST', `the frame is text, but ${PROTO_PROTOCOL} is binary`),
      );
    }
    try {
      const reader = new ProtoReader(frame, 'server');
      const requests: Incoming[] = [];
      for (let number = reader.next(); number !== 0; number = reader.next()) {
        if (number !== FRAME_ITEM) throw new Error('it is not a RequestFrame');
        if (requests.length === MAX_FRAME_REQUESTS) {
          throw new FlotillaError('LIMIT_EXCEEDED', `a frame holds at most ${MAX_FRAME_REQUESTS} requests`);
        }
        const bytes = reader.bytes();
        requests.push({ sizeBytes: bytes.length, decode: () => decodeRequest(bytes) });
      }
      if (requests.length === 0) throw new Error('it holds no request');
      return requests;
    } catch (error) {
      return refused(error);
    }
  }

  result<Which extends Op>(id: RequestId, op: Which, result: Results[Which]): void {
    const operation = OPERATIONS[op];
    this.add(id, operation.number, operation.result as Message<unknown>, result);
  }

  notice(id: RequestId, notice: Notice): void {
    const { number, body } = NOTICES[notice.event];
    this.add(id, number, body as Message<unknown>, notice);
  }

  error(id: RequestId | null, error: FlotillaError): void {
    this.add(id, ERROR, errorBody, error);
  }

  holding(throttledMs: number): void {
    this.writer.integer(FRAME_THROTTLED_MS, throttledMs);
  }

  encodePage(page: SentPage): Chunks {
    const writer = new ProtoWriter();
    sentPage.writeBody(writer, page);
    return writer.finish();
  }

  page(id: RequestId, as: 'event' | 'result', body: Chunks): void {
    this.add(id, as === 'event' ? RECORDS : OPERATIONS.fetch.number, encodedBody, body);
  }

  take(): Frame[] {
    if (this.gatheredBytes === 0) return [];
    const frame = this.writer.finish();
    this.gathering = undefined;
    return [frame];
  }

  private add<Value>(
    id: RequestId | null,
    number: number,
    type: Pick<Message<Value>, 'writeBody'>,
    value: Value,
  ): void {
    const { writer } = this;
    const before = writer.sizeBytes;
    try {
      writer.begin(FRAME_ITEM);
      writer.integer(ID, Number(id));
      writer.begin(number);
      type.writeBody(writer, value);
      writer.end();
      writer.end();
    } catch (error) {
      // Half a reply would spoil the others in the frame.
      writer.rewind(before);
      throw error;
    }
  }
}

function decodeRequest(bytes: Uint8Array): Request | Refusal {
  const reader = new ProtoReader(bytes, 'server');
  let id: RequestId | null = null;
  let op: Op | undefined;
  let step: string | undefined;
  try {
    let timeout: number | undefined;
    let fields: object | undefined;
    for (let number = reader.next(); number !== 0; number = reader.next()) {
      if (number === ID) {
        step = 'id';
        id = requestId.read(reader, undefined);
      } else if (number === TIMEOUT) {
        step = 'timeoutMs';
        timeout = timeoutMs.read(reader, undefined);
      } else {
        if (op !== undefined) throw new FieldError('has more than one operation');
        op = opNumbered(number);
        if (op === undefined) throw new FieldError(`has an unknown field or operation, number ${number}`);
        fields = OPERATIONS[op].request.read(reader, undefined);
      }
      step = undefined;
    }
    if (id === null) throw new FieldError('needs an id of 1 or more');
    if (fields === undefined) throw new FieldError('has no operation');
    return Object.assign(
      fields,
      timeout === undefined ? { id, op } : { id, op, timeoutMs: timeout },
    ) as Request;
  } catch (error) {
    // A bad timeout comes before the operation on the wire, so it cannot be ruled out as a write.
    const writes = step === 'timeoutMs' ? 'records' : writesOf(op);
    return new Refusal(id, writes, step === undefined ? error : inside(step, error));
  }
}
