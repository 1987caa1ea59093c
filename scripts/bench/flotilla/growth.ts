/** Each figure is a ratio: ten times the data, partitions or subscribers, against one time. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { FAN_OUT, IDLE, REPLAY } from '../shapes.ts';
import { type Figures, type Settings, scaled, type Workload } from '../system.ts';
import { secondsOf } from '../usage.ts';
import type { FanOutRun } from './fan-out-process.ts';
import { idleWith } from './partitions.ts';
import { onRig } from './rig.ts';

const FACTOR = 10;
const MAX_SECONDS = 3;

function holding(fullRecords: number): Workload {
  return onRig(async (rig) => {
    await rig.createTopic(REPLAY.partitions);
    const writeSeconds = await secondsOf(() => rig.fill(REPLAY, scaled(fullRecords, rig.settings)));
    return { writeSeconds, memoryMiB: rig.usage().peakMemoryMiB, restartSeconds: await rig.restartSeconds() };
  });
}

function fanOutApart(kind: FanOutRun['kind'], size: number): Workload {
  return async (settings) => {
    const run: FanOutRun = { kind, size, settings };
    const child = fork(new URL('fan-out-process.ts', import.meta.url), [JSON.stringify(run)], {
      stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
    });
    const [figures, [status]] = await Promise.all([text(child.stdout as Readable), once(child, 'exit')]);
    if (status !== 0) throw new Error(`The run with ${size} subscribers failed.`);
    return JSON.parse(figures);
  };
}

export async function growth(full: Settings): Promise<Figures> {
  const settings = { ...full, seconds: Math.min(full.seconds, MAX_SECONDS) };
  const compare = async (
    sized: (size: number) => Workload,
    size: number,
  ): Promise<(figure: string) => number> => {
    const small = await sized(size / FACTOR)(settings);
    const large = await sized(size)(settings);
    return (figure) => Number(large[figure]) / Number(small[figure]);
  };
  const data = await compare(holding, REPLAY.records);
  const partitions = await compare(idleWith, IDLE.partitions);
  const subscribers = await compare((size) => fanOutApart('bare', size), FAN_OUT.subscribers);
  const clients = await compare((size) => fanOutApart('library', size), FAN_OUT.subscribers);
  return {
    dataWriteTimeRatio: data('writeSeconds'),
    dataMemoryRatio: data('memoryMiB'),
    dataRestartRatio: data('restartSeconds'),
    partitionsCreateRatio: partitions('createSeconds'),
    partitionsMemoryRatio: partitions('memoryMiB'),
    partitionsRestartRatio: partitions('restartSeconds'),
    subscribersDeliveryTimeRatio: FACTOR / subscribers('deliveriesPerSecond'),
    subscribersBrokerCpuRatio: FACTOR * subscribers('brokerCpuPerDeliveryUs'),
    clientsInOneHeapTimeRatio: FACTOR / clients('deliveriesPerSecond'),
    subscribersMemoryRatio: subscribers('peakMemoryMiB'),
  };
}
