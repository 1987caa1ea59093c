/** Whether retention, snapshots and compaction keep a node's footprint from growing with its history. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, connect } from '../../../dist/index.js';
import { generateLoad } from '../../../src/tools/load/generator.ts';
import { eventually } from '../../support/eventually.ts';
import { type Figures, scaled } from '../system.ts';
import { folderMiB, MIB, secondsOf } from '../usage.ts';
import { onRig, PATIENCE_MS, type Rig, TOPIC } from './rig.ts';

const RETENTION_BYTES = 64 * MIB;
const COMMITS = 1_000_000;
const COMMIT_PARTITIONS = 200;
const KEYS = 1_000_000;
const UPDATES = 8;

/** The footprint after a fifth of `work`, and after all of it again on top. Each ends with a restart. */
async function earlyAndLate(rig: Rig, work: (share: number) => Promise<unknown>): Promise<Figures> {
  const figures: Record<string, number> = {};
  for (const [phase, share] of Object.entries({ early: 0.2, late: 1 })) {
    figures[`${phase}WorkSeconds`] = await secondsOf(() => work(share));
    await sleep(rig.settings.warmUpSeconds * 1000);
    const { memoryMiB, openFiles } = rig.usage();
    figures[`${phase}DiskMiB`] = Math.max(...rig.cluster.nodes.map(({ dataPath }) => folderMiB(dataPath)));
    figures[`${phase}MemoryMiB`] = memoryMiB;
    figures[`${phase}OpenFiles`] = openFiles;
    figures[`${phase}RestartSeconds`] = await rig.restartSeconds();
  }
  return figures;
}

/** Twenty times `retention.bytes` through one partition. */
export const retention = onRig(async (rig) => {
  const retentionBytes = scaled(RETENTION_BYTES, rig.settings);
  const shape = { recordBytes: 1024, partitions: 1 };
  await rig.createTopic(1, {
    'retention.bytes': retentionBytes,
    'segment.bytes': Math.ceil(retentionBytes / 4),
  });
  return earlyAndLate(rig, (share) =>
    rig.fill(shape, Math.ceil((share * 20 * retentionBytes) / shape.recordBytes)),
  );
});

/** A million offset commits, one for each record. */
export const commits = onRig(async (rig) => {
  const total = scaled(COMMITS, rig.settings);
  await rig.createTopic(COMMIT_PARTITIONS);
  await rig.fill({ recordBytes: 1, partitions: COMMIT_PARTITIONS }, 2 * total);
  return earlyAndLate(rig, async (share) => {
    const subscription = await rig.client.subscribe(TOPIC, { group: 'bench', autoCommit: false });
    let unsent = Math.ceil(share * total);
    let unanswered = unsent;
    await subscription.each(
      async (record) => {
        if (unsent-- <= 0) return;
        await subscription.commit(record);
        if (--unanswered === 0) void subscription.close();
      },
      { concurrency: COMMIT_PARTITIONS },
    );
  });
});

/** Record n updates key n modulo the number of keys to the value n. The last update of every tenth key deletes it. */
class Updates {
  readonly count: number;

  constructor(readonly keys: number) {
    this.count = keys * UPDATES;
  }

  valueAt(sequence: number): string | null {
    return sequence >= this.count - this.keys && sequence % 10 === 0 ? null : String(sequence);
  }

  /** Reads the topic, throws unless it folds to the same map as all the updates do, and counts its records. */
  async check(client: Client): Promise<number> {
    const folded = new Array<string | null>(this.keys).fill(null);
    let records = 0;
    for await (const batch of (await client.subscribe(TOPIC, { until: 'end' })).batches()) {
      for (const record of batch) folded[Number(record.keyText())] = record.text();
      records += batch.length;
    }
    const wrongKey = folded.findIndex((value, key) => value !== this.valueAt(this.count - this.keys + key));
    if (wrongKey !== -1) throw new Error(`Key ${wrongKey} folds to ${folded[wrongKey]}.`);
    return records;
  }
}

export const compaction = onRig(async (rig) => {
  const { client, cluster, settings } = rig;
  const updates = new Updates(scaled(KEYS, settings));
  const config = {
    'cleanup.policy': 'compact',
    'segment.bytes': scaled(16 * MIB, settings),
    'segment.ms': 2000,
  };
  await rig.createTopic(3, { ...config, 'delete.retention.ms': 1000 });
  const { recordsPerSecond, latency } = await generateLoad(
    (sequence) =>
      client.produce(TOPIC, { key: String(sequence % updates.keys), value: updates.valueAt(sequence) }),
    {
      recordBytes: 1,
      inFlight: 20_000,
      maxRecords: updates.count,
      warmUpSeconds: 0,
      seconds: Number.POSITIVE_INFINITY,
    },
  );

  // Every node holds a replica of every partition, and serves reads from its own.
  let recordsLeft = 0;
  for (const { url } of cluster.nodes) {
    const reader = await connect({ servers: url, discover: false });
    try {
      await updates.check(reader);
      const isCompacted = async (): Promise<boolean> => (await updates.check(reader)) <= 2 * updates.keys;
      await eventually(`${url} to compact`, isCompacted, PATIENCE_MS);
      recordsLeft = Math.max(recordsLeft, await updates.check(reader));
    } finally {
      await reader.close();
    }
  }
  const { peakMemoryMiB } = rig.usage();
  return {
    keys: updates.keys,
    recordsWritten: updates.count,
    recordsLeft,
    recordsPerSecond,
    ...(latency && { p99Ms: latency.p99Ms }),
    peakMemoryMiB,
  };
});
