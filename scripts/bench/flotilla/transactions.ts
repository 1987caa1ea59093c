import { randomBytes } from 'node:crypto';
import { type Client, connect, partitionFor } from '../../../dist/index.js';
import { startCluster } from '../../../src/tools/cluster/index.ts';
import { Latencies } from '../../../src/tools/load/latency.ts';
import { readTopic } from '../../../src/tools/load/topic-load.ts';
import { runTransactions } from '../kafka/transactions.ts';
import { TRANSACTIONS } from '../shapes.ts';
import type { Settings, Workload } from '../system.ts';
import { closeProfiled, profiled } from './profile.ts';
import { onRig, TOPIC } from './rig.ts';

const { partitions, recordBytes, clients: CLIENTS } = TRANSACTIONS;

/** A client with two keys of its own, in neighbouring partitions, so that no condition should fail. */
class Teller {
  committed = 0;
  private readonly keys: string[];
  private readonly value = randomBytes(recordBytes);
  private keyOffsets = [-1, -1];

  constructor(
    readonly client: Client,
    number: number,
  ) {
    this.keys = [0, 1].map((side) => keyIn((2 * number + side) % partitions, `${number}-${side}`));
  }

  async transfer(): Promise<void> {
    const { writes } = await this.client.transaction((tx) => {
      for (const [side, key] of this.keys.entries())
        tx.append(TOPIC, [{ key, value: this.value }], { expectedKeyOffset: this.keyOffsets[side] ?? -1 });
    });
    this.keyOffsets = writes.map(({ offset }) => offset);
    this.committed++;
  }
}

function keyIn(partition: number, prefix: string): string {
  for (let suffix = 0; ; suffix++) {
    const key = `${prefix}-${suffix}`;
    if (partitionFor(Buffer.from(key), partitions) === partition) return key;
  }
}

async function measure(
  tellers: readonly Teller[],
  { warmUpSeconds, seconds }: Settings,
): Promise<{ perSecond: number; medianMs: number; p99Ms: number }> {
  const runFor = async (durationSeconds: number, latencies: Latencies): Promise<number> => {
    const startMs = performance.now();
    let count = 0;
    const loop = async (teller: Teller): Promise<void> => {
      for (let sentMs = startMs; sentMs < startMs + durationSeconds * 1000; sentMs = performance.now()) {
        await teller.transfer();
        latencies.record(performance.now() - sentMs);
        count++;
      }
    };
    await Promise.all(tellers.map(loop));
    return (count * 1000) / (performance.now() - startMs);
  };
  await runFor(warmUpSeconds, new Latencies());
  const latencies = new Latencies();
  const perSecond = await runFor(seconds, latencies);
  const { medianMs = Number.NaN, p99Ms = Number.NaN } = latencies.summary() ?? {};
  return { perSecond, medianMs, p99Ms };
}

/** Two conditional writes on two partitions: from many clients, which also warms the brokers up, then from one. */
export const transactions = onRig(async (rig) => {
  await rig.createTopic(partitions, { 'index.keys': 'true' });
  const tellers: Teller[] = [];
  try {
    while (tellers.length < CLIENTS)
      tellers.push(new Teller(await connect(rig.cluster.servers), tellers.length));
    const many = await measure(tellers, rig.settings);
    const one = await measure(tellers.slice(0, 1), rig.settings);
    const written = tellers.reduce((sum, { committed }) => sum + 2 * committed, 0);
    const { count } = await readTopic(rig.client, TOPIC);
    if (count !== written) throw new Error(`${written} records were committed, and ${count} read back.`);
    return {
      manyPerSecond: many.perSecond,
      manyP99Ms: many.p99Ms,
      onePerSecond: one.perSecond,
      oneMedianMs: one.medianMs,
    };
  } finally {
    await Promise.all(tellers.map(({ client }) => client.close()));
  }
});

export const javaTransactions: Workload = async (settings) => {
  const cluster = await startCluster(profiled({ kafkaPort: true }, settings));
  try {
    return await runTransactions(cluster.nodes.map(({ kafkaAddress }) => kafkaAddress).join(','), settings);
  } finally {
    await closeProfiled(cluster, settings);
  }
};
