import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { freezeProcess } from '../../src/tools/cluster/freeze.ts';
import type { GroupHistory, Tenure } from '../../test/history/history.ts';
import type { SeededRandom } from '../../test/sim/platform/random.ts';
import type { Fleet } from './fleet.ts';
import type { Journal } from './journal.ts';
import type { MemberOrders, MemberReport } from './member.ts';

export const GROUP = 'workers';
const SIZE = 2;
const SESSION_TIMEOUT_MS = 2000;

interface Member {
  readonly name: string;
  readonly child: ChildProcess;
  thaw?: () => void;
}

/** The processes of one consumer group. What they report goes into the history. */
export class Members {
  readonly counts = { assignments: 0, commits: 0, fencedCommits: 0 };
  private readonly running = new Set<Member>();
  private started = 0;

  constructor(
    private readonly fleet: Fleet,
    private readonly topic: string,
    private readonly history: GroupHistory,
    private readonly journal: Journal,
  ) {}

  /** Thaws those that are frozen and replaces those that were killed. */
  restore(): void {
    for (const member of this.running) {
      member.thaw?.();
      member.thaw = undefined;
    }
    while (this.running.size < SIZE) this.start();
  }

  async kill(random: SeededRandom): Promise<string> {
    const member = random.pick([...this.running]);
    await this.end(member);
    return member.name;
  }

  /** For at least its session timeout, so that it wakes up believing in partitions that it has lost. */
  async freeze(random: SeededRandom): Promise<string> {
    const member = random.pick([...this.running]);
    member.thaw ??= freezeProcess(member.child);
    await sleep(SESSION_TIMEOUT_MS * 2);
    return member.name;
  }

  async close(): Promise<void> {
    await Promise.all([...this.running].map((member) => this.end(member)));
  }

  private async end(member: Member): Promise<void> {
    this.running.delete(member);
    member.thaw?.();
    member.child.kill('SIGKILL');
    await once(member.child, 'exit');
  }

  private start(): void {
    const name = `member ${++this.started}`;
    const { servers } = this.fleet.cluster;
    const orders: MemberOrders = {
      servers,
      topic: this.topic,
      group: GROUP,
      sessionTimeoutMs: SESSION_TIMEOUT_MS,
    };
    const child = fork(new URL('./member.ts', import.meta.url), [JSON.stringify(orders)]);
    const member = { name, child };
    this.running.add(member);
    child.on('exit', (code) => {
      if (this.running.delete(member)) this.journal.problem(`${name} ended by itself with status ${code}`);
    });

    const tenures = new Map<string, Tenure>();
    let accepted: (() => void) | undefined;
    child.on('message', (report: MemberReport) => {
      if (report.kind === 'assigned') {
        this.counts.assignments++;
        tenures.set(
          `${report.partition}@${report.epoch}`,
          this.history.assigned({ ...report, member: name }),
        );
      } else if (report.kind === 'handled') {
        const tenure = tenures.get(`${report.partition}@${report.epoch}`);
        if (!tenure)
          this.journal.problem(
            `${name} got records of partition ${report.partition}, which it does not hold`,
          );
        for (const [offset, id] of report.records) tenure?.record(offset, id);
        accepted = tenure?.committing(tenure.position ?? 0);
        // It may have been killed meanwhile, which is no error.
        child.send('noted', () => undefined);
      } else if (report.kind === 'committed') {
        this.counts.commits++;
        accepted?.();
      } else {
        this.counts.fencedCommits++;
      }
    });
  }
}
