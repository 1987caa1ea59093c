/**
 * Opens one connection between two nodes.
 *
 *   both      Greeting: the protocol versions they speak, and a random challenge
 *   dialler   Hello, with a proof over its role, both greetings and the hello itself
 *   acceptor  the same, or a Refusal
 *
 * The acceptor says nothing of itself until the dialler has proved that it belongs. The role in the
 * proof stops a reflection, and the challenges stop a replay.
 */
import type { Timer } from '../../platform/clock.ts';
import type { BrokerPlatform } from '../../platform/platform.ts';
import type { ByteSocket } from '../../platform/sockets.ts';
import type { HostTuning } from '../tuning.ts';
import { Connection, decodeControl } from './connection.ts';
import { FrameError, parsed } from './framing.ts';
import {
  Control,
  type Greeting,
  Hello,
  type HelloInput,
  Refusal,
  RefusalReason,
  type Signed,
} from './generated/control.js';

/** Two nodes speak the highest version that is in both ranges, so that releases can roll. */
export const PROTOCOL = { minVersion: 1, maxVersion: 1 } as const;
const CHALLENGE_BYTES = 32;
const MAX_EARLY_FRAMES = 64;
const ROLE_MARKS = { dialler: 1, acceptor: 2 } as const;
const SUBJECT_MARKS = { hello: 1, refusal: 2 } as const;
const NO_BYTES = new Uint8Array(0);

type Role = keyof typeof ROLE_MARKS;
type Subject = keyof typeof SUBJECT_MARKS;

export interface Credentials {
  readonly secret?: Uint8Array | undefined;
  readonly requireCertificate?: boolean | undefined;
}

export interface HandshakeSettings {
  readonly platform: BrokerPlatform;
  readonly tuning: HostTuning;
  readonly credentials: Credentials;
}

export interface HandshakeFailure {
  readonly message: string;
  /** Set if one side refused the other, with `byPeer` saying which. */
  readonly refusal?: Refusal;
  readonly byPeer?: boolean;
  /** The peer's refusal came with proof that it belongs, so it can be acted on. */
  readonly proven?: boolean;
}

export interface HandshakeEvents {
  /** Our own hello. The acceptor already knows the dialler's. */
  introduce(theirs: Hello | undefined): HelloInput;
  /** Sees authenticated hellos only. */
  judge(theirs: Hello): Refusal | undefined;
  succeeded(theirs: Hello): void;
  /** May also follow `succeeded`, until `claim` is called. */
  failed(failure: HandshakeFailure): void;
}

export function refusal(reason: RefusalReason, message: string, details: Partial<Refusal> = {}): Refusal {
  return { reason, message, clusterId: '', rosterVersion: 0, ...details };
}

/** Takes the same time wherever the two differ. */
function sameBytes(left: Uint8Array, right: Uint8Array): boolean {
  let difference = left.length ^ right.length;
  for (const [position, byte] of left.entries()) difference |= byte ^ (right[position] ?? 0);
  return difference === 0;
}

export class Handshake {
  private readonly settings: HandshakeSettings;
  private readonly role: Role;
  private readonly events: HandshakeEvents;
  private readonly connection: Connection;
  private readonly deadline: Timer;
  private readonly ourGreeting: Uint8Array;
  private theirGreeting: Uint8Array | undefined;
  private trusted = false;
  private done = false;

  constructor(settings: HandshakeSettings, socket: ByteSocket, role: Role, events: HandshakeEvents) {
    const { platform, tuning } = settings;
    this.settings = settings;
    this.role = role;
    this.events = events;
    this.connection = new Connection(platform.bytes, socket, tuning.maxControlFrameBytes, {
      frame: (header) => this.read(header),
      closed: (message) => this.fail({ message }),
    });
    this.deadline = platform.clock.after(tuning.handshakeMs, () =>
      this.fail({ message: 'no answer in time' }),
    );
    const challenge = platform.random.bytes(CHALLENGE_BYTES);
    this.ourGreeting = Control.encode({ greeting: { ...PROTOCOL, challenge } }).finish();
    this.connection.send(this.ourGreeting, []);
  }

