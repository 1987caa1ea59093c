import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8';
import { every, type Timer } from '../clock.ts';
import { nodeClock } from './clock.ts';

const HEADROOM_BYTES = 128 * 1024 * 1024;
const MAX_GROWTH_FACTOR = 10;
const ADJUST_MS = 1_000;

export function heapLimitBytes(): number {
  return getHeapStatistics().heap_size_limit;
}

/**
 * Once objects from some line have lived long, as entries do while they are written, V8 makes that line's later ones
 * in the old generation. A replay's entries would then hold their buffers until a full collection, which costs two
 * fifths of a broker's time. This turns that off for the whole process.
 */
export function allocateYoung(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}

/**
 * V8 counts buffers against a limit that it sizes by the heap alone, so a broker, with its small heap
 * and its stream of batches, would run a full collection every few dozen megabytes. This keeps the
 * limit well above the heap, whatever its size. It affects the whole process.
 */
export function keepHeapHeadroom(): Timer {
  let percent = 0;
  const adjust = (): void => {
    const old = getHeapSpaceStatistics().find((space) => space.space_name === 'old_space');
    const wanted =
      100 * Math.min(MAX_GROWTH_FACTOR, Math.ceil(HEADROOM_BYTES / (old?.space_used_size ?? HEADROOM_BYTES)));
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    percent = wanted;
  };
  adjust();
  return every(nodeClock, ADJUST_MS, adjust);
}
