import { randomBytes } from 'node:crypto';
import type { Client } from '../../client/client.ts';
import { generateLoad, type LoadHooks, type LoadResult, type LoadShape } from './generator.ts';
import { checkReadBack, readTopic, topicSender } from './topic-load.ts';

/** Nearly the library's default buffer. */
const IN_FLIGHT_BYTES = 28 * 1024 * 1024;
const MAX_IN_FLIGHT = 32_768;

export interface BenchOptions extends Omit<LoadShape, 'inFlight'>, LoadHooks {
  readonly partitions: number;
  /** Default: the cluster's. */
  readonly replicas?: number;
  readonly keyed?: boolean;
  /** Default: enough to keep the cluster busy. */
  readonly inFlight?: number;
}

export interface BenchResult extends LoadResult {
  readonly topic: string;
  /** The sum of the partitions' end offsets. */
  readonly offsets: number;
  readonly readMegabytesPerSecond: number;
}

export function defaultInFlight(recordBytes: number): number {
  return Math.max(1, Math.min(MAX_IN_FLIGHT, Math.floor(IN_FLIGHT_BYTES / recordBytes)));
}

/** Writes to a topic of its own, reads it all back to check it, and deletes it, whatever happens. */
export async function benchCluster(client: Client, options: BenchOptions): Promise<BenchResult> {
  const { partitions, replicas, keyed, recordBytes, inFlight = defaultInFlight(recordBytes) } = options;
  const topic = `flotilla-bench-${randomBytes(4).toString('hex')}`;
  await client.topics.create(topic, { partitions, replicas });
  try {
    const load = await generateLoad(
      topicSender(client, topic, partitions, keyed),
      { ...options, inFlight },
      options,
    );
    const readStartMs = performance.now();
    const read = await readTopic(client, topic);
    const readMegabytesPerSecond = (read.count * recordBytes) / 1000 / (performance.now() - readStartMs);
    checkReadBack(load.written, read);
    const description = await client.topics.describe(topic);
    const offsets = description.partitions.reduce((sum, { end }) => sum + (end ?? 0), 0);
    return { ...load, topic, offsets, readMegabytesPerSecond };
  } finally {
    await client.topics.delete(topic);
  }
}
