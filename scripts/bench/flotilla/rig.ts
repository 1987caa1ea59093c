import { type Client, connect } from '../../../dist/index.js';
import { keepHeapHeadroom } from '../../../src/platform/node/heap.ts';
import { type Cluster, planCluster } from '../../../src/tools/cluster/index.ts';
import {
  generateLoad,
  type LoadHooks,
  type LoadResult,
  type LoadShape,
} from '../../../src/tools/load/generator.ts';
import { defaultInFlight } from '../../../src/tools/load/index.ts';
import { topicSender } from '../../../src/tools/load/topic-load.ts';
import { eventually } from '../../support/eventually.ts';
import { cleanUpIfInterrupted } from '../interrupt.ts';
import type { WriteShape } from '../shapes.ts';
import type { Figures, Settings, Workload } from '../system.ts';
import { secondsOf, type Usage, usageOfAll } from '../usage.ts';
import { closeProfiled, profiled } from './profile.ts';

export const TOPIC = 'bench';
export const PATIENCE_MS = 120_000;
/** What Kafka's producer gets for `wide`. Each workload's own limit on records in flight is below it. */
const BUFFER_BYTES = 256 * 1024 * 1024;

/** A fresh three-node cluster with its defaults, and a client. */
export class Rig {
  constructor(
    readonly cluster: Cluster,
    readonly client: Client,
    readonly settings: Settings,
  ) {}

  usage(): Usage {
    return usageOfAll(this.cluster.nodes.flatMap((node) => node.pid ?? []));
  }

  async createTopic(
    partitions: number,
    config: Record<string, string | number> = {},
    name = TOPIC,
  ): Promise<void> {
    await this.client.topics.create(name, { partitions, replicas: 3, config, timeoutMs: PATIENCE_MS });
    await this.healthy();
  }

  async healthy(): Promise<void> {
    await eventually(
      'a healthy cluster',
      async () => (await this.client.cluster.describe()).healthy,
      PATIENCE_MS,
    );
  }

  /** Writes for the run's usual time. */
  load(shape: WriteShape & Partial<LoadShape>, hooks?: LoadHooks): Promise<LoadResult> {
    const send = topicSender(this.client, TOPIC, shape.partitions, shape.keyed);
    return generateLoad(
      send,
      { ...this.settings, inFlight: defaultInFlight(shape.recordBytes), ...shape },
      hooks,
    );
  }

  /** Writes that many records, however long it takes. */
  fill(shape: WriteShape, maxRecords: number): Promise<LoadResult> {
    return this.load({ ...shape, maxRecords, warmUpSeconds: 0, seconds: Number.POSITIVE_INFINITY });
  }

  /** Kills every node, and times how long it takes until all replicas are in sync again. */
  async restartSeconds(onceReady?: () => Promise<void>): Promise<number> {
    await Promise.all(this.cluster.nodes.map(({ id }) => this.cluster.kill(id)));
    return secondsOf(async () => {
      await this.cluster.startAll();
      await onceReady?.();
      await this.healthy();
    });
  }
}

export function onRig(measure: (rig: Rig) => Promise<Figures>, nodeArgs: readonly string[] = []): Workload {
  return async (settings) =>
    measureOn(await planCluster(profiled({ nodeArgs }, settings)), settings, measure);
}

/** Starts the cluster, and closes it whatever happens. */
export async function measureOn(
  cluster: Cluster,
  settings: Settings,
  measure: (rig: Rig) => Promise<Figures>,
): Promise<Figures> {
  const stopWatching = cleanUpIfInterrupted(() => cluster.close());
  // The load generator shares the brokers' cores, so it gets the same setting for its collector.
  const headroom = keepHeapHeadroom();
  let client: Client | undefined;
  try {
    await cluster.startAll();
    client = await connect({ servers: cluster.servers, bufferBytes: BUFFER_BYTES });
    return await measure(new Rig(cluster, client, settings));
  } catch (error) {
    for (const { id, logs } of cluster.nodes) console.error(`Node ${id}:\n${logs.slice(-10).join('\n')}`);
    throw error;
  } finally {
    headroom.cancel();
    await client?.close();
    await closeProfiled(cluster, settings);
    stopWatching();
  }
}
