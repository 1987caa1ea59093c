/** What many partitions cost: when a node fails, and when nothing happens. */
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../support/eventually.ts';
import { FAILOVER, IDLE } from '../shapes.ts';
import { scaled, type Workload } from '../system.ts';
import { secondsOf } from '../usage.ts';
import { onRig, PATIENCE_MS, type Rig, TOPIC } from './rig.ts';

const VICTIM = 3;
/** The victim must lead nearly its full third before it is struck. */
const FAIR_SHARE = 0.3;

function writeToEach({ client }: Rig, partitions: number): Promise<unknown> {
  return Promise.all(
    Array.from({ length: partitions }, (_, partition) =>
      client.produce(TOPIC, { value: 'x' }, { partition }),
    ),
  );
}

export const failover = onRig(async (rig) => {
  const { cluster, client } = rig;
  const partitions = scaled(FAILOVER.partitions, rig.settings);
  const outageSeconds = async (strike: () => unknown): Promise<number> => {
    await rig.healthy();
    const leadsItsShare = async (): Promise<boolean> => {
      const led = (await client.topics.describe(TOPIC)).partitions.filter(({ leader }) => leader === VICTIM);
      return led.length >= Math.floor(partitions * FAIR_SHARE);
    };
    await eventually('leaders to be spread evenly', leadsItsShare, PATIENCE_MS);
    await writeToEach(rig, partitions);
    await sleep(rig.settings.warmUpSeconds * 1000);
    return secondsOf(async () => {
      await strike();
      await writeToEach(rig, partitions);
    });
  };

  await rig.createTopic(partitions);
  const undisturbedSeconds = await outageSeconds(() => undefined);
  const killedSeconds = await outageSeconds(() => cluster.kill(VICTIM));
  await cluster.start(VICTIM);
  const frozenSeconds = await outageSeconds(() => cluster.freeze(VICTIM));
  cluster.thaw(VICTIM);
  return { killedSeconds, frozenSeconds, undisturbedSeconds };
});

export function idleWith(fullPartitions: number): Workload {
  return onRig(async (rig) => {
    const { seconds, warmUpSeconds } = rig.settings;
    const partitions = scaled(fullPartitions, rig.settings);
    const createSeconds = await secondsOf(() => rig.createTopic(partitions));
    await sleep(warmUpSeconds * 1000);
    const before = rig.usage();
    await sleep(seconds * 1000);
    const { cpuSeconds, memoryMiB } = rig.usage();
    const cpuPercent = (100 * (cpuSeconds - before.cpuSeconds)) / seconds / rig.cluster.nodes.length;
    const killedMs = performance.now();
    let firstWriteSeconds = 0;
    const restartSeconds = await rig.restartSeconds(async () => {
      // The partition that was made last has the last turn to elect.
      await rig.client.produce(TOPIC, { value: 'x' }, { partition: partitions - 1 });
      firstWriteSeconds = (performance.now() - killedMs) / 1000;
    });
    return { createSeconds, cpuPercent, memoryMiB, firstWriteSeconds, restartSeconds };
  });
}

export const idle = idleWith(IDLE.partitions);
