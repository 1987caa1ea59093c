import type { ReplicaDescriptor, ReplicaLog, Store } from '../log/types.ts';
import { nextTurn, sleep } from '../platform/clock.ts';
import { Emitter, type Unsubscribe } from '../platform/emitter.ts';
import type { BrokerPlatform } from '../platform/platform.ts';
import { Cluster } from './cluster/cluster.ts';
import type { DetourEvents } from './groups/detours.ts';
import { dispatch } from './groups/dispatch.ts';
import type { Item } from './groups/generated/envelope.js';
import { Node } from './groups/node.ts';
import { unpack } from './groups/peer-outbox.ts';
import { RaftReplica } from './groups/raft-replica.ts';
import { mayRetire } from './groups/retirement.ts';
import type { Link } from './links/link.ts';
import { Mesh } from './links/mesh.ts';
import { type Meeting, pendingMeeting } from './survivors/meeting.ts';
import { DEFAULT_HOST_TUNING } from './tuning.ts';
import {
  type DivergedReplica,
  type GroupId,
  type Host,
  type HostOptions,
  InvariantError,
  type Leadership,
  type Member,
  type NodeId,
  type Peer,
  type Replica,
  ROOT_GROUP,
  type Slowness,
  type StateMachine,
} from './types.ts';

const RESIGN_POLL_MS = 10;
/** Audits that go together share their frames and ticks, which are most of their cost. */
const MAX_AUDITS_AT_ONCE = 32;

export function createHost(platform: BrokerPlatform, store: Store, options: HostOptions): Host {
  return new NodeHost(platform, store, options);
}

/** Joins the links, the cluster's identity and the groups into one `Host`. */
class NodeHost implements Host {
  readonly nodeId: NodeId;
  readonly diskId: string;
  readonly peerChanged = new Emitter<[nodeId: NodeId]>();
  readonly received = new Emitter<[from: NodeId, message: Uint8Array]>();
  private readonly node: Node;
  private readonly announcement: Uint8Array;
  private readonly options: HostOptions;
  private meeting: Meeting | undefined;
  private machineFor: ((replica: Replica) => StateMachine) | undefined;
  private subscriptions: Unsubscribe[] = [];
  private announced = { unfit: false, diskFull: false };
  private hungPings = 0;
  private auditing: Iterator<RaftReplica> | undefined;
  private auditsDue = 0;

  constructor(platform: BrokerPlatform, store: Store, options: HostOptions) {
    const tuning = { ...DEFAULT_HOST_TUNING, ...options.tuning };
    this.nodeId = options.nodeId;
    this.diskId = store.diskId;
    this.announcement = options.announcement;
    this.options = options;
    const cluster = new Cluster({
      platform,
      store,
      tuning,
      options,
      mesh: () => mesh,
      createRoot: (descriptor) => this.createRoot(descriptor),
      forked: (diskId) => this.node.divergences.distrust(diskId),
      raised: () => {
        mesh.announceStatus();
        this.peerChanged.emit(this.nodeId);
      },
      stop: () => this.stop(),
    });
    const mesh: Mesh = new Mesh({ platform, tuning, credentials: options }, cluster, {
      status: () => this.node.status(),
      beat: () => this.beat(),
      data: (link, header, body) => this.read(link, header, body),
      linkChanged: (link, crashed) => this.linkChanged(link.nodeId, crashed),
      fitnessChanged: (nodeId) => this.fitnessChanged(nodeId),
    });
    const detourEvents: DetourEvents = {
      item: (from, item, body) => this.deliver(from, item, body),
      changed: (nodeId) => {
        this.node.leaderships.linkChanged(nodeId);
        this.peerChanged.emit(nodeId);
      },
      linksChanged: (nodeId) => this.peerChanged.emit(nodeId),
    };
    this.node = new Node({ platform, store, tuning, cluster, mesh, detourEvents });
  }

  get clusterId(): string | undefined {
    return this.node.cluster.clusterId;
  }

  get founders(): Host['founders'] {
    return this.node.cluster.founders;
  }

  get foundingLevel(): number {
    return this.node.cluster.foundingLevel;
  }

  get roomChanged(): Emitter {
    return this.node.budgets.roomChanged;
  }

  get leadershipChanged(): Emitter<[groupId: GroupId]> {
    return this.node.leaderships.changed;
  }

  timeMs(): number {
    return this.node.mesh.clock.earliestMs();
  }

  latestTimeMs(): number {
    return this.node.mesh.clock.latestMs();
  }

  async start(machineFor: (replica: Replica) => StateMachine): Promise<void> {
    const { node, options } = this;
    const { cluster, store, tuning, platform } = node;
    this.machineFor = machineFor;
    this.meeting = pendingMeeting({ platform, store, tuning, options, status: () => node.status() });
    if (!this.meeting) return this.open();
    // Not awaited: the other survivors may be started only once this one is up.
    this.meeting.finished
      .then(() => {
        cluster.reread();
        return node.scheduler.stopped ? undefined : this.open();
      })
      .catch((error) => platform.halt(error));
    await this.meeting.open();
  }

