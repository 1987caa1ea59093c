import type { Findings } from './anomalies.ts';
import type { Moment, Now, PartitionObservations } from './observations.ts';
import { Reader } from './reader.ts';

interface Commit {
  readonly next: number;
  readonly sentAt: Moment;
  accepted: boolean;
}

export interface Assignment {
  readonly member: string;
  readonly partition: number;
  /** Higher for each later owner of the partition. */
  readonly epoch: number;
  readonly offset: number;
}

/** One member's hold on one partition. */
export class Tenure extends Reader {
  readonly assignedAt: Moment;
  readonly commits: Commit[] = [];

  constructor(
    readonly assignment: Assignment,
    seen: PartitionObservations,
    now: Now,
  ) {
    super(`${assignment.member} in epoch ${assignment.epoch}`, seen, now, { from: assignment.offset });
    this.assignedAt = now();
  }

  /** Call before sending a commit, and call the result if it is accepted. */
  committing(next: number): () => void {
    const commit = { next, sentAt: this.now(), accepted: false };
    this.commits.push(commit);
    return () => {
      commit.accepted = true;
    };
  }
}

/** A consumer group on one topic, reading from the start. Members may leave commits to the library. */
export class GroupHistory {
  private readonly tenures: Tenure[] = [];
  private readonly seeks: { readonly partition: number; readonly offset: number }[] = [];

  constructor(
    private readonly name: string,
    private readonly observationsOf: (partition: number) => PartitionObservations,
    private readonly now: Now,
  ) {}

  assigned(assignment: Assignment): Tenure {
    const { partition, offset } = assignment;
    const seen = this.observationsOf(partition);
    const earlier = this.tenures.filter((tenure) => tenure.assignment.partition === partition);
    const reached = earlier.reduce((highest, tenure) => Math.max(highest, tenure.position ?? 0), 0);
    if (offset > reached && !this.sought(assignment)) {
      const reader = `consumer group ${this.name}`;
      seen.spans.push({ reader, from: reached, to: offset, announced: true, final: false, at: this.now() });
    }
    const tenure = new Tenure(assignment, seen, this.now);
    this.tenures.push(tenure);
    return tenure;
  }

  /** Call before asking to move the group. */
  seeking(partition: number, offset: number): void {
    this.seeks.push({ partition, offset });
  }

  check(topic: string, findings: Findings): void {
    const ordered = this.tenures.toSorted((left, right) => left.assignment.epoch - right.assignment.epoch);
    for (const [position, tenure] of ordered.entries()) {
      const { partition } = tenure.assignment;
      const later = ordered.slice(position + 1).filter((other) => other.assignment.partition === partition);
      const where = `${topic}/${partition}, consumer group ${this.name}`;
      for (const other of later) this.checkFencing(tenure, other, where, findings);
      const successor = later.find((other) => other.assignment.epoch > tenure.assignment.epoch);
      if (successor) this.checkHandover(tenure, successor, where, findings);
    }
  }

  private checkFencing(tenure: Tenure, later: Tenure, where: string, findings: Findings): void {
    if (later.assignment.epoch === tenure.assignment.epoch) {
      if (later.assignment.member === tenure.assignment.member) return;
      findings.add('stale-commit', `${where}: held by both ${tenure.name} and ${later.name}`);
    } else if (tenure.commits.some(({ accepted, sentAt }) => accepted && sentAt > later.assignedAt)) {
      findings.add('stale-commit', `${where}: ${tenure.name} committed after ${later.name} took over`);
    }
  }

  private checkHandover(tenure: Tenure, successor: Tenure, where: string, findings: Findings): void {
    const { offset, partition } = successor.assignment;
    const committed = tenure.commits.findLast(({ accepted }) => accepted)?.next ?? 0;
    // A seek may have moved the group between two owners that we heard of, and a commit whose answer
    // never came may have arrived after a later one.
    const moved = this.seeks.some((seek) => seek.partition === partition && seek.offset <= offset);
    const overtaken = this.tenures
      .filter(
        ({ assignment }) =>
          assignment.partition === partition && assignment.epoch === tenure.assignment.epoch,
      )
      .some(({ commits }) => commits.some(({ accepted, next }) => !accepted && next === offset));
    if (offset >= committed || moved || overtaken) return;
    findings.add(
      'commit-lost',
      `${where}: ${tenure.name} committed ${committed}, ${successor.name} got ${offset}`,
    );
  }

  private sought({ partition, offset }: Assignment): boolean {
    return this.seeks.some((seek) => seek.partition === partition && seek.offset === offset);
  }
}
