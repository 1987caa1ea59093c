import { Emitter } from '../../platform/emitter.ts';
import type { HostTuning } from '../tuning.ts';
import { type Connection, decodeControl } from './connection.ts';
import { Gauge } from './gauge.ts';
import type { Control, ControlInput, Hello, Status } from './generated/control.js';
import { SendWindow } from './send-window.ts';
import { SpeedTest } from './speed-test.ts';

export type OwnStatus = Omit<Status, 'dataBytes' | 'ping' | 'echo'>;

const NO_ITEMS = new Uint8Array(0);

export interface PeerSessionEvents {
  control(message: Control): void;
  data(header: Uint8Array, body: Uint8Array): void;
  /** `silent`: the peer stopped answering, as opposed to closing a connection. */
  broken(reason: string, silent: boolean): void;
  /** The peer pings, but has read none of the data that waits for it. */
  stuck(): void;
}

export interface PeerSessionParts {
  readonly hello: Hello;
  readonly dialled: boolean;
  readonly ping: Connection;
  readonly data: Connection;
}

/**
 * One link epoch: a ping connection and a data connection that live and die together. Time is
 * counted in our own pings, so a stall of ours is one step and never makes a peer look silent.
 */
export class PeerSession {
  readonly hello: Hello;
  readonly dialled: boolean;
  readonly gauge: Gauge;
  readonly speedTest: SpeedTest;
  readonly window: SendWindow;
  /** More data may fit, or the session has closed. */
  readonly roomChanged = new Emitter();
  agePings = 0;
  private readonly tuning: HostTuning;
  private readonly events: PeerSessionEvents;
  private readonly ping: Connection;
  private readonly data: Connection;
  private silentPings = 0;
  /** How many of the peer's pings in a row show that it has read no more of our data. */
  private stuckPings = 0;

  constructor(tuning: HostTuning, parts: PeerSessionParts, events: PeerSessionEvents) {
    this.tuning = tuning;
    this.events = events;
    this.hello = parts.hello;
    this.dialled = parts.dialled;
    this.ping = parts.ping;
    this.data = parts.data;
    this.window = new SendWindow(tuning);
    const drained = (): void => this.roomChanged.emit();
    this.gauge = new Gauge(tuning);
    this.speedTest = new SpeedTest(this.gauge, (sentBytes) => this.padTo(sentBytes));
    const closed = (reason: string): void => events.broken(reason, false);
    this.ping.handOver({ frame: (header) => this.readControl(header), closed }, tuning.maxControlFrameBytes);
    this.data.handOver({ frame: events.data, drained, closed }, tuning.maxDataFrameBytes);
  }

  /** Data that waits for the operating system to take it. */
  get bufferedBytes(): number {
    return this.data.socket.bufferedBytes;
  }

  /** Data that the peer has not said it has read, wherever on the way it is. */
  get unreadBytes(): number {
    return this.data.sentBytes - this.window.readBytes;
  }

  /** What is sent now would come too late to be of use, or only add to a spent budget. */
  get backedUp(): boolean {
    const { stuckMs, linkLagMs, linkBudgetBytes } = this.tuning;
    const { lagMs, sizeBytes } = this.window;
    if (lagMs >= stuckMs && this.unreadBytes > sizeBytes) return true;
    return lagMs >= linkLagMs && this.bufferedBytes >= linkBudgetBytes;
  }

  get open(): boolean {
    return this.data.open;
  }

  /** Reads what the peer said while the session was open on its side only. */
  catchUp(): void {
    for (const header of this.ping.early.splice(0)) {
      if (this.ping.open) this.readControl(header);
    }
  }

  sendData(header: Uint8Array, body: readonly Uint8Array[]): void {
    this.data.send(header, body);
  }

  sendControl(message: ControlInput): void {
    this.ping.sendControl(message);
  }

  sendStatus(status: OwnStatus): void {
    const { ping, echo } = this.gauge;
    this.sendControl({ status: { dataBytes: this.data.receivedBytes, ping, echo, ...status } });
  }

  /** Once every ping interval. */
  beat(status: OwnStatus): void {
    const { pingMs, suspectMs, stuckMs, maxLinkBufferBytes } = this.tuning;
    this.agePings++;
    this.gauge.beat(this.data.sentBytes);
    if (this.silentPings++ * pingMs >= suspectMs) this.events.broken('it fell silent', true);
    else if (this.stuckPings * pingMs >= stuckMs) this.events.stuck();
    else if (this.bufferedBytes > maxLinkBufferBytes) this.events.broken('it reads too slowly', false);
    else this.sendStatus(status);
  }

  close(): void {
    this.ping.close();
    this.data.close();
    this.roomChanged.emit();
  }

  /** The body of a frame with no items is read and ignored. */
  private padTo(sentBytes: number): void {
    const missingBytes = sentBytes - this.data.sentBytes;
    if (missingBytes <= 0) return;
    this.data.send(NO_ITEMS, [new Uint8Array(missingBytes)]);
    this.gauge.padded(this.data.sentBytes);
  }

  private readControl(header: Uint8Array): void {
    const message = decodeControl(header);
    this.silentPings = 0;
    if (message.kind === 'status') {
      const { dataBytes } = message.status;
      const stuck = dataBytes === this.gauge.confirmedBytes && dataBytes < this.data.sentBytes;
      this.stuckPings = stuck ? this.stuckPings + 1 : 0;
      this.gauge.heard(message.status);
      this.speedTest.heard();
      this.window.confirmed(dataBytes, this.data.sentBytes, this.gauge.ping);
      this.roomChanged.emit();
    }
    this.events.control(message);
  }
}
