import { type Client, connect } from '../../../dist/index.js';
import { Latencies } from '../../../src/tools/load/latency.ts';
import { checkReadBack, readTopic } from '../../../src/tools/load/topic-load.ts';
import { KEY_FAN_OUT, KEY_READ, KEY_WRITE, WRITE_SHAPES } from '../shapes.ts';
import { type Figures, type Settings, scaled, type Workload } from '../system.ts';
import { secondsOf } from '../usage.ts';
import { onRig, PATIENCE_MS, type Rig, TOPIC } from './rig.ts';

const INDEXED = { 'index.keys': 'true' };
/** A lookup reads its record's whole batch, so this is what the docs advise for topics that are read by key. */
const SMALL_BATCH_BYTES = 16 * 1024;
const FILL_RECORDS_AT_ONCE = 20_000;
const CONNECTING_AT_ONCE = 100;

/** Has `callers` loops call for a part of the run's time, after as much of its warm-up. */
async function timeCalls(
  { warmUpSeconds, seconds }: Settings,
  { callers, share }: { callers: number; share: number },
  call: (caller: number) => Promise<unknown>,
): Promise<{ perSecond: number; medianMs: number; p99Ms: number }> {
  const during = async (
    duration: number,
  ): Promise<{ perSecond: number; medianMs: number; p99Ms: number }> => {
    const latencies = new Latencies();
    const startMs = performance.now();
    let calls = 0;
    const loop = async (caller: number): Promise<void> => {
      for (let nowMs = startMs; nowMs - startMs < duration * 1000; calls++) {
        const sentMs = performance.now();
        await call(caller);
        nowMs = performance.now();
        latencies.record(nowMs - sentMs);
      }
    };
    await Promise.all(Array.from({ length: callers }, (_, caller) => loop(caller)));
    const { medianMs = Number.NaN, p99Ms = Number.NaN } = latencies.summary() ?? {};
    return { perSecond: (calls * 1000) / (performance.now() - startMs), medianMs, p99Ms };
  };
  await during(warmUpSeconds * share);
  return during(seconds * share);
}

/**
 * There is a key for every ten records. Every fifth record goes to a long key, so that each of those has fifty.
 * All keys' records lie evenly over the whole topic. A value begins with its key's number.
 */
async function fill({ cluster }: Rig, records: number): Promise<{ keys: number; longKeys: number }> {
  const keys = Math.ceil(records / KEY_READ.recordsPerKey);
  const longKeys = Math.floor(records / 5 / KEY_READ.historyRecords);
  const value = Buffer.from(crypto.getRandomValues(new Uint8Array(KEY_READ.recordBytes)));
  await using writer = await connect({ servers: cluster.servers, batchBytes: SMALL_BATCH_BYTES });
  let short = 0;
  let long = 0;
  let earlier: Promise<unknown> | undefined;
  for (let number = 0; number < records; ) {
    const writes: Promise<unknown>[] = [];
    for (; number < records && writes.length < FILL_RECORDS_AT_ONCE; number++) {
      const isLong = number % 5 === 0 && long < longKeys * KEY_READ.historyRecords;
      const key = isLong ? long++ % longKeys : longKeys + (short++ % (keys - longKeys));
      value.writeUInt32BE(key);
      writes.push(writer.produce(TOPIC, { key: `key-${key}`, value }, { timeoutMs: PATIENCE_MS }));
    }
    await earlier;
    earlier = Promise.all(writes);
  }
  await earlier;
  return { keys, longKeys };
}

function keyReadAt(fullRecords: number, share: number): Workload {
  return onRig(async (rig) => {
    const { client, settings } = rig;
    await rig.createTopic(KEY_READ.partitions, INDEXED);
    const startMs = performance.now();
    const { keys, longKeys } = await fill(rig, Math.max(1000, scaled(fullRecords, settings)));
    const fillSeconds = (performance.now() - startMs) / 1000;
    const isOf = (key: number, value: Uint8Array | null | undefined): boolean =>
      !!value && new DataView(value.buffer, value.byteOffset).getUint32(0) === key;
    const get = async (key = Math.floor(Math.random() * keys)): Promise<void> => {
      if (!isOf(key, (await client.get(TOPIC, `key-${key}`))?.value))
        throw new Error(`Key ${key} had the wrong value.`);
    };
    const read = async (): Promise<void> => {
      const key = Math.floor(Math.random() * longKeys);
      const { records } = await client.read(TOPIC, `key-${key}`);
      if (records.length !== KEY_READ.historyRecords || !records.every(({ value }) => isOf(key, value)))
        throw new Error(`Key ${key} had the wrong records.`);
    };
    const before = rig.usage();
    const many = await timeCalls(settings, { callers: KEY_READ.readers, share }, () => get());
    const brokerCpuSeconds = rig.usage().cpuSeconds - before.cpuSeconds;
    const one = await timeCalls(settings, { callers: 1, share: 0.1 }, () => get());
    const history = await timeCalls(settings, { callers: 1, share: 0.2 }, read);
    const { peakMemoryMiB } = rig.usage();
    // Until every partition answers by key again.
    const restartSeconds = await secondsOf(async () => {
      await rig.restartSeconds();
      await Promise.all(Array.from({ length: 100 }, (_, key) => get(key)));
    });
    const times = { getMs: one.medianMs, readMs: history.medianMs, restartSeconds, fillSeconds };
    return { getsPerSecond: many.perSecond, getP99Ms: many.p99Ms, ...times, brokerCpuSeconds, peakMemoryMiB };
  });
}

