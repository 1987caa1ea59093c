/** An interrupted run would leave servers and gigabytes behind. Returns how to stop watching. */
export function cleanUpIfInterrupted(cleanUp: () => Promise<unknown>): () => void {
  const abandon = (): void => void cleanUp().finally(() => process.exit(1));
  process.once('SIGINT', abandon).once('SIGTERM', abandon);
  return () => void process.off('SIGINT', abandon).off('SIGTERM', abandon);
}
