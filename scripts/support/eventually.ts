import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 20;

/** Asks real processes again and again until the answer is truthy. A question that throws counts as a no. */
export async function eventually<Answer>(
  awaited: string,
  ask: () => Answer | Promise<Answer>,
  withinMs = 60_000,
): Promise<Exclude<NonNullable<Answer>, false>> {
  const deadlineMs = performance.now() + withinMs;
  for (let cause: unknown; ; await sleep(POLL_MS)) {
    try {
      const answer = await ask();
      if (answer) return answer as Exclude<NonNullable<Answer>, false>;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadlineMs)
      throw new Error(`Waited ${withinMs} ms in vain for ${awaited}.`, { cause });
  }
}