  /** Takes the connection over after a success, which ends the deadline. */
  claim(): Connection {
    this.deadline.cancel();
    return this.connection;
  }

  /** Closes without an event. */
  abandon(): void {
    this.claim().close();
  }

  private read(header: Uint8Array): void {
    const message = decodeControl(header);
    if (message.kind === 'refusal') {
      const refusal = parsed(() => Refusal.decode(message.refusal.content));
      this.fail({
        message: refusal.message,
        refusal,
        byPeer: true,
        proven: this.isAuthentic('refusal', message.refusal),
      });
    } else if (this.done) {
      if (this.connection.early.push(header) > MAX_EARLY_FRAMES)
        throw new FrameError('too much said too soon');
    } else if (message.kind === 'greeting' && !this.theirGreeting) {
      this.theirGreeting = header;
      this.greeted(message.greeting);
    } else if (message.kind === 'hello' && this.theirGreeting) {
      this.introduced(message.hello);
    } else {
      throw new FrameError('not a Flotilla peer handshake');
    }
  }

  private greeted({ minVersion, maxVersion, challenge }: Greeting): void {
    if (challenge.length !== CHALLENGE_BYTES) throw new FrameError('a challenge of the wrong size');
    if (minVersion > PROTOCOL.maxVersion || maxVersion < PROTOCOL.minVersion) {
      const ranges = `${minVersion}-${maxVersion} and ${PROTOCOL.minVersion}-${PROTOCOL.maxVersion}`;
      this.refuse(refusal(RefusalReason.INCOMPATIBLE, `peer protocol versions ${ranges} do not overlap`));
    } else if (this.role === 'dialler') {
      this.sendHello(undefined);
    }
  }

  private introduced(signed: Signed): void {
    if (!this.isAuthentic('hello', signed)) {
      const message = 'the two nodes have neither the same secret nor certificates from one authority';
      this.refuse(refusal(RefusalReason.UNAUTHENTICATED, message));
      return;
    }
    this.trusted = true;
    const theirs = parsed(() => Hello.decode(signed.content));
    const objection = this.events.judge(theirs);
    if (objection) {
      this.refuse(objection);
      return;
    }
    this.done = true;
    if (this.role === 'acceptor') this.sendHello(theirs);
    this.events.succeeded(theirs);
  }

  private isAuthentic(subject: Subject, { content, proof }: Signed): boolean {
    const { secret, requireCertificate } = this.settings.credentials;
    if (this.connection.socket.certified) return true;
    if (!secret) return !requireCertificate;
    return sameBytes(this.proof(this.role === 'dialler' ? 'acceptor' : 'dialler', subject, content), proof);
  }

  private sendHello(theirs: Hello | undefined): void {
    const content = Hello.encode(this.events.introduce(theirs)).finish();
    this.connection.sendControl({ hello: { content, proof: this.proof(this.role, 'hello', content) } });
  }

  private proof(signer: Role, subject: Subject, content: Uint8Array): Uint8Array {
    const { platform, credentials } = this.settings;
    if (!credentials.secret) return NO_BYTES;
    const greetings = [this.ourGreeting, this.theirGreeting ?? NO_BYTES];
    if (this.role === 'acceptor') greetings.reverse();
    // Each digest keys the next, so no byte can be moved from one part into another.
    const parts = [Uint8Array.of(ROLE_MARKS[signer], SUBJECT_MARKS[subject]), ...greetings, content];
    return parts.reduce((key, part) => platform.hmac(key, part), credentials.secret);
  }

  private refuse(refusal: Refusal): void {
    const content = Refusal.encode(refusal).finish();
    const proof = this.trusted ? this.proof(this.role, 'refusal', content) : NO_BYTES;
    this.connection.sendControl({ refusal: { content, proof } });
    this.claim().end();
    this.events.failed({ message: refusal.message, refusal, byPeer: false });
  }

  private fail(failure: HandshakeFailure): void {
    this.abandon();
    this.events.failed(failure);
  }
}
