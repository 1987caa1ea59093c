import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, connect } from '../../../dist/index.js';
import { eventually } from '../../support/eventually.ts';
import { secondsOf } from '../usage.ts';
import { onRig, type Rig, TOPIC } from './rig.ts';

const PARTITIONS = 100;
const MEMBERS = 20;
const RECORDS_PER_SECOND = 1000;
/** How long deliveries are watched after a change has settled, since a stalled one arrives late. */
const AFTERMATH_MS = 300;

/** A consumer group whose members say who holds what, and how late each partition's records come. */
class WatchedGroup {
  readonly members: Client[] = [];
  readonly loops: Promise<void>[] = [];
  private readonly holders = new Map<number, Client>();
  private readonly moved = new Set<number>();
  private readonly worstDelaysMs = new Map<number, number>();

  constructor(private readonly rig: Rig) {}

  async join(): Promise<void> {
    const member = await connect(this.rig.cluster.servers);
    this.members.push(member);
    const subscription = await member.subscribe(TOPIC, {
      group: 'bench',
      onAssign: ({ partition }) => {
        this.holders.set(partition, member);
        this.moved.add(partition);
      },
      onRevoke: ({ partition }) => this.holders.get(partition) === member && this.holders.delete(partition),
    });
    const read = async (): Promise<void> => {
      for await (const { partition, timestamp } of subscription) {
        this.worstDelaysMs.set(
          partition,
          Math.max(Date.now() - timestamp, this.worstDelaysMs.get(partition) ?? 0),
        );
      }
    };
    this.loops.push(read());
  }

  async leave(): Promise<void> {
    await this.members.shift()?.close();
  }

  async settled(): Promise<void> {
    const isEven = (): boolean => {
      const shares = this.members.map(
        (member) => [...this.holders.values()].filter((holder) => holder === member).length,
      );
      return (
        shares.reduce((sum, share) => sum + share) === PARTITIONS &&
        Math.max(...shares) - Math.min(...shares) <= 1
      );
    };
    await eventually('an even assignment', isEven);
  }

  async watch(
    change: () => Promise<void>,
  ): Promise<{ seconds: number; moved: number; unmovedDelayMs: number }> {
    await sleep(this.rig.settings.warmUpSeconds * 200);
    this.moved.clear();
    this.worstDelaysMs.clear();
    const seconds = await secondsOf(() => change().then(() => this.settled()));
    await sleep(AFTERMATH_MS);
    const delaysMs = [...this.worstDelaysMs].flatMap(([partition, delayMs]) =>
      this.moved.has(partition) ? [] : delayMs,
    );
    return { seconds, moved: this.moved.size, unmovedDelayMs: Math.max(...delaysMs) };
  }
}

export const rebalance = onRig(async (rig) => {
  await rig.createTopic(PARTITIONS);
  const group = new WatchedGroup(rig);
  const stop = new AbortController();
  try {
    for (let count = 1; count < MEMBERS; count++) await group.join();
    await group.settled();
    const shape = { recordBytes: 100, partitions: PARTITIONS, recordsPerSecond: RECORDS_PER_SECOND };
    const load = rig.load({ ...shape, seconds: Number.POSITIVE_INFINITY }, { signal: stop.signal });
    await sleep(rig.settings.warmUpSeconds * 1000);
    const calm = await group.watch(async () => undefined);
    const join = await group.watch(() => group.join());
    const leave = await group.watch(() => group.leave());
    stop.abort();
    await load;
    return {
      joinSeconds: join.seconds,
      joinMovedPartitions: join.moved,
      leaveSeconds: leave.seconds,
      leaveMovedPartitions: leave.moved,
      unmovedWorstDelayMs: Math.max(join.unmovedDelayMs, leave.unmovedDelayMs),
      calmWorstDelayMs: calm.unmovedDelayMs,
    };
  } finally {
    stop.abort();
    await Promise.all([...group.members.map((member) => member.close()), ...group.loops]);
  }
});
