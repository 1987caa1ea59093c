import test from 'ava';
import type { Member, Placement } from '../../src/replication/types.ts';
import { Fleet, numbered } from './fleet.ts';

const GROUP_IDS = numbered(3, 'g');
const STEPS = 40;
const [FIRST_SEED = 1, LAST_SEED = 3] = (process.env.SEEDS?.split('-') ?? []).map(Number);

/** Writes, reads, moves and faults in a random order, on four nodes whose logs are kept short. */
class Storm {
  readonly acknowledged = new Map(GROUP_IDS.map((groupId) => [groupId, new Map<number, string>()]));
  readonly staleReads: string[] = [];
  readonly placements = new Map<string, Placement>();
  private readonly paused = new Set<number>();
  private writes = 0;

  constructor(readonly fleet: Fleet) {}

  async run(): Promise<void> {
    const { fleet } = this;
    const { world } = fleet;
    for (const groupId of GROUP_IDS)
      this.placements.set(groupId, fleet.place(groupId, await fleet.createGroup(groupId, [1, 2, 3])));
    for (let step = 0; step < STEPS; step++) {
      await this.disturb(this.pick(fleet.founderIds));
      for (let round = 0; round < 4; round++) {
        this.work();
        await world.sleep(world.random.within([0, this.pick([5, 50, 1000])]));
      }
    }
    for (const nodeId of fleet.founderIds) await this.mend(nodeId);
  }

  private pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.fleet.world.random.fraction() * items.length)] as Item;
  }

  private work(): void {
    for (const node of this.fleet.running.filter(({ id }) => !this.paused.has(id))) {
      for (const [groupId, acknowledged] of this.acknowledged) {
        if (!node.host.replica(groupId)) continue;
        const list = node.list(groupId);
        const needed = Math.max(0, ...acknowledged.keys());
        list.replica.log.releaseBehindSnapshots();
        void list.replica.confirm().then((confirmed) => {
          if (confirmed && list.values.length < needed) this.staleReads.push(`${groupId} on ${node.id}`);
        });
        if (!list.replica.writable || !list.replica.hasRoom(700)) continue;
        const value = `w${this.writes++}`;
        void list.propose(value, this.pick([0, 200, 700])).then((fate) => {
          if (fate.kind === 'applied') acknowledged.set(Number(fate.result), value);
        });
      }
    }
  }

  private async disturb(nodeId: number): Promise<void> {
    const { network } = this.fleet.world;
    const { machine, process } = this.fleet.node(nodeId);
    const mend = (): Promise<void> => this.mend(nodeId);
    const mendAll = async (): Promise<void> => {
      for (const id of this.fleet.founderIds) await this.mend(id);
    };
    await this.pick<() => unknown>([
      () => machine.crash(),
      () => machine.losePower(),
      () => network.isolate(machine),
      () => network.block(machine, this.fleet.machine(this.pick(this.fleet.founderIds))),
      () => network.reset(network.connections(machine)),
      () => network.blackHole(network.connections(machine).slice(0, 1)),
      () => machine.disk.stall(),
      () => process.alive && this.paused.add(nodeId) && process.pause(),
      () => this.move(this.pick(GROUP_IDS)),
      () => this.move(this.pick(GROUP_IDS)),
      mend,
      mend,
      mendAll,
      mendAll,
    ])();
  }

  private async mend(nodeId: number): Promise<void> {
    const { fleet } = this;
    const { machine, process } = fleet.node(nodeId);
    if (process.haltError) throw process.haltError;
    fleet.world.network.heal();
    machine.disk.resume();
    if (this.paused.delete(nodeId) && process.alive) process.resume(this.pick(['timers', 'input']));
    if (!process.alive) await fleet.boot(nodeId);
    this.follow(nodeId);
  }

  /** Replaces one voter, once the last move is over. Only some nodes hear of it at first. */
  private move(groupId: string): void {
    const { fleet } = this;
    const before = this.placements.get(groupId);
    const committed = fleet.findLeader(groupId)?.replica(groupId).membership;
    const ids = (members: readonly Member[]): string =>
      members
        .map(({ replicaId }) => replicaId)
        .sort()
        .join();
    if (!before || !committed || ids([...committed.voters, ...committed.learners]) !== ids(before.voters))
      return;
    const free = fleet.founderIds.find((id) => !before.voters.some(({ nodeId }) => nodeId === id)) ?? 0;
    const leaving = this.pick(before.voters);
    const voters = [
      ...before.voters.filter((voter) => voter !== leaving),
      fleet.node(free).member(before.nextReplicaId),
    ];
    const preferredLeaders = [this.pick(voters).nodeId];
    const next = {
      ...before,
      voters,
      preferredLeaders,
      version: before.version + 1,
      nextReplicaId: before.nextReplicaId + 1,
    };
    this.placements.set(groupId, next);
    for (const { id } of fleet.running) {
      if (!this.paused.has(id) && fleet.world.random.fraction() < 0.8) this.follow(id);
    }
  }

  private follow(nodeId: number): void {
    const { host } = this.fleet.node(nodeId);
    for (const [groupId, placement] of this.placements) {
      const own = placement.voters.find((voter) => voter.nodeId === nodeId);
      if (own) host.create({ groupId, replicaId: own.replicaId, founders: [] });
      host.replica(groupId)?.place(placement);
    }
  }
}

for (let seed = FIRST_SEED; seed <= LAST_SEED; seed++) {
  test.serial(
    `random faults lose no write, serve no stale read and leave no group stuck (seed ${seed})`,
    async (t) => {
      const fleet = await Fleet.start({ size: 4, seed });
      const storm = new Storm(fleet);

      await storm.run();

      for (const [groupId, acknowledged] of storm.acknowledged) {
        const nodeIds = storm.placements.get(groupId)?.voters.map(({ nodeId }) => nodeId) ?? [];
        await fleet.world.until(() => fleet.voters(groupId)?.join() === nodeIds.toSorted().join());
        await fleet.inSync(groupId, nodeIds);
        await fleet.world.sleep(8000);
        const { values } = (await fleet.leader(groupId)).list(groupId);
        await fleet.applied(groupId, values, nodeIds);
        t.deepEqual(
          [...acknowledged].filter(([count, value]) => values[count - 1] !== value),
          [],
        );
        t.is(new Set(values).size, values.length);
      }
      t.deepEqual(storm.staleReads, []);
      t.is(fleet.running.length, 4);
    },
  );
}
