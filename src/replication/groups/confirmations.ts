import type { Timer } from '../../platform/clock.ts';
import { type Deferred, deferred } from '../../platform/deferred.ts';
import type { ReadId } from '../../raft/environment.ts';
import type { Raft } from '../../raft/raft.ts';
import type { LogIndex } from '../types.ts';
import type { Node } from './node.ts';

interface Round {
  readonly outcome: Deferred<boolean>;
  /** The leader's answer, once there is one. */
  index?: LogIndex;
  deadline?: Timer;
}

/** One group's calls of `confirm`. All calls of a turn share one ReadIndex, begun after the last. */
export class Confirmations {
  private readonly node: Node;
  private gathering: Deferred<boolean> | undefined;
  private readonly rounds = new Map<ReadId, Round>();

  constructor(node: Node) {
    this.node = node;
  }

  get idle(): boolean {
    return !this.gathering && this.rounds.size === 0;
  }

  join(): Promise<boolean> {
    this.gathering ??= deferred();
    return this.gathering.promise;
  }

  ask(raft: Raft): void {
    if (!this.gathering) return;
    const id = ++this.node.lastReadId;
    this.rounds.set(id, { outcome: this.gathering });
    this.gathering = undefined;
    raft.read(id);
  }

  answered(id: ReadId, index: LogIndex | undefined): void {
    const round = this.rounds.get(id);
    if (round && index !== undefined) round.index = index;
    else this.end(id, false);
  }

  applied(appliedIndex: LogIndex): void {
    const { scheduler, tuning } = this.node;
    for (const [id, round] of this.rounds) {
      if (round.index === undefined) continue;
      if (round.index <= appliedIndex) this.end(id, true);
      else round.deadline ??= scheduler.after(tuning.confirmMs, () => this.end(id, false));
    }
  }

  abandon(): void {
    this.gathering?.resolve(false);
    this.gathering = undefined;
    for (const id of this.rounds.keys()) this.end(id, false);
  }

  private end(id: ReadId, confirmed: boolean): void {
    const round = this.rounds.get(id);
    this.rounds.delete(id);
    round?.deadline?.cancel();
    round?.outcome.resolve(confirmed);
  }
}
