import { concatenate } from '../bytes.ts';
import type { Closure, MessageSocket, MessageSocketEvents } from '../sockets.ts';

const unsupported = (): void => {};

export function dialBrowserSocket(url: string, protocols: readonly string[]): MessageSocket {
  const socket = new WebSocket(url, [...protocols]);
  socket.binaryType = 'arraybuffer';
  let listener: MessageSocketEvents | undefined;

  const finish = (closure: Closure): void => {
    const events = listener;
    listener = undefined;
    queueMicrotask(() => events?.close(closure));
  };
  socket.onopen = () => listener?.open?.();
  socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) =>
    listener?.message(typeof data === 'string' ? data : new Uint8Array(data));
  socket.onclose = ({ wasClean, code, reason }) =>
    finish({ cause: wasClean ? 'closed' : 'failed', code, message: reason || 'the connection closed' });

  return {
    get protocol() {
      return socket.protocol;
    },
    get bufferedBytes() {
      return socket.bufferedAmount;
    },
    remoteAddress: url,
    listen(events) {
      listener = events;
    },
    send(data) {
      if (socket.readyState !== WebSocket.OPEN) return;
      socket.send(typeof data === 'string' ? data : concatenate(data));
    },
    ping: unsupported,
    pause: unsupported,
    resume: unsupported,
    // A page may only use 1000 and the codes from 3000 up.
    end: (code, reason) => socket.close(code >= 3000 ? code : 1000, reason),
    close() {
      // On a dead link the browser reports the close only after a long wait.
      socket.close();
      finish({ cause: 'closed', message: 'closed by this side' });
    },
  };
}
