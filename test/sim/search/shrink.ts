import type { Plan } from '../run/plan.ts';

/** Deletes steps, in ever smaller runs of them, for as long as the plan still fails in the same way. */
export async function shrink(plan: Plan, stillFails: (candidate: Plan) => Promise<boolean>): Promise<Plan> {
  let smallest = plan;
  for (let length = Math.ceil(plan.steps.length / 2); length >= 1; length = Math.floor(length / 2)) {
    for (let from = 0; from < smallest.steps.length; ) {
      const candidate = { ...smallest, steps: smallest.steps.toSpliced(from, length) };
      if (await stillFails(candidate)) smallest = candidate;
      else from += length;
    }
  }
  return smallest;
}
