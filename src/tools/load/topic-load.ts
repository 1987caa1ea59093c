import type { Client } from '../../client/client.ts';
import type { Sender } from './generator.ts';
import { Tally } from './payloads.ts';

const KEY_COUNT = 100_003;

/** Record n goes to partition n modulo `partitions`, or with `keyed` wherever its key leads. */
export function topicSender(client: Client, topic: string, partitions: number, keyed = false): Sender {
  if (keyed) {
    const keys = Array.from({ length: KEY_COUNT }, (_, number) => Buffer.from(`key-${number}`));
    return (sequence, value) => client.produce(topic, { key: keys[sequence % KEY_COUNT] ?? null, value });
  }
  const places = Array.from({ length: partitions }, (_, partition) => ({ partition }));
  return (sequence, value) => client.produce(topic, { value }, places[sequence % partitions]);
}

/** Reads the whole topic, as it stands now. */
export async function readTopic(client: Client, topic: string): Promise<Tally> {
  const tally = new Tally();
  const subscription = await client.subscribe(topic, { from: 'start', until: 'end' });
  for await (const records of subscription.batches()) {
    for (const { value } of records) if (value) tally.add(value);
  }
  return tally;
}

export function checkReadBack(written: Tally, read: Tally): void {
  if (written.count === read.count && written.checksum === read.checksum) return;
  const describe = ({ count, checksum }: Tally): string => `${count} records with checksum ${checksum}`;
  throw new Error(`Wrote ${describe(written)}, but read back ${describe(read)}.`);
}
