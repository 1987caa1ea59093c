import { totalBytes } from '../../../src/platform/bytes.ts';
import type { ByteSocket, Closure, MessageSocket } from '../../../src/platform/sockets.ts';
import { CLOSED, type Endpoint, type Packet } from './endpoint.ts';
import type { Upgrade } from './network.ts';

/** How a WebSocket reports an end without the closing handshake. */
const ABNORMAL_CLOSURE = 1006;

function dataPacket(chunks: readonly Uint8Array[]): Packet {
  return { kind: 'data', chunks: [...chunks], sizeBytes: totalBytes(chunks) };
}

export function byteSocket(endpoint: Endpoint): ByteSocket {
  return {
    remoteAddress: endpoint.remoteAddress,
    certified: false,
    get bufferedBytes() {
      return endpoint.bufferedBytes;
    },
    listen(events) {
      endpoint.reader = {
        packet(packet) {
          if (packet.kind === 'data' && packet.sizeBytes > 0) events.data(packet.chunks[0] as Uint8Array);
        },
        drain: () => events.drain(),
        close: (closure) => events.close(closure),
      };
    },
    write: (chunks) => endpoint.send(dataPacket(chunks)),
    pause: () => endpoint.setPaused(true),
    resume: () => endpoint.setPaused(false),
    end: () => endpoint.send({ kind: 'end', closure: CLOSED, sizeBytes: 0 }),
    close: () => endpoint.close(CLOSED, CLOSED),
  };
}

export function messageSocket(endpoint: Endpoint, upgrade: Upgrade): MessageSocket {
  const withCode = (closure: Closure): Closure => ({ code: ABNORMAL_CLOSURE, ...closure });
  return {
    remoteAddress: endpoint.remoteAddress,
    get protocol() {
      return upgrade.protocol;
    },
    get bufferedBytes() {
      return endpoint.bufferedBytes;
    },
    listen(events) {
      endpoint.reader = {
        packet(packet) {
          if (packet.kind === 'data') events.message(packet.chunks[0] as Uint8Array);
          else if (packet.kind === 'text') events.message(packet.text);
          else if (packet.kind === 'open') events.open?.();
          else if (packet.kind === 'pong') events.pong?.();
          else endpoint.send({ kind: 'pong', sizeBytes: 0 });
        },
        drain: () => events.drain?.(),
        close: (closure) => events.close(withCode(closure)),
      };
    },
    send: (data) =>
      endpoint.send(
        typeof data === 'string' ? { kind: 'text', text: data, sizeBytes: data.length } : dataPacket(data),
      ),
    ping: () => endpoint.send({ kind: 'ping', sizeBytes: 0 }),
    pause: () => endpoint.setPaused(true),
    resume: () => endpoint.setPaused(false),
    end: (code, message) =>
      endpoint.send({ kind: 'end', closure: { cause: 'closed', message, code }, sizeBytes: 0 }),
    close: () => endpoint.close(CLOSED, CLOSED),
  };
}
