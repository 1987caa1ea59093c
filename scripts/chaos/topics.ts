import type { TopicOptions } from '../../test/history/topic.ts';

export interface TopicPlan extends TopicOptions {
  readonly name: string;
  readonly partitions: number;
  readonly config: Readonly<Record<string, string | number>>;
  readonly keys: number;
  /** Of most values. A few are large enough to take the path for bulk writes. */
  readonly valueBytes: number;
}

/** The one that the consumer group reads. */
export const KEPT: TopicPlan = {
  name: 'kept',
  partitions: 6,
  config: { 'segment.bytes': 1024 * 1024 },
  keys: 1000,
  valueBytes: 100,
};

/** Segments are tiny, so that a node which is away for seconds needs a snapshot. */
export const TOPICS: readonly TopicPlan[] = [
  KEPT,
  {
    name: 'expiring',
    expires: true,
    partitions: 2,
    config: { 'segment.bytes': 32 * 1024, 'retention.bytes': 128 * 1024 },
    keys: 1000,
    valueBytes: 2000,
  },
  {
    name: 'compacted',
    compacted: true,
    partitions: 2,
    config: { 'cleanup.policy': 'compact', 'segment.bytes': 32 * 1024, 'delete.retention.ms': 3000 },
    keys: 200,
    valueBytes: 500,
  },
];
