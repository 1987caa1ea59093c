import type { Clock } from './clock.ts';

// A longer delay overflows, and the timer fires at once.
const MAX_DELAY_MS = 2 ** 31 - 1;

/** The real clock. Node and browsers differ only in how a turn ends. */
export function systemClock(defer: Clock['defer']): Clock {
  return {
    monotonicMs: () => performance.now(),
    wallMs: () => Date.now(),
    after(delayMs, callback) {
      const arm = (leftMs: number): ReturnType<typeof setTimeout> =>
        leftMs <= MAX_DELAY_MS
          ? setTimeout(callback, Math.ceil(leftMs))
          : setTimeout(() => {
              handle = arm(leftMs - MAX_DELAY_MS);
            }, MAX_DELAY_MS);
      let handle = arm(Math.max(0, delayMs));
      return { cancel: () => clearTimeout(handle) };
    },
    defer,
  };
}
