// What a topic's settings ask of each record, applied on the leader as it takes the batch.
import type { BrokerPlatform } from '../../platform/platform.ts';
import { withAppendTime } from '../../wire/append-time.ts';
import { type BatchHeader, compressionOf, MIN_TIMESTAMP } from '../../wire/batch.ts';
import { type BatchRules, checkBatch, type Fault } from '../../wire/batch-check.ts';
import type { RecordWalker } from '../../wire/batch-reader.ts';
import { varintBytes, zigzag } from '../../wire/varint.ts';
import type { RecordRules } from '../core/services.ts';
import type { Append } from './context.ts';
import type { ClusterTime } from './time-lags.ts';

/** The other nodes' clocks are known only to within a ping's delay. */
const CLOCK_TOLERANCE_MS = 2_000;

export interface CheckedBatch {
  /** As it is to be stored. */
  readonly batch: Uint8Array;
  /** Of the batch as it was sent, whose checksum is what a retry will have. */
  readonly header: BatchHeader;
}

export function applyRules(
  append: Append,
  checkKey: BatchRules['checkRecord'],
  { clock, bytes }: BrokerPlatform,
  time: ClusterTime,
): CheckedBatch {
  const { batch, recordRules: rules, requireKeys, transactionalId } = append;
  if (!rules)
    return {
      batch,
      header: checkBatch(batch, { requireKeys, transactionalId, checkRecord: checkKey }, bytes),
    };
  const nowMs = corrected(clock.wallMs(), time);
  const compressed = compressionOf(batch) !== 'none';
  const checkRecord = (record: RecordWalker): Fault | undefined =>
    (compressed ? sizeFault(record, rules) : undefined) ??
    checkKey?.(record) ??
    timestampFault(record, rules, nowMs);
  const header = checkBatch(batch, { requireKeys, transactionalId, checkRecord }, bytes);
  return { batch: rules.appendTime ? withAppendTime(batch, nowMs, bytes) : batch, header };
}

/** This node's clock, unless a majority of the clocks says that it is wrong. */
function corrected(wallMs: number, time: ClusterTime): number {
  const agreedMs = Math.min(Math.max(wallMs, time.timeMs()), time.latestTimeMs());
  return Math.floor(Math.abs(wallMs - agreedMs) > CLOCK_TOLERANCE_MS ? agreedMs : wallMs);
}

function timestampFault(
  { timestamp, offsetDelta }: RecordWalker,
  { appendTime, maxBeforeMs, maxAfterMs }: RecordRules,
  nowMs: number,
): Fault | undefined {
  if (appendTime || timestamp === MIN_TIMESTAMP) return undefined;
  const [side, limitMs] = timestamp < nowMs ? ['before', maxBeforeMs] : ['after', maxAfterMs];
  const distanceMs = Math.abs(timestamp - nowMs);
  if (limitMs === null || distanceMs <= limitMs) return undefined;
  const message = `the timestamp of record ${offsetDelta} is ${distanceMs} ms ${side} the broker's time; message.timestamp.${side}.max.ms is ${limitMs}`;
  return { in: 'timestamp', message };
}

function sizeFault(
  { start, end, offsetDelta }: RecordWalker,
  { maxExpandedBytes: limit }: RecordRules,
): Fault | undefined {
  // Kafka leaves the record's own length out.
  if (limit === null || end - start <= limit + varintBytes(zigzag(limit))) return undefined;
  const message = `record ${offsetDelta} expands to ${end - start} bytes; max.decompressed.message.bytes is ${limit}`;
  return { in: 'size', message };
}
