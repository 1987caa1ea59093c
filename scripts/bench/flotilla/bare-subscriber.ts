// A subscriber whose cost does not grow with its number. With ws, or the library, what a socket keeps between two
// bursts outlives the young generation once thousands share a heap, so they would time the load generator's collector.
import { randomBytes } from 'node:crypto';
import { connect } from 'node:net';
import { readBatchHeader } from '../../../src/wire/batch.ts';
import { decodeReplies, encodeRequests } from '../../../src/wire/proto-client.ts';
import { PROTO_PROTOCOL } from '../../../src/wire/protocols.ts';
import type { Subscriber } from './fan-out.ts';
import { TOPIC } from './rig.ts';

// RFC 6455, section 5.2. The opcodes have the bit of a final frame.
const BINARY = 0x82;
const PING = 0x89;
const PONG = 0x8a;
const MASKED = 0x80;
const TWO_BYTE_SIZE = 126;
const BLANK_LINE = '\r\n\r\n';

const scratch = Buffer.allocUnsafeSlow(64 * 1024);

function upgradeRequest(host: string): string {
  const lines = [
    'GET / HTTP/1.1',
    `Host: ${host}`,
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Sec-WebSocket-Version: 13',
    `Sec-WebSocket-Key: ${randomBytes(16).toString('base64')}`,
    `Sec-WebSocket-Protocol: ${PROTO_PROTOCOL}`,
  ];
  return lines.join('\r\n') + BLANK_LINE;
}

/** For under 126 bytes. A mask of zeros leaves them as they are. */
function shortFrame(opcode: number, payload: Uint8Array): Buffer {
  return Buffer.concat([Buffer.of(opcode, MASKED | payload.length, 0, 0, 0, 0), payload]);
}

/** Hands on the whole frames at the start of `bytes`, and returns how many bytes they took. */
function readFrames(bytes: Buffer, onFrame: (opcode: number, payload: Buffer) => void): number {
  let at = 0;
  while (at + 2 <= bytes.length) {
    const size = bytes.readUInt8(at + 1);
    if (size > TWO_BYTE_SIZE) throw new Error('A bare subscriber reads only frames of under 64 KiB.');
    const start = at + (size === TWO_BYTE_SIZE ? 4 : 2);
    if (start > bytes.length) break;
    const end = start + (size === TWO_BYTE_SIZE ? bytes.readUInt16BE(at + 2) : size);
    if (end > bytes.length) break;
    onFrame(bytes.readUInt8(at), bytes.subarray(start, end));
    at = end;
  }
  return at;
}

/** Reads into a buffer that all share, and counts each batch's records without unpacking them. */
export const bareSubscriber: Subscriber = (server, heard, failed) =>
  new Promise((subscribed, refused) => {
    const { host, hostname, port } = new URL(server);
    let upgraded = false;
    let rest: Buffer | undefined;

    const onFrame = (opcode: number, payload: Buffer): void => {
      if (opcode === PING) return void socket.write(shortFrame(PONG, payload));
      if (opcode !== BINARY) throw new Error(`A subscriber got a frame that starts with ${opcode}.`);
      for (const reply of decodeReplies(payload)) {
        if ('error' in reply) throw reply.error;
        if (!('event' in reply)) subscribed(async () => void socket.destroy());
        else if (reply.event.event === 'records') {
          for (const { baseOffset, count } of reply.event.page.batches.map(readBatchHeader))
            heard(baseOffset, count);
        }
      }
    };

    const readResponse = (bytes: Buffer): number => {
      const end = bytes.indexOf(BLANK_LINE);
      if (end < 0) return 0;
      if (!bytes.includes('HTTP/1.1 101')) throw new Error(`A subscriber was refused: ${bytes}`);
      upgraded = true;
      const request = encodeRequests([{ id: 1, op: 'subscribe', topic: TOPIC, packed: true }]);
      socket.write(shortFrame(BINARY, Buffer.concat(request)));
      return end + BLANK_LINE.length;
    };

    const callback = (sizeBytes: number): boolean => {
      const fresh = scratch.subarray(0, sizeBytes);
      const bytes = rest ? Buffer.concat([rest, fresh]) : fresh;
      try {
        const used = upgraded ? readFrames(bytes, onFrame) : readResponse(bytes);
        rest = used < bytes.length ? Buffer.from(bytes.subarray(used)) : undefined;
      } catch (error) {
        fail(error);
      }
      return true;
    };

    const fail = (error: unknown): void => {
      refused(error);
      failed(error);
    };
    const socket = connect({ host: hostname, port: Number(port), onread: { buffer: scratch, callback } });
    socket.on('error', fail).on('close', () => fail(new Error("A subscriber's socket closed.")));
    socket.write(upgradeRequest(host));
  });
