import type { BrokerTuning } from '../../../src/broker/broker.ts';
import { TINY_TUNING } from '../../log/tiny-tuning.ts';
import type { SeededRandom } from '../platform/index.ts';
import type { Range } from '../platform/random.ts';

/** Shorter than in earnest, so that doubts about the time also end within a run. */
export const CLOCK_SETTLE_MS = 2000;

export interface TopicSetup {
  readonly name: string;
  readonly kind: 'plain' | 'trimmed' | 'expiring' | 'compacted' | 'recreated';
  readonly partitions: number;
  readonly replicas: number;
  readonly config: Readonly<Record<string, string>>;
}

/** What stays the same throughout one run. */
export interface Setup {
  readonly nodeCount: number;
  /** Brokers may be added, removed and drained, and topics given other numbers of replicas. */
  readonly reshapes: boolean;
  /** The one node whose disk may be wiped or damaged, so that a good copy of everything remains. */
  readonly victim: number | undefined;
  /** The nodes that start on an older release, which keeps the cluster at level 1. */
  readonly oldNodes: readonly number[];
  readonly topics: readonly TopicSetup[];
  readonly tuning: BrokerTuning;
  readonly thoroughDurability: boolean;
  /** Clients need tokens. */
  readonly secured: boolean;
  /** Thousands of records, and faults of tens of seconds. */
  readonly long: boolean;
  readonly changesSettings: boolean;
  /** The guarded producers that a node remembers, if that is so few that some are evicted. */
  readonly maxProducers: number | undefined;
  readonly network: { readonly latencyMs: Range; readonly windowBytes: number; readonly splitChance: number };
  readonly disk: {
    readonly syncLatencyMs: Range;
    readonly shortWriteChance: number;
    readonly directWrites: boolean;
  };
}

function makeTopic(random: SeededRandom, kind: TopicSetup['kind'], replicas: number): TopicSetup {
  const config: Record<string, string> = { 'segment.bytes': random.pick(['300', '1024', '1024', '4096']) };
  if (kind === 'expiring') {
    Object.assign(
      config,
      random.pick([{ 'retention.ms': '1500' }, { 'retention.ms': '3600000' }, { 'retention.bytes': '1500' }]),
    );
  } else if (kind === 'trimmed' && random.chance(0.5)) {
    config['retention.ms'] = '3600000';
  } else if (kind === 'compacted') {
    config['cleanup.policy'] = 'compact';
    config['delete.retention.ms'] = random.pick(['0', '500', '60000']);
    config['segment.ms'] = random.pick(['500', '60000']);
  }
  return { name: kind, kind, partitions: random.pick([1, 1, 1, 2, 3]), replicas, config };
}

/** Limits that a run's few bytes reach, either a link's budget or its window. */
const LINK_LIMITS: readonly BrokerTuning['host'][] = [
  { maxTransfers: 1, maxColdReads: 1, linkBudgetBytes: 100, pinBudgetBytes: 1000, transferPauseMs: 1000 },
  { maxTransfers: 4, firstLinkWindowBytes: 1024, minLinkWindowBytes: 1024, smallAppendBytes: 300 },
];

function makeTuning(random: SeededRandom): BrokerTuning {
  return {
    store: {
      ...TINY_TUNING,
      bulkBytes: random.pick([1, 150, 600, 600, 100_000]),
      residentBytes: random.pick([0, 160, 160]),
      cacheBytes: random.pick([512, 4096, 65_536]),
      checkpointEntries: random.pick([20, 60, 200]),
      openFiles: random.pick([6, 32]),
      scrubBytesPerSecond: random.pick([0, 16_384]),
    },
    host: {
      clockSettleMs: CLOCK_SETTLE_MS,
      maxAppendBytes: random.pick([1, 400, 65_536]),
      windowBytes: random.pick([1, 2048, 1_000_000, 1_000_000]),
      groupBudgetBytes: random.pick([4096, 1_000_000, 1_000_000]),
      chunkBytes: random.pick([300, 4096]),
      groupsPerTurn: random.pick([2, 256]),
      ...random.pick([{}, { maxStartingGroups: 2, startingMs: 50 }]),
      ...random.pick(LINK_LIMITS),
    },
    controller: {
      coordinatorShards: random.pick([1, 1, 2]),
      reconcileSlice: random.pick([2, 200]),
      producerBlockSize: random.pick([1, 100]),
    },
    coordinator: { consumerSessionMs: 1500, consumerHeartbeatMs: 100 },
    partition: {
      maintenanceMs: 1000,
      pageBytes: random.pick([200, 4096, 65_536]),
      pageCacheBytes: random.pick([512, 65_536]),
    },
  };
}

export function makeSetup(random: SeededRandom, long: boolean): Setup {
  const nodeCount = random.pick([1, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 5]);
  const victim = nodeCount >= 3 && random.chance(0.3) ? random.integer(1, nodeCount) : undefined;
  const nodeIds = Array.from({ length: nodeCount }, (_, position) => position + 1);
  const counts = nodeCount === 1 ? [1] : [nodeCount, nodeCount, 3, 3, 3, victim ? 3 : 1];
  const kinds = random.shuffled<TopicSetup['kind']>([
    'plain',
    'trimmed',
    'expiring',
    'compacted',
    'recreated',
  ]);
  const setup: Setup = {
    nodeCount,
    reshapes: random.chance(nodeCount === 1 ? 0.6 : 0.2),
    victim,
    oldNodes: random.chance(0.25) ? random.shuffled(nodeIds).slice(0, random.integer(1, nodeCount)) : [],
    topics: kinds
      .slice(0, random.pick([1, 2, 2, 3]))
      .map((kind) => makeTopic(random, kind, random.pick(counts))),
    tuning: makeTuning(random),
    thoroughDurability: random.chance(0.1),
    network: {
      latencyMs: random.pick<Range>([
        [0.1, 1],
        [0.1, 1],
        [1, 15],
      ]),
      windowBytes: random.pick([256, 262_144, 262_144]),
      splitChance: random.pick([0, 0.05, 0.3]),
    },
    disk: {
      syncLatencyMs: random.pick<Range>([
        [0.5, 3],
        [1, 12],
        [2, 40],
      ]),
      shortWriteChance: random.pick([0, 0, 0.1]),
      directWrites: random.pick([false, true]),
    },
    secured: random.chance(0.2),
    long,
    changesSettings: random.chance(0.2),
    maxProducers: random.chance(0.25) ? random.pick([1, 2, 5]) : undefined,
  };
  const { tuning, maxProducers: maxGuardedProducers } = setup;
  if (maxGuardedProducers === undefined) return setup;
  return { ...setup, tuning: { ...tuning, partition: { ...tuning.partition, maxGuardedProducers } } };
}
