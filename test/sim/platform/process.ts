import { createHmac } from 'node:crypto';
import type { Clock, Timer } from '../../../src/platform/clock.ts';
import { Emitter } from '../../../src/platform/emitter.ts';
import type { Logger } from '../../../src/platform/observe.ts';
import type { BrokerPlatform, ClientPlatform } from '../../../src/platform/platform.ts';
import type { Listener, MessageSocket, Network } from '../../../src/platform/sockets.ts';
import { simulatedBytes } from './bytes.ts';
import { SimDisk } from './disk.ts';
import { type Endpoint, RESET } from './endpoint.ts';
import type { Machine } from './machine.ts';
import type { Scheduler } from './scheduler.ts';
import { byteSocket, messageSocket } from './sockets.ts';

/** The phases of Node's event loop. */
type Phase = 'timer' | 'input' | 'deferred';

/** A turn takes a little time, so that work which defers itself for ever cannot stop the clock. */
const TURN_MS = 0.01;

/**
 * One life of a program. Promises cannot be cancelled, so a dead process simply never hears anything
 * again: its promises stay pending, no `finally` runs, and its handles do nothing.
 */
export class SimProcess {
  alive = true;
  /** What the program gave to `halt`. */
  haltError: Error | undefined;
  /** Stretches timers to at least this long, as a hidden browser tab does. */
  minimumTimerMs = 1;
  readonly platform: BrokerPlatform & ClientPlatform;
  readonly scheduler: Scheduler;
  readonly ended = new Emitter();
  readonly endpoints = new Set<Endpoint>();
  private held: Record<Phase, (() => void)[]> | undefined;

  constructor(
    readonly machine: Machine,
    private readonly bootCount: number,
  ) {
    const { world } = machine;
    this.scheduler = world.scheduler;
    this.platform = {
      clock: this.makeClock(),
      random: world.stream(`${machine.name} process ${bootCount}`),
      bytes: simulatedBytes,
      disk: new SimDisk(this, machine.disk),
      network: this.makeNetwork(),
      logger: this.makeLogger(),
      counters: { add: (name, amount) => machine.count(name, amount), time: () => {} },
      hmac: (key, message) => createHmac('sha256', key).update(message).digest(),
      halt: (error) => this.halt(error),
      dial: (url, offered) => {
        const upgrade = { url, offered, protocol: '' };
        return messageSocket(world.network.dial(this, new URL(url).host, upgrade), upgrade);
      },
    };
  }

  get paused(): boolean {
    return this.held !== undefined;
  }

  /** A WebSocket server, which agrees on the first offered subprotocol that is among `protocols`. */
  serveMessages(
    address: string,
    protocols: readonly string[],
    accept: (socket: MessageSocket, url: string) => void,
  ): Listener {
    return this.machine.world.network.bind(this, address, (endpoint, upgrade) => {
      if (upgrade === undefined) return endpoint.close(RESET, RESET);
      upgrade.protocol = upgrade.offered.find((protocol) => protocols.includes(protocol)) ?? '';
      endpoint.send({ kind: 'open', sizeBytes: 0 });
      accept(messageSocket(endpoint, upgrade), upgrade.url);
    });
  }

  /** As SIGSTOP: the kernel goes on accepting connections, receiving bytes and writing to disk. */
  pause(): void {
    this.held ??= { timer: [], input: [], deferred: [] };
  }

  resume(first: 'timers' | 'input' = 'timers'): void {
    if (this.held === undefined) return;
    const { timer, input, deferred } = this.held;
    this.held = undefined;
    const schedule = (phase: Phase, actions: (() => void)[]): void => {
      for (const action of actions) this.schedule(phase, 0, action);
    };
    if (first === 'timers') schedule('timer', timer);
    schedule('input', input);
    schedule('deferred', deferred);
    if (first === 'input') schedule('timer', timer);
  }

  /** As SIGKILL: the page cache stays, and the kernel resets the connections unless it is gone too. */
  kill(kernelSurvives = true): void {
    if (!this.alive) return;
    this.alive = false;
    this.held = undefined;
    for (const endpoint of this.endpoints) {
      endpoint.dropSuffix();
      endpoint.close(RESET, kernelSurvives ? RESET : undefined);
    }
    this.ended.emit();
  }

  /** Runs `action` now, or when a pause ends, or never if the process is dead. */
  deliver(phase: Phase, action: () => void): void {
    if (this.held) this.held[phase].push(action);
    else if (this.alive) action();
  }

  soon(action: () => void): void {
    this.schedule('input', 0, action);
  }

  private schedule(phase: Phase, delayMs: number, action: () => void): Timer {
    return this.scheduler.after(delayMs, () => this.deliver(phase, action));
  }

  private halt(error: Error): void {
    if (!this.alive) return;
    this.haltError = error;
    this.machine.world.log(this.machine.name, 'error', { error: error.message }, 'halted');
    if (error.name === 'InvariantError') this.scheduler.fail(error);
    this.kill();
    this.machine.halted.emit(error);
  }

  private makeClock(): Clock {
    const { scheduler, machine } = this;
    const originMs = scheduler.nowMs - 100 * this.bootCount;
    return {
      monotonicMs: () => scheduler.nowMs - originMs,
      wallMs: () => Math.floor(machine.world.wallMs + machine.wallSkewMs),
      after: (delayMs, callback) => {
        let cancelled = false;
        const timer = this.schedule('timer', Math.max(this.minimumTimerMs, delayMs || 0), () => {
          if (!cancelled) callback();
        });
        const cancel = (): void => {
          cancelled = true;
          timer.cancel();
        };
        return { cancel };
      },
      defer: (callback) => void this.schedule('deferred', TURN_MS, callback),
    };
  }

  private makeNetwork(): Network {
    const { network } = this.machine.world;
    return {
      listen: async (address, accept) => {
        await new Promise<void>((resolve) => this.soon(resolve));
        return network.bind(this, address, (endpoint) => accept(byteSocket(endpoint)));
      },
      dial: (address) => byteSocket(network.dial(this, address)),
    };
  }

  private makeLogger(): Logger {
    const { world, name } = this.machine;
    const method =
      (level: keyof Logger) =>
      (fields: object, message: string): void => {
        if (this.alive) world.log(name, level, fields, message);
      };
    return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
  }
}
