import type { Entry } from '../raft/types.ts';
import { entrySizeBytes } from './entry-format.ts';
import type { LogPoint } from './types.ts';

/**
 * A place between two entries of a segment, and what lies before it. Every field only grows along a
 * segment, so one sorted list of marks is an index by Raft index, offset, leader time and timestamp.
 */
export interface Mark extends LogPoint {
  readonly position: number;
  /** The newest record timestamp in the segment so far, or -1. */
  readonly newestTimestampMs: number;
}

export const ORIGIN: Mark = startMark({ index: 0, term: 0, timeMs: 0, nextOffset: 0 });

const MAX_TIMESTAMP_POSITION = 35;

/** The start of a segment that follows `point`. */
export function startMark({ index, term, timeMs, nextOffset }: LogPoint): Mark {
  return { index, term, timeMs, nextOffset, position: 0, newestTimestampMs: -1 };
}

export function markAfter(before: Mark, entry: Entry): Mark {
  return {
    index: entry.index,
    term: entry.term,
    timeMs: entry.timeMs,
    nextOffset: entry.baseOffset + entry.offsetCount,
    position: before.position + entrySizeBytes(entry),
    newestTimestampMs: Math.max(before.newestTimestampMs, newestTimestampOf(entry)),
  };
}

/** A decoded mark as a plain object. */
export function plainMark(stored: Mark | null): Mark {
  const { index, term, timeMs, nextOffset, position, newestTimestampMs } = stored ?? ORIGIN;
  return { index, term, timeMs, nextOffset, position, newestTimestampMs };
}

/** The batch header's `maxTimestamp`, or -1 for an entry without records. */
export function newestTimestampOf({ type, payload }: Entry): number {
  if (type !== 'records' || payload.length < MAX_TIMESTAMP_POSITION + 8) return -1;
  let timestampMs = ((payload[MAX_TIMESTAMP_POSITION] ?? 0) << 24) >> 24;
  for (let byte = 1; byte < 8; byte++) {
    timestampMs = timestampMs * 256 + (payload[MAX_TIMESTAMP_POSITION + byte] ?? 0);
  }
  return timestampMs;
}

/** Bisects: the first position, from `from` on, whose item fails `passed`. Those that pass come first. */
export function firstFailing<Item>(
  items: readonly Item[],
  passed: (item: Item) => boolean,
  from = 0,
): number {
  let low = from;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passed(items[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low;
}
