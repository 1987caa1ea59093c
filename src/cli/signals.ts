/** Fires at the first SIGINT or SIGTERM, which then no longer ends the process. `again` hears later ones. */
export function interruption(again: () => void = () => process.exit(130)): AbortSignal {
  const controller = new AbortController();
  const interrupt = (): void => (controller.signal.aborted ? again() : controller.abort());
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}
