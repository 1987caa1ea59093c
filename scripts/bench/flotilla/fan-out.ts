import { connect } from '../../../dist/index.js';
import { Payloads } from '../../../src/tools/load/payloads.ts';
import { FAN_OUT } from '../shapes.ts';
import { scaled, type Workload } from '../system.ts';
import { usageOf } from '../usage.ts';
import { onRig, type Rig, TOPIC } from './rig.ts';

const CONNECTING_AT_ONCE = 100;
const BURST_RECORDS = 100;

function totalMemoryKiB({ cluster }: Rig): number {
  return cluster.nodes.reduce((sum, { pid }) => sum + (pid ? usageOf(pid).memoryMiB * 1024 : 0), 0);
}

/** Resolves, once it is subscribed, to what closes it. `heard` gets the first offset of each lot of records. */
export type Subscriber = (
  server: string,
  heard: (offset: number | undefined, count: number) => void,
  failed: (error: unknown) => void,
) => Promise<() => Promise<void>>;

export const librarySubscriber: Subscriber = async (server, heard, failed) => {
  const client = await connect({ servers: server, discover: false });
  const subscription = await client.subscribe(TOPIC);
  const read = async (): Promise<void> => {
    for await (const records of subscription.batches()) heard(records[0]?.offset, records.length);
  };
  read().catch(failed);
  return () => client.close();
};

/** Each subscriber is a client with a socket of its own. A burst is sent once all of them have the one before. */
export function fanOutTo(fullSubscribers: number, subscribe = librarySubscriber): Workload {
  return onRig(async (rig) => {
    const { cluster, client, settings } = rig;
    const subscribers = scaled(fullSubscribers, settings);
    const closers: (() => Promise<void>)[] = [];
    let burst = { missing: 0, done: (): void => {}, fail: (_: unknown): void => {} };

    const join = async (number: number): Promise<void> => {
      let next = 0;
      const heard = (offset: number | undefined, count: number): void => {
        if (offset !== next) burst.fail(new Error(`Subscriber ${number} did not get offset ${next}.`));
        next += count;
        burst.missing -= count;
        if (burst.missing === 0) burst.done();
      };
      const server = cluster.servers[number % cluster.servers.length] as string;
      closers.push(await subscribe(server, heard, (error) => burst.fail(error)));
    };

    const payloads = new Payloads(FAN_OUT.recordBytes);
    const deliveriesPerSecond = async (seconds: number): Promise<number> => {
      const startMs = performance.now();
      let deliveries = 0;
      for (; performance.now() - startMs < seconds * 1000; deliveries += subscribers * BURST_RECORDS) {
        const delivered = new Promise<void>((done, fail) => {
          burst = { missing: subscribers * BURST_RECORDS, done, fail };
        });
        const sent = Array.from({ length: BURST_RECORDS }, () =>
          client.produce(TOPIC, { value: payloads.next() }),
        );
        await Promise.all([delivered, ...sent]);
      }
      return (deliveries * 1000) / (performance.now() - startMs);
    };

    await rig.createTopic(1);
    try {
      const emptyKiB = totalMemoryKiB(rig);
      for (let first = 0; first < subscribers; first += CONNECTING_AT_ONCE) {
        const length = Math.min(CONNECTING_AT_ONCE, subscribers - first);
        await Promise.all(Array.from({ length }, (_, position) => join(first + position)));
      }
      const perSubscriberKiB = (totalMemoryKiB(rig) - emptyKiB) / subscribers;
      await deliveriesPerSecond(settings.warmUpSeconds);
      const before = rig.usage();
      const startMs = performance.now();
      const rate = await deliveriesPerSecond(settings.seconds);
      const deliveries = (rate * (performance.now() - startMs)) / 1000;
      const { cpuSeconds, peakMemoryMiB } = rig.usage();
      return {
        deliveriesPerSecond: rate,
        perSubscriberKiB,
        brokerCpuSeconds: cpuSeconds - before.cpuSeconds,
        brokerCpuPerDeliveryUs: ((cpuSeconds - before.cpuSeconds) * 1e6) / deliveries,
        peakMemoryMiB,
      };
    } finally {
      await Promise.all(closers.map((close) => close()));
    }
  });
}

export const fanOut = fanOutTo(FAN_OUT.subscribers);
