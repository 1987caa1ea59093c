export interface Timer {
  cancel(): void;
}

export interface Clock {
  /** Never steps. Every timeout and deadline is measured on it. */
  monotonicMs(): number;
  /** Whole milliseconds since 1970. May jump either way. */
  wallMs(): number;
  after(delayMs: number, callback: () => void): Timer;
  /** Runs `callback` once the input that is ready now has been read: the moment to send a batch. */
  defer(callback: () => void): void;
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** Lets sockets and timers run between two slices of long work. */
export function nextTurn(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.defer(resolve));
}

/** Calls `callback` until cancelled. A stall delays the next call and never bunches calls up. */
export function every(clock: Clock, intervalMs: number, callback: () => void): Timer {
  const fire = (): void => {
    timer = clock.after(intervalMs, fire);
    callback();
  };
  let timer = clock.after(intervalMs, fire);
  return { cancel: () => timer.cancel() };
}
