import type { HostTuning } from '../../src/replication/tuning.ts';

/** Real timings with sizes so small that every limit is met within a few entries. */
export const TINY_HOST_TUNING: Partial<HostTuning> = {
  frameBytes: 512,
  groupsPerTurn: 4,
  maxAppendBytes: 256,
  windowBytes: 1024,
  writeBudgetBytes: 16 * 1024,
  followerBudgetBytes: 8 * 1024,
  groupBudgetBytes: 4 * 1024,
  catchUpBufferBytes: 2048,
  maxColdReads: 2,
  maxTransfers: 1,
  chunkBytes: 512,
  auditMs: 20_000,
};
