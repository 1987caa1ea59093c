import { openStore } from '../../src/log/store.ts';
import type { Store } from '../../src/log/types.ts';
import { createHost } from '../../src/replication/host.ts';
import type { HostTuning } from '../../src/replication/tuning.ts';
import {
  type GroupId,
  type Host,
  type HostOptions,
  type Member,
  type NodeId,
  type Placement,
  type Replica,
  ROOT_GROUP,
} from '../../src/replication/types.ts';
import { TINY_TUNING } from '../log/tiny-tuning.ts';
import { type Machine, type SimProcess, World } from '../sim/platform/index.ts';
import { ListMachine } from './list-machine.ts';
import { TINY_HOST_TUNING } from './tiny-tuning.ts';

export const DATA_PATH = '/data';

export function addressOf(nodeId: NodeId): string {
  return `n${nodeId}:7500`;
}

export function addressesOf(nodeIds: readonly NodeId[]): Map<NodeId, string> {
  return new Map(nodeIds.map((nodeId) => [nodeId, addressOf(nodeId)]));
}

/** One run of a node's process. */
export class TestNode {
  private readonly machines = new Map<GroupId, ListMachine>();

  constructor(
    readonly id: NodeId,
    readonly machine: Machine,
    readonly process: SimProcess,
    readonly store: Store,
    readonly host: Host,
  ) {}

  start(): Promise<void> {
    return this.host.start((replica) => {
      const machine = new ListMachine(replica);
      this.machines.set(replica.groupId, machine);
      return machine;
    });
  }

  list(groupId: GroupId): ListMachine {
    const machine = this.machines.get(groupId);
    if (!machine) throw new Error(`node ${this.id} has no replica of ${groupId}`);
    return machine;
  }

  replica(groupId: GroupId): Replica {
    return this.list(groupId).replica;
  }

  member(replicaId: number): Member {
    return { replicaId, nodeId: this.id, diskId: this.host.diskId };
  }

  async shutDown(): Promise<void> {
    this.host.stop();
    await this.machine.world.run(this.store.close());
    this.machine.crash();
  }
}

export interface FleetOptions {
  readonly size?: number;
  readonly seed?: number;
  readonly tuning?: Partial<HostTuning>;
  /** Real sizes instead of tiny ones. */
  readonly fullSize?: boolean;
}

/** Hosts on real stores and the simulated platform. The test plays the controller. */
export class Fleet {
  readonly world: World;
  readonly founderIds: readonly NodeId[];
  private readonly nodes = new Map<NodeId, TestNode>();
  private placementVersion = 0;

  constructor(private readonly options: FleetOptions = {}) {
    this.world = new World(options.seed);
    this.founderIds = Array.from({ length: options.size ?? 3 }, (_, position) => position + 1);
  }

  /** A founded cluster in which all nodes are linked. */
  static async start(options: FleetOptions = {}): Promise<Fleet> {
    const fleet = new Fleet(options);
    for (const nodeId of fleet.founderIds) await fleet.boot(nodeId);
    await fleet.inSync(ROOT_GROUP, fleet.founderIds);
    await fleet.world.until(() =>
      fleet.running.every(({ host }) =>
        fleet.founderIds.every((id) => host.peer(id)?.alive && !host.peer(id)?.stranger),
      ),
    );
    return fleet;
  }

  get running(): TestNode[] {
    return [...this.nodes.values()].filter((node) => node.process.alive);
  }

  machine(nodeId: NodeId): Machine {
    return this.world.machine(`n${nodeId}`);
  }

  node(nodeId: NodeId): TestNode {
    const node = this.nodes.get(nodeId);
    if (!node) throw new Error(`node ${nodeId} was never started`);
    return node;
  }

  async openStore(nodeId: NodeId): Promise<{ process: SimProcess; store: Store }> {
    const process = this.machine(nodeId).boot();
    const tuning = this.options.fullSize ? {} : TINY_TUNING;
    return { process, store: await this.world.run(openStore(process.platform, DATA_PATH, tuning)) };
  }

