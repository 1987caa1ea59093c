import type { Random } from '../../platform/random.ts';

const FIRST_DELAY_MS = 40;

/**
 * The pause after so many failures in a row. The first retry takes no timer at all, since a hidden
 * browser tab may stretch any timer to a minute. Later ones are spread, so that clients do not herd.
 */
export function backoffMs(failures: number, random: Random, atMostMs = 1000): number {
  if (failures <= 1) return 0;
  const ceilingMs = Math.min(atMostMs, FIRST_DELAY_MS * 2 ** (failures - 2));
  return Math.ceil(ceilingMs * (0.5 + random.fraction() / 2));
}
