import { type ChildProcess, fork } from 'node:child_process';
import type { Plan } from '../run/plan.ts';
import type { Report } from '../run/simulation.ts';

/** Far above any honest run, even on a loaded machine. Only a parent can notice a microtask loop. */
const WATCHDOG_MS = 60_000;

export interface Job {
  readonly plan: Plan;
  readonly verbose: boolean;
}

/** One worker process, which is replaced if it hangs or dies. */
export class Runner {
  private child: ChildProcess | undefined;

  constructor(
    private readonly workerPath: string,
    private readonly nodeOptions: readonly string[] = [],
  ) {}

  run(plan: Plan, verbose = false): Promise<Report> {
    // A run's garbage is short-lived, and helper threads would only compete with the other workers.
    const execArgv = ['--min-semi-space-size=16', '--single-threaded-gc', ...this.nodeOptions];
    const child = this.child ?? fork(this.workerPath, { execArgv, serialization: 'advanced' });
    this.child = child;
    return new Promise((resolve) => {
      const finish = (report: Report): void => {
        clearTimeout(watchdog);
        child.off('message', finish).off('exit', exited);
        resolve(report);
      };
      const abandon = (rule: string, message: string): void => {
        child.kill('SIGKILL');
        this.child = undefined;
        finish({ failure: { rule, message }, traceHash: 0, counts: {} });
      };
      const exited = (code: number | null): void => abandon('the worker lives', `it exited with ${code}`);
      const watchdog = setTimeout(() => abandon('a run ends', `no report in ${WATCHDOG_MS} ms`), WATCHDOG_MS);
      child.on('message', finish).on('exit', exited);
      child.send({ plan, verbose } satisfies Job);
    });
  }

  close(): void {
    this.child?.disconnect();
    this.child = undefined;
  }
}