  async boot(nodeId: NodeId, overrides: Partial<HostOptions> = {}): Promise<TestNode> {
    const { process, store } = await this.openStore(nodeId);
    const host = createHost(process.platform, store, {
      nodeId,
      peerListen: addressOf(nodeId),
      ...(this.founderIds.includes(nodeId)
        ? { peers: addressesOf(this.founderIds) }
        : { join: addressOf(1) }),
      announcement: Buffer.from(`node ${nodeId}`),
      tuning: { ...(this.options.fullSize ? {} : TINY_HOST_TUNING), ...this.options.tuning },
      ...overrides,
    });
    const node = new TestNode(nodeId, this.machine(nodeId), process, store, host);
    this.nodes.set(nodeId, node);
    await this.world.run(node.start());
    return node;
  }

  /** The first of `nodeIds` will lead it. */
  found(groupId: GroupId, nodeIds = this.founderIds): Member[] {
    const founders = nodeIds.map((nodeId, position) => this.node(nodeId).member(position + 1));
    for (const { nodeId, replicaId } of founders)
      this.node(nodeId).host.create({ groupId, replicaId, founders });
    return founders;
  }

  async createGroup(groupId: GroupId, nodeIds = this.founderIds): Promise<Member[]> {
    const founders = this.found(groupId, nodeIds);
    await this.inSync(groupId, nodeIds);
    return founders;
  }

  /** Gives every running replica a new placement. */
  place(groupId: GroupId, voters: readonly Member[], rest: Partial<Placement> = {}): Placement {
    const nextReplicaId =
      Math.max(...[...voters, ...(rest.learners ?? [])].map(({ replicaId }) => replicaId)) + 1;
    const placement = {
      voters,
      learners: [],
      preferredLeaders: [],
      nextReplicaId,
      version: ++this.placementVersion,
      ...rest,
    };
    for (const { host } of this.running) host.replica(groupId)?.place(placement);
    return placement;
  }

  /** The writable leader with the highest term. */
  findLeader(groupId: GroupId, among?: readonly NodeId[]): TestNode | undefined {
    return this.running
      .filter(({ id, host }) => (among?.includes(id) ?? true) && host.replica(groupId)?.writable)
      .sort((left, right) => right.replica(groupId).term - left.replica(groupId).term)[0];
  }

  async leader(groupId: GroupId, among?: readonly NodeId[], withinMs?: number): Promise<TestNode> {
    await this.world.until(() => this.findLeader(groupId, among) !== undefined, withinMs);
    return this.findLeader(groupId, among) ?? this.leader(groupId, among, withinMs);
  }

  inSync(groupId: GroupId, nodeIds: readonly NodeId[]): Promise<void> {
    const expected = nodeIds.toSorted().join();
    return this.world.until(
      () => this.findLeader(groupId)?.host.leadership(groupId)?.inSync.join() === expected,
    );
  }

  /** Commits the values one by one, and throws if one's fate is unknown. */
  async commit(
    groupId: GroupId,
    values: readonly string[],
    sizeBytes = 0,
    among?: readonly NodeId[],
  ): Promise<void> {
    for (const value of values) {
      const leader = await this.leader(groupId, among);
      const fate = await this.world.run(leader.list(groupId).propose(value, sizeBytes));
      if (fate.kind !== 'applied') throw new Error(`the fate of ${value} is unknown`);
    }
  }

  /** Waits until those replicas have applied just these values. */
  applied(groupId: GroupId, values: readonly string[], nodeIds = this.founderIds): Promise<void> {
    const expected = values.join();
    return this.world.until(() =>
      nodeIds.every((id) => {
        const held = this.node(id).list(groupId).values;
        return held.length === values.length && held.join() === expected;
      }),
    );
  }

  /** The node ids of the committed voters, as the leader has announced them. */
  voters(groupId: GroupId): NodeId[] | undefined {
    return this.findLeader(groupId)
      ?.host.leadership(groupId)
      ?.voters.map(({ nodeId }) => nodeId)
      .sort();
  }

  /** The bytes that all nodes send in that much time. */
  async traffic(durationMs: number): Promise<number> {
    const before = this.world.network.sentBytes;
    await this.world.sleep(durationMs);
    return this.world.network.sentBytes - before;
  }
}

export function numbered(count: number, prefix = 'v'): string[] {
  return Array.from({ length: count }, (_, position) => `${prefix}${position}`);
}
