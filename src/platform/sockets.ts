/** Why a connection ended. `refused` alone proves that nothing listens at the address. */
export interface Closure {
  readonly cause: 'closed' | 'refused' | 'failed';
  readonly message: string;
  /** The WebSocket close code, where there was one. */
  readonly code?: number;
}

export interface ByteSocketEvents {
  /** `chunk` is the receiver's to keep. */
  data(chunk: Uint8Array): void;
  /** Where the next bytes belong. A socket may read them straight there, and pass that part to `data`. */
  target?(): Uint8Array | undefined;
  /** `bufferedBytes` is back at 0. */
  drain(): void;
  /** Fires once, also after our own `close`, and never from inside a call on the socket. */
  close(closure: Closure): void;
}

/** A TCP or TLS connection. */
export interface ByteSocket {
  readonly remoteAddress: string;
  /** The other side showed a certificate signed by the configured authority. */
  readonly certified: boolean;
  /** The memory held by what is written, but not yet taken by the operating system. */
  readonly bufferedBytes: number;
  /** Call once, in the turn that yields the socket. */
  listen(events: ByteSocketEvents): void;
  /** Queues `chunks` without copying them. Does nothing once closed. */
  write(chunks: readonly Uint8Array[]): void;
  pause(): void;
  resume(): void;
  /** Sends what is buffered, then closes. */
  end(): void;
  /** Closes at once and drops what is buffered. */
  close(): void;
}

export interface Listener {
  /** As `host:port`, with the real port where 0 was asked for. */
  readonly address: string;
  /** Stops accepting. Accepted sockets stay open. */
  close(): void;
}

/** Addresses are `host:port`. */
export interface Network {
  /** Rejects with an errno `code`, such as `EADDRINUSE`. */
  listen(address: string, accept: (socket: ByteSocket) => void): Promise<Listener>;
  /** Returns at once. Writes wait for the connection, and a failure to connect is a `close`. */
  dial(address: string): ByteSocket;
}

export interface MessageSocketEvents {
  /** A dialled socket is ready to send. Accepted sockets are ready from the start. */
  open?(): void;
  message(data: string | Uint8Array): void;
  /** `bufferedBytes` is back at 0. Browsers cannot report it. */
  drain?(): void;
  /** The answer to our `ping`. */
  pong?(): void;
  /** Bytes arrived on an accepted socket, and about `partialBytes` are held of an unfinished message. */
  receiving?(partialBytes: number): void;
  /** Fires once, also after our own `close`, and never from inside a call on the socket. */
  close(closure: Closure): void;
}

/** A WebSocket, from either end. */
export interface MessageSocket {
  /** The agreed subprotocol, or '' for none. */
  readonly protocol: string;
  readonly remoteAddress: string;
  readonly bufferedBytes: number;
  /** Call once, in the turn that yields the socket. */
  listen(events: MessageSocketEvents): void;
  /** One text message, or one binary message made of `data`'s chunks, which must not change. */
  send(data: string | readonly Uint8Array[]): void;
  /** The other end's WebSocket layer answers, whatever its application does. Not in browsers. */
  ping(): void;
  pause(): void;
  resume(): void;
  /** The closing handshake, after what is buffered. */
  end(code: number, reason: string): void;
  /** Closes at once and drops what is buffered. */
  close(): void;
}

export type DialMessageSocket = (url: string, protocols: readonly string[]) => MessageSocket;
