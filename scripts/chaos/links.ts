/** A proxy for each ordered pair of nodes, through which their peer connections run. */
import { renameSync, writeFileSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import type { ClusterNode } from '../../src/tools/cluster/index.ts';
import { claimFreePort, LOOPBACK } from '../../src/tools/cluster/ports.ts';

const MAX_QUEUED_CHUNKS = 256;

interface Proxy {
  readonly from: number;
  readonly to: number;
  readonly port: number;
  readonly targetPort: number;
  readonly server: Server;
}

/** One direction of one connection. Like TCP over a bad network, it holds bytes back and never drops or reorders them. */
class Stream {
  /** A null chunk is the end of the stream. */
  private readonly queue: { readonly chunk: Buffer | null; readonly arrivedMs: number }[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly source: Socket,
    private readonly sink: Socket,
    private readonly delayMs: () => number,
  ) {
    source.on('data', (chunk) => this.take(chunk));
    source.on('close', () => this.take(null));
    source.on('error', () => source.destroy());
    sink.on('drain', () => this.pump());
  }

  pump(): void {
    clearTimeout(this.timer);
    for (let next = this.queue[0]; next; next = this.queue[0]) {
      const waitMs = next.arrivedMs + this.delayMs() - performance.now();
      if (waitMs > 0) {
        if (Number.isFinite(waitMs)) this.timer = setTimeout(() => this.pump(), waitMs);
        break;
      }
      this.queue.shift();
      if (next.chunk) this.sink.write(next.chunk);
      else this.sink.destroySoon();
    }
    if (this.queue.length > MAX_QUEUED_CHUNKS || this.sink.writableNeedDrain) this.source.pause();
    else this.source.resume();
  }

  get ended(): boolean {
    return this.source.destroyed && this.sink.destroyed;
  }

  reset(): void {
    this.source.destroy();
    this.sink.destroy();
  }

  private take(chunk: Buffer | null): void {
    this.queue.push({ chunk, arrivedMs: performance.now() });
    this.pump();
  }
}

export class Links {
  /** How many connections the proxies have carried. None means that no fault of theirs had any effect. */
  connections = 0;
  private readonly proxies: Proxy[] = [];
  private readonly delaysMs = new Map<string, number>();
  private readonly takenPorts = new Set<number>();
  private streams: { readonly from: number; readonly stream: Stream }[] = [];

  constructor(private readonly folder: string) {}

  routesPath(id: number): string {
    return join(this.folder, `routes-${id}.json`);
  }

  /** Gives each pair of these nodes a proxy, unless it has one. */
  async cover(nodes: readonly ClusterNode[]): Promise<void> {
    for (const node of nodes) this.takenPorts.add(portOf(node.peerAddress)).add(portOf(node.url));
    for (const { id: from } of nodes) {
      for (const target of nodes) {
        if (target.id === from || this.proxies.some((proxy) => proxy.from === from && proxy.to === target.id))
          continue;
        const port = await claimFreePort(this.takenPorts);
        const server = createServer({ noDelay: true }, (socket) => this.carry(proxy, socket));
        const proxy = { from, to: target.id, port, targetPort: portOf(target.peerAddress), server };
        this.proxies.push(proxy);
        if (target.running) server.listen(port, LOOPBACK);
      }
      const routes = this.proxies
        .filter((proxy) => proxy.from === from)
        .map(({ targetPort, port }) => [targetPort, port]);
      writeFileSync(`${this.routesPath(from)}.new`, JSON.stringify(Object.fromEntries(routes)));
      renameSync(`${this.routesPath(from)}.new`, this.routesPath(from));
    }
  }

  /** The proxies to a dead node must refuse connections as it would, since that is how its peers tell a crash. */
  setRunning(id: number, running: boolean): void {
    for (const { to, server, port } of this.proxies) {
      if (to !== id || server.listening === running) continue;
      if (running) server.listen(port, LOOPBACK);
      else server.close();
    }
  }

  /** Delays all bytes that travel one way. Infinity holds them until `heal`. */
  delay(from: number, to: number, delayMs: number): void {
    this.delaysMs.set(`${from}>${to}`, delayMs);
  }

  heal(): void {
    this.delaysMs.clear();
    for (const { stream } of this.streams) stream.pump();
  }

  resetConnectionsOf(id: number): void {
    for (const { from, stream } of this.streams) if (from === id) stream.reset();
  }

  close(): void {
    for (const { server } of this.proxies) server.close();
    for (const { stream } of this.streams) stream.reset();
  }

  private carry({ from, to, targetPort }: Proxy, dialler: Socket): void {
    const target = connect({ host: LOOPBACK, port: targetPort, noDelay: true });
    this.connections++;
    this.streams = this.streams.filter(({ stream }) => !stream.ended);
    this.streams.push(
      { from, stream: new Stream(dialler, target, () => this.delaysMs.get(`${from}>${to}`) ?? 0) },
      { from: to, stream: new Stream(target, dialler, () => this.delaysMs.get(`${to}>${from}`) ?? 0) },
    );
  }
}

function portOf(address: string): number {
  return Number(address.slice(address.lastIndexOf(':') + 1));
}
