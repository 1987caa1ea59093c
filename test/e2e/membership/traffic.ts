import type { ExecutionContext } from 'ava';
import { eventually } from '../../../scripts/support/eventually.ts';
import { type Client, connect, FlotillaError } from '../../../src/index.ts';
import { History, type Reader, type TopicHistory } from '../../history/history.ts';

export const TOPIC = 'orders';
const STRIDE = 10;

/** A writer on each partition of a topic and a live subscriber, with all that they see on record. */
export class Traffic {
  private readonly history = new History();
  private readonly seen: TopicHistory = this.history.topic(TOPIC);
  private readonly acknowledged: number[];
  private readonly failures: unknown[] = [];
  private writers: Promise<void>[] = [];
  private following: Promise<void> | undefined;
  private writing = false;
  private sent = 0;
  private received = 0;

  private constructor(
    readonly client: Client,
    partitions: number,
  ) {
    this.acknowledged = Array.from({ length: partitions }, () => 0);
  }

  /** Creates the topic, with `backlog` records of 16 KiB in each partition. */
  static async start(
    t: ExecutionContext,
    servers: string[],
    partitions: number,
    backlog: number,
  ): Promise<Traffic> {
    const traffic = new Traffic(await connect({ servers }), partitions);
    t.teardown(() => traffic.close());
    await traffic.client.topics.create(TOPIC, {
      partitions,
      replicas: 3,
      config: { 'segment.bytes': 256 * 1024 },
    });
    for (let count = 0; count < backlog; count++) {
      await Promise.all(traffic.acknowledged.map((_, partition) => traffic.write(partition, 16 * 1024)));
    }
    traffic.following = traffic
      .read(traffic.client, 'follower')
      .catch((error) => void traffic.failures.push(error));
    traffic.writing = true;
    traffic.writers = traffic.acknowledged.map(async (_, partition) => {
      while (traffic.writing) await traffic.write(partition, 100);
    });
    return traffic;
  }

  /** Waits until every partition has taken some more writes. */
  async flows(): Promise<void> {
    const before = [...this.acknowledged];
    await eventually('writes to every partition', () =>
      this.acknowledged.every((count, partition) => count >= (before[partition] ?? 0) + STRIDE),
    );
  }

  /** Stops writing, reads everything through each of `servers`, and holds the cluster to its promises. */
  async judge(t: ExecutionContext, servers: readonly string[]): Promise<void> {
    this.writing = false;
    await Promise.all(this.writers);
    t.deepEqual(this.failures, []);
    await eventually('the subscriber to catch up', () => this.received === this.sent);
    for (const server of servers) {
      const client = await connect(server);
      await this.read(client, server, 'end').finally(() => client.close());
    }
    const { anomalies, totals } = this.history.check();
    t.deepEqual(anomalies, []);
    t.like(totals, { acknowledged: this.sent, notWritten: 0, unknown: 0 });
    t.log(`${totals.acknowledged} records acknowledged`);
  }

  private async write(partition: number, sizeBytes: number): Promise<void> {
    const id = `record ${++this.sent}`;
    const write = this.history.send({ topic: TOPIC, producer: `writer ${partition}`, records: [{ id }] });
    try {
      write.acknowledged(await this.client.produce(TOPIC, { value: id.padEnd(sizeBytes) }, { partition }));
      this.acknowledged[partition] = (this.acknowledged[partition] ?? 0) + 1;
    } catch (error) {
      write.failed(error instanceof FlotillaError ? error.outcome : undefined);
      this.failures.push(error);
      this.writing = false;
    }
  }

  private async read(client: Client, name: string, until?: 'end'): Promise<void> {
    const final = until === 'end';
    const readers: Reader[] = this.acknowledged.map((_, partition) =>
      this.seen.reader(name, partition, { final }),
    );
    for await (const record of await client.subscribe(TOPIC, { from: 'start', until })) {
      readers[record.partition]?.record(record.offset, record.text()?.trimEnd() ?? '');
      if (!final) this.received++;
    }
    if (final) for (const reader of readers) reader.finished();
  }

  private async close(): Promise<void> {
    this.writing = false;
    await this.client.close();
    await this.following;
  }
}
