import { type Client, FlotillaError, type RecordInput } from '../../src/index.ts';
import type { History, SentRecord } from '../../test/history/history.ts';
import type { SeededRandom } from '../../test/sim/platform/random.ts';
import type { Journal } from './journal.ts';
import { idOf, LABEL } from './records.ts';
import { TOPICS, type TopicPlan } from './topics.ts';

const BULK_BYTES = 100_000;
const BULK_CHANCE = 0.002;
const TOMBSTONE_CHANCE = 0.1;
const BATCH_CHANCE = 0.05;
const MAX_UNANSWERED = 2000;
const BEAT_MS = 20;

export interface ProducerPlan {
  readonly name: string;
  readonly writesPerSecond: number;
  readonly timeoutMs: number;
}

/** Writes at its own pace, whatever the cluster does, and never waits for an answer before the next call. */
export class Producer {
  private readonly filler: Uint8Array;
  private readonly unanswered = new Set<Promise<void>>();
  private readonly timer: NodeJS.Timeout;
  private records = 0;
  private credit = 0;

  constructor(
    private readonly client: Client,
    private readonly plan: ProducerPlan,
    private readonly random: SeededRandom,
    private readonly history: History,
    private readonly journal: Journal,
  ) {
    this.filler = random.bytes(2 * BULK_BYTES);
    this.timer = setInterval(() => this.beat(), BEAT_MS);
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all(this.unanswered);
  }

  private beat(): void {
    for (this.credit += (this.plan.writesPerSecond * BEAT_MS) / 1000; this.credit >= 1; this.credit--) {
      if (this.unanswered.size >= MAX_UNANSWERED) continue;
      const answered = this.write(this.random.pick(TOPICS)).finally(() => this.unanswered.delete(answered));
      this.unanswered.add(answered);
    }
  }

  private async write(topic: TopicPlan): Promise<void> {
    const { client, random, journal } = this;
    const { name: producer, timeoutMs } = this.plan;
    const key = `key-${random.integer(1, topic.keys)}`;
    const first = this.draw(topic, key);
    const drawn = random.chance(BATCH_CHANCE)
      ? [first, this.draw(topic, key), this.draw(topic, key)]
      : [first];
    const write = this.history.send({ topic: topic.name, producer, records: drawn.map(({ sent }) => sent) });
    const sentAtSeconds = journal.nowSeconds;
    try {
      const inputs = drawn.map(({ input }) => input);
      write.acknowledged(
        await (inputs.length > 1
          ? client.append(topic.name, inputs, { timeoutMs })
          : client.produce(topic.name, first.input, { timeoutMs })),
      );
      journal.answered(sentAtSeconds, true);
    } catch (error) {
      const failure = error instanceof FlotillaError ? error : undefined;
      write.failed(failure?.outcome);
      journal.answered(sentAtSeconds, false);
      const excusable = failure?.outcome && (failure.retryable || failure.code === 'CLOSED');
      if (!excusable) journal.problem(`a write of ${producer} failed`, error);
    }
  }

  private draw(topic: TopicPlan, key: string): { input: RecordInput; sent: SentRecord } {
    const { random } = this;
    const label = `${this.plan.name}-${++this.records}`;
    const tombstone = topic.compacted === true && random.chance(TOMBSTONE_CHANCE);
    const start = random.integer(0, BULK_BYTES);
    const sizeBytes = random.chance(BULK_CHANCE) ? BULK_BYTES : random.integer(0, 2 * topic.valueBytes);
    const value = tombstone ? null : this.filler.subarray(start, start + sizeBytes);
    return {
      input: { key, value, headers: [{ name: LABEL, value: label }] },
      sent: { id: idOf(label, key, value), key, tombstone },
    };
  }
}
