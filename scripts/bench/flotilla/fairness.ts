// A quiet client's slowest write, while another sends twenty writes of nearly 8 MiB at once to the same partition.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { planCluster } from '../../../src/tools/cluster/index.ts';
import { type Figures, scaled, type Workload } from '../system.ts';
import type { Flood } from './flooder.ts';
import { profiled } from './profile.ts';
import { measureOn, type Rig, TOPIC } from './rig.ts';

const WRITES = 20;
const QUIET_GAP_MS = 5;
const ONE_VALUE = { records: 1, valueBytes: 8_300_000 };
const MANY_RECORDS = { records: 70_000, valueBytes: 100 };
const FLOODS = {
  json: { protocol: 'json', ...ONE_VALUE },
  jsonRecords: { protocol: 'json', ...MANY_RECORDS },
  protobuf: { protocol: 'protobuf', ...MANY_RECORDS },
  kafka: { protocol: 'kafka', ...MANY_RECORDS },
} as const;

export const fairness: Workload = async (settings) =>
  measureOn(await planCluster(profiled({ kafkaPort: true }, settings)), settings, measure);

async function measure(rig: Rig): Promise<Figures> {
  await rig.createTopic(1, { 'retention.bytes': 256 * 1024 * 1024 });
  await rig.client.produce(TOPIC, { value: 'first' });
  const writes = Math.max(2, scaled(WRITES, rig.settings));
  const figures: Record<string, number> = { aloneMs: await slowestWriteMs(rig, pause(1000)) };
  let worstMs = 0;
  let longestFloodSeconds = 0;
  for (const [name, shape] of Object.entries(FLOODS)) {
    for (const [suffix, connections] of [
      ['One', 1],
      ['Many', writes],
    ] as const) {
      const { slowestMs, seconds } = await beside(rig, { ...shape, writes, connections });
      figures[`${name}${suffix}Ms`] = slowestMs;
      worstMs = Math.max(worstMs, slowestMs);
      longestFloodSeconds = Math.max(longestFloodSeconds, seconds);
    }
  }
  return { worstMs, ...figures, longestFloodSeconds };
}

async function slowestWriteMs({ client }: Rig, until: Promise<unknown>): Promise<number> {
  let over = false;
  const end = (): void => {
    over = true;
  };
  until.then(end, end);
  let slowestMs = 0;
  while (!over) {
    const startMs = performance.now();
    await client.produce(TOPIC, { value: 'quiet' });
    slowestMs = Math.max(slowestMs, performance.now() - startMs);
    await pause(QUIET_GAP_MS);
  }
  await until;
  return slowestMs;
}

/** The flood has a process of its own, or its sending would be timed as the quiet client's waiting. */
async function beside(
  rig: Rig,
  shape: Omit<Flood, 'address' | 'topic'>,
): Promise<{ slowestMs: number; seconds: number }> {
  const { partitions } = await rig.client.topics.describe(TOPIC);
  const { url, kafkaAddress = '' } = rig.cluster.node(partitions[0]?.leader ?? 1);
  const flood: Flood = { ...shape, topic: TOPIC, address: shape.protocol === 'kafka' ? kafkaAddress : url };
  const child = fork(new URL('flooder.ts', import.meta.url), [JSON.stringify(flood)]);
  try {
    const ended = once(child, 'exit').then(([status]) => {
      if (status !== 0) throw new Error(`the flood failed: ${JSON.stringify(flood)}`);
    });
    await Promise.race([once(child, 'message'), ended]);
    const startMs = performance.now();
    const measured = slowestWriteMs(rig, ended);
    await pause(50);
    child.send('go');
    return { slowestMs: await measured, seconds: (performance.now() - startMs) / 1000 };
  } finally {
    child.kill();
  }
}
