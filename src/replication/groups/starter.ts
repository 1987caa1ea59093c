import { ROOT_GROUP } from '../types.ts';
import type { Node } from './node.ts';
import type { RaftReplica } from './raft-replica.ts';

const LOOK_MS = 10;

/**
 * Starts the Raft cores of a node that has come up. If thousands elected at once, each of their messages would queue
 * behind all the others, and none would have a leader until nearly all had. So a few elect at a time, and the
 * rest are dormant until their turn, or until a peer or a request needs one.
 */
export class Starter {
  private readonly node: Node;
  private readonly dormant = new Set<RaftReplica>();
  private electing: { readonly group: RaftReplica; readonly untilMs: number }[] = [];
  /** The links are open. */
  private open = false;

  constructor(node: Node) {
    this.node = node;
  }

  add(group: RaftReplica): void {
    if (this.open) this.node.scheduler.sweep([group], () => this.start(group));
    else this.dormant.add(group);
  }

  isDormant(group: RaftReplica): boolean {
    return this.dormant.has(group);
  }

  begin(): void {
    const root = this.node.groups.get(ROOT_GROUP);
    this.open = true;
    if (root) this.rouse(root);
    // Each node takes its own first, and so rouses the others' replicas.
    for (const group of [...this.dormant].filter((group) => !this.isOurs(group))) {
      this.dormant.delete(group);
      this.dormant.add(group);
    }
    this.fill(false);
  }

  /** Call before a core is given a peer's message. */
  rouse(group: RaftReplica, atOnce = false): void {
    if (this.dormant.size > 0 && this.dormant.delete(group)) this.start(group, atOnce);
  }

  /** A request waits for the group. Its preferred leader may be dormant too, so this replica stands itself. */
  hurry(group: RaftReplica): void {
    if (!this.open || !this.dormant.has(group)) return;
    this.node.scheduler.sweep([group], () => {
      if (!this.dormant.has(group)) return;
      this.rouse(group);
      if (this.node.isFit(group, this.node.nodeId)) group.raft?.campaign();
    });
  }

  private fill(atOnce: boolean): void {
    const { platform, scheduler, tuning, groups } = this.node;
    const nowMs = platform.clock.monotonicMs();
    // Once the root has a leader the links have formed, and a group without a majority must not keep the others waiting.
    const linksFormed = groups.get(ROOT_GROUP)?.linked;
    const counts = ({ raft, linked }: RaftReplica): boolean =>
      raft !== undefined && !linked && (raft.electable || !linksFormed);
    this.electing = this.electing.filter(({ group, untilMs }) => counts(group) && nowMs < untilMs);
    for (const group of this.dormant) {
      if (this.electing.length >= tuning.maxStartingGroups) break;
      this.electing.push({ group, untilMs: nowMs + tuning.startingMs });
      this.rouse(group, atOnce);
    }
    if (this.dormant.size > 0) scheduler.after(LOOK_MS, () => this.fill(true));
    else this.electing = [];
  }

  /** A guess, since placements come later. A wrong one costs a message. */
  private isOurs({ membership }: RaftReplica): boolean {
    return membership.voters[0]?.nodeId === this.node.nodeId;
  }

  private start(group: RaftReplica, atOnce = false): void {
    const { raft } = group;
    if (!raft) return;
    raft.start(atOnce);
    if (group.log.damage.length > 0) this.node.repairer.found(group);
    const early = this.node.early.take(group.groupId);
    if (early) raft.receive(early.from, early.message);
  }
}
