import type { LogView } from './environment.ts';
import type { LogIndex, Term } from './types.ts';

/** Positive if a log that ends with that entry is more up to date than ours, negative if less. */
export function compareToLog(log: LogView, lastIndex: LogIndex, lastTerm: Term): number {
  return lastTerm - log.last.term || lastIndex - log.last.index;
}

/**
 * The last entry up to `index` whose term is at most `term`: two logs can agree no further than that.
 * The answer lies below the log's base if no entry that is still known qualifies.
 */
export function lastPossibleMatch(log: LogView, index: LogIndex, term: Term): LogIndex {
  let high = Math.min(index, log.last.index);
  let low = Math.min(high, log.base.index - 1);
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if ((log.termAt(middle) ?? 0) <= term) low = middle;
    else high = middle - 1;
  }
  return low;
}
