import { FrameError, parsed, totalBytes } from '../links/framing.ts';
import type { Session } from '../links/session.ts';
import type { NodeId } from '../types.ts';
import { NO_BYTES } from './codec.ts';
import { Envelope, type Item, type ItemInput } from './generated/envelope.js';
import type { Node } from './node.ts';

/** About what an item adds to a header. */
const ITEM_BYTES = 64;

interface Outbox {
  readonly items: ItemInput[];
  readonly body: Uint8Array[];
  sizeBytes: number;
}

/** Gathers what one turn has to say to each peer, from all groups, into one frame. */
export class Post {
  private readonly node: Node;
  /** By session, so that nothing crosses over into a later one. */
  private readonly outboxes = new Map<Session, Outbox>();

  constructor(node: Node) {
    this.node = node;
  }

  /** False, and not sent, unless the node is alive and in this cluster. */
  send(nodeId: NodeId, item: ItemInput, body?: readonly Uint8Array[]): boolean {
    const session = this.node.memberLink(nodeId)?.session;
    if (!session) return false;
    let outbox = this.outboxes.get(session);
    if (!outbox) {
      outbox = { items: [], body: [], sizeBytes: 0 };
      this.outboxes.set(session, outbox);
      this.node.scheduler.requestTurn();
    }
    outbox.items.push(item);
    outbox.sizeBytes += ITEM_BYTES;
    if (body) {
      item.bodyBytes = totalBytes(body);
      outbox.sizeBytes += item.bodyBytes;
      for (const chunk of body) outbox.body.push(chunk);
    }
    if (outbox.sizeBytes >= this.node.tuning.frameBytes) this.dispatch(session, outbox);
    return true;
  }

  flush(): void {
    for (const [session, outbox] of this.outboxes) this.dispatch(session, outbox);
  }

  private dispatch(session: Session, { items, body }: Outbox): void {
    this.outboxes.delete(session);
    session.sendData(Envelope.encode({ items }).finish(), body);
  }
}

/** Hands each item of a frame to `deliver`, with its part of the body. */
export function unpack(
  header: Uint8Array,
  body: Uint8Array,
  deliver: (item: Item, body: Uint8Array) => void,
): void {
  let position = 0;
  for (const item of parsed(() => Envelope.decode(header)).items) {
    const end = position + item.bodyBytes;
    if (end > body.length) throw new FrameError('an item runs past the end of its frame');
    deliver(item, end === position ? NO_BYTES : body.subarray(position, end));
    position = end;
  }
}