/** The figures are those of the large topic, and the ratios against the small one. */
export async function keyRead(settings: Settings): Promise<Figures> {
  const small = await keyReadAt(KEY_READ.fewRecords, 0.25)(settings);
  const large = await keyReadAt(KEY_READ.records, 0.5)(settings);
  const ratio = (figure: string): number => Number(large[figure]) / Number(small[figure]);
  return {
    ...large,
    getTimeRatio: ratio('getMs'),
    readTimeRatio: ratio('readMs'),
    restartRatio: ratio('restartSeconds'),
  };
}

/** Each writer has a key of its own, so any mismatch is a false conflict, and fails the run. */
const conditionalWrites = onRig(async (rig) => {
  const { client, settings } = rig;
  const { writers, partitions, recordBytes } = KEY_WRITE;
  await rig.createTopic(partitions, INDEXED);
  const value = crypto.getRandomValues(new Uint8Array(recordBytes));
  const keyOffsets = new Array<number>(writers).fill(-1);
  let written = 0;
  const before = rig.usage();
  const { perSecond, ...latency } = await timeCalls(
    settings,
    { callers: writers, share: 0.5 },
    async (writer) => {
      const expectedKeyOffset = keyOffsets[writer] as number;
      keyOffsets[writer] = (
        await client.append(TOPIC, [{ key: `key-${writer}`, value }], { expectedKeyOffset })
      ).keyOffset;
      written++;
    },
  );
  const { cpuSeconds, peakMemoryMiB } = rig.usage();
  const { count } = await readTopic(client, TOPIC);
  if (count !== written) throw new Error(`Wrote ${written} records, but read back ${count}.`);
  return {
    appendsPerSecond: perSecond,
    ...latency,
    brokerCpuSeconds: cpuSeconds - before.cpuSeconds,
    peakMemoryMiB,
  };
});

function keyedBulk(config: Record<string, string>): Workload {
  return onRig(async (rig) => {
    await rig.createTopic(WRITE_SHAPES.bulk.partitions, config);
    const { megabytesPerSecond, written } = await rig.load({ ...WRITE_SHAPES.bulk, keyed: true });
    const { peakMemoryMiB } = rig.usage();
    checkReadBack(written, await readTopic(rig.client, TOPIC));
    return { megabytesPerSecond, peakMemoryMiB };
  });
}

export async function keyWrite(settings: Settings): Promise<Figures> {
  const conditional = await conditionalWrites(settings);
  const half = { ...settings, seconds: settings.seconds / 2, warmUpSeconds: settings.warmUpSeconds / 2 };
  const plain = await keyedBulk({})(half);
  const indexed = await keyedBulk(INDEXED)(half);
  return {
    ...conditional,
    indexedMegabytesPerSecond: Number(indexed.megabytesPerSecond),
    indexedPeakMemoryMiB: Number(indexed.peakMemoryMiB),
    indexedBulkRatio: Number(indexed.megabytesPerSecond) / Number(plain.megabytesPerSecond),
  };
}

/** One key is written, a record at a time, and each is awaited at that key's subscriber. Then the others join. */
export const keyFanOut = onRig(async (rig) => {
  const { cluster, client, settings } = rig;
  const subscribers = scaled(KEY_FAN_OUT.subscribers, settings);
  const value = crypto.getRandomValues(new Uint8Array(KEY_FAN_OUT.recordBytes));
  const clients: Client[] = [];
  let delivered: { resolve(key: number): void; reject(error: unknown): void } | undefined;
  let strays = 0;

  const join = async (key: number): Promise<void> => {
    const subscriber = await connect({
      servers: cluster.servers[key % cluster.servers.length] as string,
      discover: false,
    });
    clients.push(subscriber);
    const subscription = await subscriber.subscribe(TOPIC, { filter: { key: `key-${key}` } });
    subscription
      .each(() => (key === 0 ? delivered?.resolve(key) : strays++), { concurrency: 1 })
      .catch((error) => delivered?.reject(error));
  };
  const write = (): Promise<unknown> =>
    Promise.all([
      new Promise((resolve, reject) => {
        delivered = { resolve, reject };
      }),
      client.produce(TOPIC, { key: 'key-0', value }),
    ]);
  const measure = async (): Promise<{ cpuMs: number; medianMs: number }> => {
    await timeCalls(
      { ...settings, warmUpSeconds: 0, seconds: settings.warmUpSeconds },
      { callers: 1, share: 0.5 },
      write,
    );
    const before = rig.usage();
    let records = 0;
    const counted = (): Promise<unknown> => write().then(() => records++);
    const { medianMs } = await timeCalls(
      { ...settings, warmUpSeconds: 0 },
      { callers: 1, share: 0.5 },
      counted,
    );
    return { cpuMs: ((rig.usage().cpuSeconds - before.cpuSeconds) * 1000) / records, medianMs };
  };

  await rig.createTopic(1, INDEXED);
  try {
    await join(0);
    const alone = await measure();
    for (let first = 1; first < subscribers; first += CONNECTING_AT_ONCE) {
      const length = Math.min(CONNECTING_AT_ONCE, subscribers - first);
      await Promise.all(Array.from({ length }, (_, position) => join(first + position)));
    }
    const crowded = await measure();
    if (strays > 0) throw new Error(`${strays} records went to the subscribers of other keys.`);
    const { peakMemoryMiB } = rig.usage();
    return {
      cpuPerRecordMs: crowded.cpuMs,
      cpuPerRecordRatio: crowded.cpuMs / alone.cpuMs,
      medianMs: crowded.medianMs,
      peakMemoryMiB,
    };
  } finally {
    await Promise.all(clients.map((subscriber) => subscriber.close()));
  }
});
