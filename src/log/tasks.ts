/** Runs tasks one at a time, in the order given. One that fails does not hold up the rest. */
export class Serial {
  private last: Promise<unknown> | undefined;

  run<Result>(task: () => Promise<Result>): Promise<Result> {
    const result = this.last ? this.last.then(task) : task();
    const done = (): void => {
      if (this.last === settled) this.last = undefined;
    };
    const settled = result.then(done, done);
    this.last = settled;
    return result;
  }

  /** Resolves when the tasks given so far have ended. */
  async idle(): Promise<void> {
    await this.last;
  }
}

/** Few enough that the journal's sync always finds a free thread. */
const BACKGROUND_LANES = 3;

/** Works through `items` a few at a time. After a failure it starts no more, and rejects once all have ended. */
export async function inLanes<Item>(
  items: readonly Item[],
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    while (next < items.length && failures.length === 0) {
      await work(items[next++] as Item).catch((error) => failures.push(error));
    }
  };
  await Promise.all(Array.from({ length: BACKGROUND_LANES }, lane));
  if (failures.length > 0) throw failures[0];
}
