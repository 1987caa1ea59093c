import type { Server, Socket } from 'node:net';

/**
 * Accepted sockets that no protocol has taken yet: in a TLS handshake, silent, between requests, or asking for a page.
 * When there is no room the oldest goes, so that idle ones cannot lock a probe or a real caller out.
 */
export class WaitingSockets {
  /** Oldest first, by their two ends, which a TLS socket shares with the socket beneath it. */
  private readonly sockets = new Map<string, { readonly socket: Socket; readonly closed: () => void }>();
  private readonly room: () => number;
  private readonly dropped: () => void;

  /** @param room how many may wait now. */
  constructor(room: () => number, dropped: () => void = () => {}) {
    this.room = room;
    this.dropped = dropped;
  }

  watch(server: Server): void {
    server.prependListener('connection', (socket) => this.add(socket));
  }

  /** From now on the socket is its protocol's to count and to close. */
  release(socket: Socket): void {
    this.forget(endsOf(socket));
  }

  /** Takes back a socket that was released, as the youngest. */
  readmit(socket: Socket): void {
    if (!socket.destroyed) this.add(socket);
  }

  /** For one more socket. */
  makeRoom(): void {
    for (const [ends, oldest] of this.sockets) {
      if (this.sockets.size < this.room()) break;
      this.forget(ends);
      oldest.socket.destroy();
      this.dropped();
    }
  }

  private add(socket: Socket): void {
    const ends = endsOf(socket);
    this.forget(ends);
    this.makeRoom();
    const closed = (): void => this.forget(ends);
    this.sockets.set(ends, { socket, closed });
    socket.on('close', closed);
  }

  private forget(ends: string): void {
    const waiting = this.sockets.get(ends);
    waiting?.socket.off('close', waiting.closed);
    this.sockets.delete(ends);
  }
}

function endsOf({ localAddress, localPort, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${localPort} ${remoteAddress} ${remotePort}`;
}
