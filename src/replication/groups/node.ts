import { DamageError, TransferError } from '../../log/errors.ts';
import type { Store } from '../../log/types.ts';
import { errnoOf } from '../../platform/disk.ts';
import type { BrokerPlatform } from '../../platform/platform.ts';
import { Slots } from '../../platform/slots.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isUnfit, type Link } from '../links/link.ts';
import type { Mesh } from '../links/mesh.ts';
import type { OwnStatus } from '../links/session.ts';
import { Calls } from '../repair/calls.ts';
import { Repairer } from '../repair/repair.ts';
import { SnapshotReceiver } from '../repair/snapshot-receiver.ts';
import { SnapshotSender } from '../repair/snapshot-sender.ts';
import type { HostTuning } from '../tuning.ts';
import type { GroupId, NodeId } from '../types.ts';
import { Backlog } from './backlog.ts';
import { Budgets } from './budgets.ts';
import { type DetourEvents, Detours } from './detours.ts';
import { Divergences } from './divergences.ts';
import { EarlyMessages } from './early-messages.ts';
import { FullDisks } from './full-disks.ts';
import { Leaderships } from './leaderships.ts';
import { Throttle } from './limits.ts';
import { LinkBudgets } from './link-budget.ts';
import { PeerOutbox } from './peer-outbox.ts';
import type { RaftReplica } from './raft-replica.ts';
import { Scheduler } from './scheduler.ts';
import { Starter } from './starter.ts';
import { Steering } from './steering.ts';

export interface NodeParts {
  readonly platform: BrokerPlatform;
  readonly store: Store;
  readonly tuning: HostTuning;
  readonly cluster: Cluster;
  readonly mesh: Mesh;
  readonly detourEvents: DetourEvents;
}

/** What all the groups of one node share. */
export class Node {
  readonly nodeId: NodeId;
  readonly platform: BrokerPlatform;
  readonly store: Store;
  readonly tuning: HostTuning;
  readonly cluster: Cluster;
  readonly mesh: Mesh;
  readonly groups = new Map<GroupId, RaftReplica>();
  readonly scheduler: Scheduler;
  readonly outbox = new PeerOutbox(this);
  readonly budgets = new Budgets(this);
  readonly linkBudgets = new LinkBudgets(this);
  readonly fullDisks = new FullDisks(this);
  readonly leaderships = new Leaderships(this);
  readonly divergences = new Divergences(this);
  readonly steering = new Steering(this);
  readonly starter = new Starter(this);
  readonly early = new EarlyMessages(this);
  readonly throttle = new Throttle(this);
  readonly calls = new Calls(this);
  readonly receiver = new SnapshotReceiver(this);
  readonly repairer = new Repairer(this);
  readonly detours: Detours;
  readonly sender: SnapshotSender;
  readonly backlog: Backlog;
  readonly coldReads: Slots;
  resigning = false;
  diskHung = false;
  lastReadId = 0;

  constructor({ platform, store, tuning, cluster, mesh, detourEvents }: NodeParts) {
    this.nodeId = cluster.nodeId;
    this.platform = platform;
    this.store = store;
    this.tuning = tuning;
    this.cluster = cluster;
    this.mesh = mesh;
    this.scheduler = new Scheduler(platform.clock, tuning, () => this.outbox.flush());
    this.detours = new Detours(this, detourEvents);
    this.sender = new SnapshotSender(this);
    this.backlog = new Backlog(this);
    this.coldReads = new Slots(tuning.maxColdReads);
  }

  get diskFull(): boolean {
    return this.store.full;
  }

  get unfit(): boolean {
    return isUnfit(this) || this.mesh.slowNodes.own !== undefined;
  }

  status(): OwnStatus {
    const { resigning, diskHung, diskFull } = this;
    return {
      wallMs: this.platform.clock.wallMs(),
      durableRound: this.store.durableRound,
      resigning,
      diskHung,
      diskFull,
      folderLevel: this.store.version,
      slow: this.mesh.slowNodes.own ?? '',
      links: this.mesh.slowNodes.reports,
    };
  }

  /** The link to a node that is alive and in this cluster, and has that disk if one is given. */
  memberLink(nodeId: NodeId, diskId?: string): Link | undefined {
    const link = this.mesh.links.get(nodeId);
    const hello = link?.session?.hello;
    if (!hello?.founding || (diskId !== undefined && hello.diskId !== diskId)) return undefined;
    return this.cluster.clusterId === undefined ? undefined : link;
  }

  /** Whether that node's replica of the group would make a good leader. */
  isFit(group: RaftReplica, nodeId: NodeId): boolean {
    if (nodeId === this.nodeId) return !this.unfit && group.log.damage.length === 0;
    return this.mesh.links.get(nodeId)?.unfit !== true && !group.isDamagedAt(nodeId);
  }

  /** Never resolves if the node stops meanwhile, which ends the job that waits. */
  pause(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.scheduler.after(delayMs, resolve));
  }

  /** For background work that will be tried again. Anything but a disk's failure is a bug, and halts. */
  noteFailure(group: RaftReplica, error: unknown, message: string): void {
    if (!group.raft || error instanceof DamageError || error instanceof TransferError) return;
    if (errnoOf(error) !== undefined)
      this.platform.logger.error({ groupId: group.groupId, err: error }, message);
    else this.platform.halt(error instanceof Error ? error : new Error(String(error)));
  }
}
