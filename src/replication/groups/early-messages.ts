import type { Message } from '../../raft/messages.ts';
import type { GroupId, NodeId } from '../types.ts';
import type { Node } from './node.ts';

interface Early {
  readonly from: NodeId;
  readonly epoch: number | undefined;
  readonly message: Message;
}

/**
 * A new group's first candidate usually asks for votes a moment before the other nodes have created
 * their replicas. Its last message is kept for a while, which saves waiting for it to ask again.
 */
export class EarlyMessages {
  private readonly node: Node;
  private readonly messages = new Map<GroupId, Early>();
  private clearing = false;

  constructor(node: Node) {
    this.node = node;
  }

  keep(groupId: GroupId, from: NodeId, message: Message): void {
    const { tuning, scheduler } = this.node;
    const opening = message.kind === 'preVote' || message.kind === 'vote';
    if (!opening && !(message.kind === 'append' && message.entries.length === 0)) return;
    if (this.messages.size >= tuning.maxEarlyMessages) return;
    if (!this.clearing) {
      this.clearing = true;
      scheduler.after(tuning.silenceTicks * tuning.tickMs, () => {
        this.clearing = false;
        this.messages.clear();
      });
    }
    this.messages.set(groupId, { from, epoch: this.node.memberLink(from)?.epoch, message });
  }

  /** One from an earlier link epoch is dropped: its sender may have stopped leading since. */
  take(groupId: GroupId): Early | undefined {
    const early = this.messages.get(groupId);
    this.messages.delete(groupId);
    return early && early.epoch === this.node.memberLink(early.from)?.epoch ? early : undefined;
  }
}
