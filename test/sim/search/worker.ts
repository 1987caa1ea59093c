/** Runs each plan that its parent sends, one at a time, and answers with a report. */
import { Simulation } from '../run/simulation.ts';
import type { Job } from './runner.ts';

let current: Simulation | undefined;

process.on('unhandledRejection', (error) => {
  if (current === undefined) throw error;
  current.world.scheduler.fail(error);
});

process.on('message', async ({ plan, verbose }: Job) => {
  // Refusals are errors too, and their stacks would cost a search more than they tell.
  Error.stackTraceLimit = process.sourceMapsEnabled ? 20 : 0;
  const before = process.cpuUsage();
  current = new Simulation(plan);
  current.world.verbose = verbose;
  const report = await current.run();
  const { user, system } = process.cpuUsage(before);
  process.send?.({ ...report, counts: { ...report.counts, 'runs: CPU seconds': (user + system) / 1e6 } });
});
