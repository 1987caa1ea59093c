import type { ReplicaLog } from '../../../src/log/types.ts';
import type { Entry, GroupId, LogIndex, Membership, ReplicaId, Term } from '../../../src/raft/types.ts';
import { Violation } from './violation.ts';

interface Commit {
  readonly entry: Entry;
  /** The term of the replica that applied it first. It committed in that term or an earlier one. */
  readonly seenInTerm: Term;
}

/** All that any replica of one Raft group has ever done, which no replica may contradict. */
export class Ledger {
  /** Entry `index` is at `index - 1`. */
  readonly commits: Commit[] = [];
  /** As of the last commit. */
  membership: Membership | undefined;
  private readonly written = new Map<
    string,
    { readonly entry: Entry; readonly previousTerm: Term | undefined }
  >();
  private readonly membershipEntries: Entry[] = [];
  private readonly leaders = new Map<Term, ReplicaId>();
  private readonly votes = new Map<string, ReplicaId>();
  private readonly stateHashes = new Map<LogIndex, number>();

  constructor(readonly groupId: GroupId) {}

  get committedEnd(): number {
    const last = this.commits.at(-1)?.entry;
    return last ? last.baseOffset + last.offsetCount : 0;
  }

  entryAt(index: LogIndex, term: Term): Entry | undefined {
    return this.written.get(`${index} ${term}`)?.entry;
  }

  /** Those that the leader of `term` has appended. */
  membershipEntriesOf(term: Term): Entry[] {
    return this.membershipEntries.filter((entry) => entry.term === term);
  }

  voted(voter: ReplicaId, term: Term, candidate: ReplicaId): void {
    const earlier = this.votes.get(`${voter} ${term}`) ?? candidate;
    this.require(earlier === candidate, 'a replica votes once in a term', {
      voter,
      term,
      earlier,
      candidate,
    });
    this.votes.set(`${voter} ${term}`, candidate);
  }

  elected(log: ReplicaLog, term: Term): void {
    const leader = log.descriptor.replicaId;
    const other = this.leaders.get(term);
    this.require(other === undefined, 'a term has one leader', { term, leader, other });
    this.leaders.set(term, leader);
    const owed = this.commits.findLast(({ seenInTerm }) => seenInTerm < term)?.entry;
    const holds = !owed || owed.index < log.base.index || log.termAt(owed.index) === owed.term;
    this.require(holds, 'a new leader holds every committed entry', { term, leader, index: owed?.index });
  }

  /** Equal entries with equal predecessors make equal prefixes, by induction. */
  wrote(entry: Entry, previousTerm: Term | undefined): void {
    const { index, term } = entry;
    const first = this.written.get(`${index} ${term}`);
    if (first === undefined) this.written.set(`${index} ${term}`, { entry, previousTerm });
    if (first === undefined && entry.type === 'membership') this.membershipEntries.push(entry);
    const same = !first || (first.entry.checksum === entry.checksum && first.previousTerm === previousTerm);
    this.require(same, 'an index and a term name one prefix', { index, term });
  }

  truncating(log: ReplicaLog, index: LogIndex): void {
    const committed = this.commits[index - 1]?.entry;
    const loses = committed !== undefined && log.termAt(index) === committed.term;
    // A leader that has been deposed may still overwrite a copy that its successor never counted.
    const stale = log.ballot.term < (this.commits[index - 1]?.seenInTerm ?? 0);
    this.require(!loses || stale, 'no replica discards a committed entry', { index, ...log.descriptor });
  }

  /** True if no replica had applied the entry before. */
  applied(entry: Entry, seenInTerm: Term): boolean {
    const { index, term, checksum } = entry;
    const known = this.commits[index - 1]?.entry;
    if (known) {
      this.require(known.checksum === checksum, 'committed entries never change', {
        index,
        term,
        was: known.term,
      });
      return false;
    }
    const before = this.commits.at(-1)?.entry;
    const follows = index === this.commits.length + 1 && entry.baseOffset === this.committedEnd;
    this.require(follows, 'entries commit in order, with no hole in their offsets', { index, term });
    this.require(entry.timeMs >= (before?.timeMs ?? 0), 'leader time never goes back', { index, term });
    this.commits.push({ entry, seenInTerm });
    return true;
  }

  reachedState(index: LogIndex, hash: number): void {
    const same = (this.stateHashes.get(index) ?? hash) === hash;
    this.require(same, 'replicas have equal state at an equal index', { index });
    this.stateHashes.set(index, hash);
  }

  private require(holds: boolean, rule: string, details: object): void {
    if (!holds) throw new Violation(rule, { group: this.groupId, ...details });
  }
}