  private async open(): Promise<void> {
    const { cluster, store, tuning, platform, scheduler, budgets } = this.node;
    await cluster.prepare();
    // The root comes last: restoring it may create or remove other replicas, and must find them all.
    const isRoot = (log: ReplicaLog): number => Number(log.descriptor.groupId === ROOT_GROUP);
    const logs = [...store.logs()].sort((left, right) => isRoot(left) - isRoot(right));
    for (const [position, log] of logs.entries()) {
      if (scheduler.stopped) return;
      this.attach(log);
      if ((position + 1) % tuning.groupsPerTurn === 0) await nextTurn(platform.clock);
    }
    this.subscriptions = [
      store.roomChanged.on(() => {
        budgets.noteFreed();
        this.checkFitness();
      }),
      store.damaged.on((log) => {
        const group = this.node.groups.get(log.descriptor.groupId);
        if (group?.log === log) platform.clock.defer(() => this.node.repairer.found(group));
      }),
    ];
    await cluster.connect();
    this.node.starter.begin();
  }

  async resign(): Promise<void> {
    const { platform, tuning, groups, mesh } = this.node;
    const deadlineMs = platform.clock.monotonicMs() + tuning.resignMs;
    this.node.resigning = true;
    this.checkFitness();
    const led = [...groups.values()].filter((group) => group.leader === this.nodeId);
    // A successor may need our vote, so a handover is over only once it leads.
    const isHandingOver = (group: RaftReplica): boolean =>
      group.raft !== undefined &&
      (group.leader === undefined || group.raft.transferring || this.canHandOver(group));
    const hasHeir = (): boolean => [...mesh.links.values()].some((link) => link.alive && !link.unfit);
    while (hasHeir() && led.some(isHandingOver) && platform.clock.monotonicMs() < deadlineMs) {
      await sleep(platform.clock, RESIGN_POLL_MS);
    }
  }

  stop(): void {
    const { scheduler, mesh, outbox, sender, receiver, groups } = this.node;
    if (scheduler.stopped) return;
    outbox.flushAll();
    scheduler.stop();
    this.meeting?.stop();
    mesh.stop();
    sender.stop();
    receiver.abortFrom();
    for (const unsubscribe of this.subscriptions) unsubscribe();
    for (const group of groups.values()) group.close();
  }

  replica(groupId: GroupId): Replica | undefined {
    return this.node.groups.get(groupId);
  }

  replicas(): Iterable<Replica> {
    return this.node.groups.values();
  }

  create(descriptor: ReplicaDescriptor): Replica {
    const present = this.node.groups.get(descriptor.groupId);
    if (present && present.replicaId >= descriptor.replicaId) return present;
    this.remove(descriptor.groupId);
    return this.attach(this.node.store.create(descriptor));
  }

  remove(groupId: GroupId): void {
    const { groups, receiver, leaderships, store } = this.node;
    const group = groups.get(groupId);
    if (!group) return;
    if (group.raft?.role === 'leader') group.raft.stepDown();
    groups.delete(groupId);
    group.removed = true;
    receiver.abort(group);
    store.destroy(group.log);
    this.node.divergences.removed(group);
    group.close();
    leaderships.publish(group);
  }

  retire(groupId: GroupId, removed: () => void): void {
    const group = this.node.groups.get(groupId);
    if (!group || group.retiring) return;
    group.retiring = true;
    void mayRetire(group).then((allowed) => {
      if (!allowed || !group.raft) return;
      this.remove(groupId);
      removed();
    });
  }

  divergedReplicas(): readonly DivergedReplica[] {
    return this.node.divergences.list();
  }

  leadership(groupId: GroupId): Leadership | undefined {
    return this.node.leaderships.get(groupId);
  }

  needLeader(groupId: GroupId): void {
    const group = this.node.groups.get(groupId);
    if (group) this.node.starter.hurry(group);
  }

  reportedSlow(nodeId: NodeId): Slowness | undefined {
    return this.node.mesh.slowNodes.reported(nodeId);
  }

  peer(nodeId: NodeId): Peer | undefined {
    const { mesh, cluster, store, unfit, diskFull: full } = this.node;
    if (nodeId !== this.nodeId) return mesh.links.get(nodeId);
    const { diskId, announcement } = this;
    return {
      nodeId,
      alive: true,
      diskId,
      stranger: !this.clusterId,
      unfit,
      full,
      slow: mesh.slowNodes.own,
      maxLevel: store.maxVersion,
      folderLevel: store.version,
      address: cluster.address,
      announcement,
    };
  }

  setPeers(addresses: ReadonlyMap<NodeId, string>): void {
    this.node.cluster.setPeers(addresses, this.replica(ROOT_GROUP)?.appliedIndex ?? 0);
  }

  invite(member: Member): void {
    this.node.cluster.invite(member);
  }

  raiseFolder(level: number): void {
    void this.node.cluster.raiseFolder(level);
  }

