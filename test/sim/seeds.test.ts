import test from 'ava';
import { makePlan, type Plan } from './run/plan.ts';
import { Simulation } from './run/simulation.ts';
import { shrink } from './search/shrink.ts';

const SEED_COUNT = 16;

for (let seed = 1; seed <= SEED_COUNT; seed++) {
  test.serial(`every promise holds through the faults of seed ${seed}`, async (t) => {
    t.is((await new Simulation(makePlan(seed)).run()).failure, undefined);
  });
}

test('a seed decides its run, even with another one going on beside it', async (t) => {
  const [first, again] = await Promise.all([2, 2].map((seed) => new Simulation(makePlan(seed)).run()));
  t.deepEqual(first, again);
});

test('shrinking keeps only the steps that a failure needs', async (t) => {
  const plan = makePlan(1);
  const needed = plan.steps.filter((_, position) => position === 2 || position === 7);
  const fails = async ({ steps }: Plan): Promise<boolean> => needed.every((step) => steps.includes(step));
  t.deepEqual((await shrink(plan, fails)).steps, needed);
});
