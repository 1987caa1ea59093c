import test from 'ava';
import { ModelRun } from './model.ts';

const SEEDS = Number(process.env.LOG_SEEDS ?? 5);

test('whatever system call a node dies at, it comes back with every acknowledged change', async (t) => {
  const reached = { crashes: 0, checkpoints: 0, compactions: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const run = new ModelRun(seed);
    await t.notThrowsAsync(run.run(12), `seed ${seed}`);
    reached.crashes += run.crashes;
    reached.checkpoints += run.node.machine.counts.checkpoints ?? 0;
    reached.compactions += run.node.machine.counts.compactions ?? 0;
  }
  t.log(reached);
  t.true(Object.values(reached).every((count) => count >= SEEDS / 2));
});
