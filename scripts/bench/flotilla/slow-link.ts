/** What one broker with slow links costs the writers and the other brokers. */
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { planCluster } from '../../../src/tools/cluster/index.ts';
import { generateLoad, type Sender } from '../../../src/tools/load/generator.ts';
import { topicSender } from '../../../src/tools/load/topic-load.ts';
import { Links } from '../../chaos/links.ts';
import { type Figures, type Settings, scaled } from '../system.ts';
import { folderMiB, MIB, secondsOf, usageOfAll } from '../usage.ts';
import { profiled } from './profile.ts';
import { measureOn, type Rig, TOPIC } from './rig.ts';

const SHAPE = { recordBytes: 1024, partitions: 96 };
const LOAD_BYTES_PER_SECOND = 8 * MIB;
const RETENTION_BYTES = 8 * MIB;
const LINK_BYTES_PER_SECOND = 1_000_000 / 8;
const SLOW_NODE = 3;
/** The links are slow for this many times `--seconds`: two minutes by default. */
const STRETCH = 6;
const GRACE_MS = 5000;
/** When memory and disk are noted, in percent of the slow time. */
const MOMENTS = [0, 25, 50, 75, 100];

/** Counts a failure, where other workloads end at it. A write belongs to the time at which it was made. */
class Writes {
  readonly figures = { failedInFirst5s: 0, failedAfter5s: 0, writesAfter5s: 0, worstWaitAfter5sMs: 0 };
  private readonly graceEndMs = performance.now() + GRACE_MS;

  constructor(private readonly produce: Sender) {}

  readonly send: Sender = async (sequence, value) => {
    const { figures } = this;
    const sentMs = performance.now();
    const early = sentMs < this.graceEndMs;
    await this.produce(sequence, value).catch(() => figures[early ? 'failedInFirst5s' : 'failedAfter5s']++);
    if (early) return;
    figures.writesAfter5s++;
    figures.worstWaitAfter5sMs = Math.max(figures.worstWaitAfter5sMs, performance.now() - sentMs);
  };
}

/** Of the healthy broker that uses most. */
async function watchFootprint({ cluster }: Rig, seconds: number): Promise<Figures> {
  const healthy = cluster.nodes.filter(({ id }) => id !== SLOW_NODE);
  const startMs = performance.now();
  const memory: Record<string, number> = {};
  const disk: Record<string, number> = {};
  for (const percent of MOMENTS) {
    const atSeconds = (seconds * percent) / 100;
    await sleep(Math.max(0, startMs + atSeconds * 1000 - performance.now()));
    memory[`memoryAt${atSeconds}sMiB`] = usageOfAll(healthy.flatMap(({ pid }) => pid ?? [])).memoryMiB;
    disk[`diskAt${atSeconds}sMiB`] = Math.max(...healthy.map(({ dataPath }) => folderMiB(dataPath)));
  }
  return { ...memory, ...disk };
}

async function measure(rig: Rig, links: Links): Promise<Figures> {
  const { settings, client } = rig;
  const { recordBytes, partitions } = SHAPE;
  const retentionBytes = scaled(RETENTION_BYTES, settings);
  const seconds = STRETCH * settings.seconds;
  const recordsPerSecond = scaled(LOAD_BYTES_PER_SECOND / recordBytes, settings);
  await rig.createTopic(partitions, {
    'retention.bytes': retentionBytes,
    'segment.bytes': Math.ceil(retentionBytes / 8),
  });
  if (links.connections === 0) throw new Error('The brokers reach each other past the proxies.');
  // Retention is at work from the start, so any growth of the disk is the slow broker's doing.
  await rig.fill(SHAPE, Math.ceil((1.125 * partitions * retentionBytes) / recordBytes));
  await rig.load({ ...SHAPE, recordsPerSecond, warmUpSeconds: 0, seconds: settings.warmUpSeconds });
  await rig.healthy();

  links.throttle(SLOW_NODE, 'in', LINK_BYTES_PER_SECOND);
  links.throttle(SLOW_NODE, 'out', LINK_BYTES_PER_SECOND);
  const writes = new Writes(topicSender(client, TOPIC, partitions));
  const shape = {
    recordBytes,
    recordsPerSecond,
    inFlight: Number.POSITIVE_INFINITY,
    warmUpSeconds: 0,
    seconds,
  };
  const [footprint] = await Promise.all([watchFootprint(rig, seconds), generateLoad(writes.send, shape)]);
  links.heal();
  return { ...writes.figures, ...footprint, catchUpSeconds: await secondsOf(() => rig.healthy()) };
}

export async function slowLink(settings: Settings): Promise<Figures> {
  const folder = await mkdtemp(join(tmpdir(), 'flotilla-links-'));
  const links = new Links(folder);
  try {
    const cluster = await planCluster(profiled(links.clusterOptions, settings));
    await links.cover(cluster.nodes);
    for (const { id } of cluster.nodes) links.setRunning(id, true);
    return await measureOn(cluster, settings, (rig) => measure(rig, links));
  } finally {
    links.close();
    await rm(folder, { recursive: true });
  }
}