  isGivenUp(diskId: string): boolean {
    return this.node.cluster.isGivenUp(diskId);
  }

  linkEpoch(nodeId: NodeId): number | undefined {
    return this.node.mesh.links.get(nodeId)?.epoch ?? this.node.detours.epochOf(nodeId);
  }

  isBetterLinked(nodeId: NodeId): boolean {
    return this.node.detours.isBetterLinked(nodeId);
  }

  isBackedUp(nodeId: NodeId): boolean {
    return this.node.mesh.links.get(this.node.detours.nextHop(nodeId))?.session?.backedUp === true;
  }

  send(nodeId: NodeId, chunks: readonly Uint8Array[]): boolean {
    return this.node.detours.send(nodeId, { parcel: true }, chunks);
  }

  private createRoot(descriptor: ReplicaDescriptor): void {
    const present = this.node.groups.get(ROOT_GROUP);
    if (!present) this.create(descriptor);
    else if (present.replicaId < descriptor.replicaId) this.retire(ROOT_GROUP, () => this.create(descriptor));
  }

  private attach(log: ReplicaLog): RaftReplica {
    const { groups, scheduler } = this.node;
    if (!this.machineFor) throw new InvariantError('replicas are created only after start');
    const group = new RaftReplica(this.node, log);
    groups.set(group.groupId, group);
    group.attach(this.machineFor(group));
    this.node.divergences.recall(group);
    if (scheduler.stopped) group.close();
    else this.node.starter.add(group);
    return group;
  }

  private canHandOver(group: RaftReplica): boolean {
    const { followers = [], membership } = group.raft ?? {};
    return followers.some(
      ({ member, inSync }) =>
        inSync &&
        this.node.isFit(group, member.nodeId) &&
        membership?.voters.some(({ replicaId }) => replicaId === member.replicaId),
    );
  }

  private read(link: Link, header: Uint8Array, body: Uint8Array): void {
    const { nodeId, session } = link;
    if (!this.node.memberLink(nodeId)) return;
    unpack(header, body, (item, itemBody) => {
      if (link.session === session) this.deliver(nodeId, item, itemBody);
    });
  }

  private deliver(from: NodeId, item: Item, body: Uint8Array): void {
    if (item.parcel) this.received.emit(from, body);
    else dispatch(this.node, from, item, body);
  }

  private linkChanged(nodeId: NodeId, crashed: boolean): void {
    const { scheduler, groups, leaderships, calls, receiver } = this.node;
    this.node.detours.linkChanged(nodeId);
    calls.linkChanged(nodeId);
    receiver.abortFrom(nodeId);
    scheduler.sweep([...groups.values()], (group) => {
      // A replica that is still damaged says so again.
      group.damagedPeers?.delete(nodeId);
      if (!this.node.starter.isDormant(group)) group.raft?.linkChanged(nodeId, crashed);
      if (group.raft?.role === 'leader') group.changed();
    });
    leaderships.linkChanged(nodeId);
    this.node.divergences.linkChanged(nodeId);
    this.peerChanged.emit(nodeId);
  }

  private fitnessChanged(nodeId: NodeId): void {
    const { scheduler, groups } = this.node;
    scheduler.sweep([...groups.values()], (group) => {
      if (group.raft?.role === 'leader' || group.starved) group.changed();
      if (group.starved) group.raft?.roomFreed();
    });
    this.peerChanged.emit(nodeId);
  }

  private checkFitness(): void {
    const { unfit, mesh, platform, resigning, diskHung, diskFull } = this.node;
    if (unfit === this.announced.unfit && diskFull === this.announced.diskFull) return;
    this.announced = { unfit, diskFull };
    const slow = mesh.slowNodes.own;
    if (unfit) platform.logger.warn({ resigning, diskHung, diskFull, slow }, 'handing leaderships over');
    mesh.announceStatus();
    this.fitnessChanged(this.nodeId);
  }

  private beat(): void {
    const { store, tuning } = this.node;
    // Twice in a row, because after a stall of our own the disk's answer may be waiting to be read.
    this.hungPings = store.stalledMs >= tuning.hungMs ? this.hungPings + 1 : 0;
    this.node.diskHung = this.hungPings > 1;
    this.checkFitness();
    this.node.fullDisks.look();
    this.node.detours.beat();
    this.audit();
  }

  private audit(): void {
    const { groups, tuning } = this.node;
    this.auditsDue +=
      tuning.pingMs * Math.min(groups.size / tuning.auditMs, tuning.maxAuditsPerSecond / 1000);
    if (this.auditsDue < Math.min(MAX_AUDITS_AT_ONCE, groups.size / MAX_AUDITS_AT_ONCE)) return;
    for (; this.auditsDue >= 1; this.auditsDue--) {
      this.auditing ??= groups.values();
      const next = this.auditing.next();
      if (next.done) this.auditing = undefined;
      else if (!this.node.starter.isDormant(next.value)) next.value.raft?.audit();
    }
  }
}
