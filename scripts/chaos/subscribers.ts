import type { Client } from '../../src/index.ts';
import type { Reader, TopicHistory } from '../../test/history/history.ts';
import { RECOVERY_MS } from './fleet.ts';
import { idOfConsumed } from './records.ts';
import type { TopicPlan } from './topics.ts';

/** One subscription to a whole topic, from its start, with all that it sees noted in the history. */
export class Subscriber {
  /** Resolves when the client closes, or for a final read at the end. */
  readonly done: Promise<void>;
  private readonly readers: Reader[];

  constructor(
    client: Client,
    readonly name: string,
    readonly topic: TopicPlan,
    history: TopicHistory,
    final: boolean,
  ) {
    this.readers = Array.from({ length: topic.partitions }, (_, partition) =>
      history.reader(name, partition, { final }),
    );
    this.done = this.read(client, final);
  }

  /** The next offset that it expects of each partition. */
  get positions(): number[] {
    return this.readers.map((reader) => reader.position ?? 0);
  }

  private async read(client: Client, final: boolean): Promise<void> {
    const subscription = await client.subscribe(this.topic.name, {
      // The first fault may strike before the subscription has started.
      timeoutMs: RECOVERY_MS,
      until: final ? 'end' : undefined,
      onGap: ({ partition, to }) => this.readers[partition]?.gap(to),
    });
    for await (const records of subscription.batches()) {
      for (const record of records)
        this.readers[record.partition]?.record(record.offset, idOfConsumed(record));
    }
    if (!final) return;
    const position = subscription.position();
    for (const [partition, reader] of this.readers.entries()) {
      reader.finished('offsets' in position ? position.offsets[partition] : undefined);
    }
  }
}
