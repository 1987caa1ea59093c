import { InvariantError } from '../raft/invariant.ts';
import type { Ballot, Entry, LogIndex, Term, TermStart } from '../raft/types.ts';
import type { Block } from './blocks.ts';
import { decodeEntries, detached, packEntries } from './entry-format.ts';
import type { StoredCleaning, StoredLog, StoredLogInput } from './generated/storage.js';
import { firstFailing, type Mark, markAfter, ORIGIN, plainMark, startMark } from './mark.ts';
import { Segment, type Shelf } from './segment.ts';
import { ballotFrom, snapshotFrom, storedBallot, storedSnapshot } from './stored.ts';
import type { LogPoint, ReplicaDescriptor, Snapshot } from './types.ts';

/** Another replica's log up to its snapshot, in segments of our own. */
export interface Received {
  readonly snapshot: Snapshot;
  readonly base: LogPoint;
  readonly terms: readonly TermStart[];
  readonly segments: readonly Segment[];
}

/** How many terms from before the base are remembered, to show a returning replica whose log this is. */
const MAX_EARLIER_TERMS = 64;

/** A new object each time, by which a compaction under way can tell that an install has overtaken it. */
const neverCleaned = (): StoredCleaning => ({ cleanOffset: 0, horizons: [] });

/**
 * What one replica's log holds, and the steps that change it. It does no I/O. A running node and a
 * replay of its journal take the same steps, which is what makes them end in the same state.
 */
export class LogState {
  readonly id: number;
  readonly descriptor: ReplicaDescriptor;
  ballot: Ballot = ballotFrom(null);
  base: Mark = ORIGIN;
  last: Mark = ORIGIN;
  snapshot: Snapshot | undefined;
  membershipEntries: readonly Entry[] = [];
  segments: Segment[] = [];
  sizeBytes = 0;
  /** How far compaction has come. */
  cleaning = neverCleaned();
  /** Counts the changes that take entries away, so that a slow read can tell that it was overtaken. */
  generation = 0;
  /** Its block in the last checkpoint, until it changes. */
  encoded: Block | undefined;
  /** Where each term begins: all after `base`, and the last few before it. */
  terms: TermStart[] = [];
  keptIndex: LogIndex = 0;
  /** A mark for the snapshot's entry and every later one: a truncation cannot wait for the disk. */
  private tail: Mark[] = [ORIGIN];
  private readonly shelf: Shelf;

  constructor(shelf: Shelf, id: number, descriptor: ReplicaDescriptor) {
    this.shelf = shelf;
    this.id = shelf.claim(id);
    this.descriptor = descriptor;
  }

  static restore(shelf: Shelf, stored: StoredLog, descriptor: ReplicaDescriptor): LogState {
    const log = new LogState(shelf, stored.id, descriptor);
    log.ballot = ballotFrom(stored.ballot);
    log.base = plainMark(stored.base);
    log.snapshot = stored.snapshot ? snapshotFrom(stored.snapshot) : undefined;
    log.membershipEntries = decodeEntries(shelf.platform.bytes, new Uint8Array(stored.membershipEntries));
    log.segments = stored.segments.map((segment) => Segment.restore(shelf, descriptor.groupId, segment));
    log.cleaning = stored.cleaning ?? neverCleaned();
    log.terms = stored.terms;
    log.keptIndex = stored.keptIndex;
    log.tail = stored.tail.map(plainMark);
    log.reshaped();
    return log;
  }

  describe(): StoredLogInput {
    const { id, descriptor, base, terms, tail, cleaning, keptIndex } = this;
    return {
      id,
      descriptor,
      base,
      terms,
      tail,
      cleaning,
      keptIndex,
      ballot: storedBallot(this.ballot),
      snapshot: this.snapshot && storedSnapshot(this.snapshot),
      segments: this.segments.map((segment) => segment.describe()),
      membershipEntries: packEntries(this.membershipEntries),
    };
  }

  get snapshotIndex(): LogIndex {
    return this.snapshot?.index ?? 0;
  }

  termAt(index: LogIndex): Term | undefined {
    if (index < this.base.index || index > this.last.index) return undefined;
    if (index === this.last.index) return this.last.term;
    if (index === this.base.index) return this.base.term;
    return this.terms[firstFailing(this.terms, (start) => start.index <= index) - 1]?.term;
  }

  offsetAfter(index: LogIndex): number | undefined {
    return this.tail[index - this.snapshotIndex]?.nextOffset;
  }

  /** False if that is nothing new. */
  keepThrough(index: LogIndex): boolean {
    if (index <= this.keptIndex) return false;
    this.keptIndex = Math.min(index, this.last.index);
    this.encoded = undefined;
    return true;
  }

  /** The last segment if it has that id, or else a new one after it. */
  segmentToAppend(id: number): Segment {
    const newest = this.segments.at(-1);
    if (newest?.id === id) return newest;
    newest?.close();
    const segment = new Segment(this.shelf, this.descriptor.groupId, id, startMark(this.last));
    this.segments.push(segment);
    return segment;
  }

  /** Returns the entry as it is kept. */
  appendEntry(segment: Segment, given: Entry): Entry {
    const { last } = this;
    const small = given.payload.length < this.shelf.tuning.residentBytes;
    const entry = given.type === 'membership' || (small && segment.resident) ? detached(given) : given;
    if (entry.index !== last.index + 1 || entry.term < last.term || entry.baseOffset !== last.nextOffset) {
      const { index, term, baseOffset } = entry;
      throw this.broken('an entry follows the last one', { index, term, baseOffset });
    }
    if (entry.type === 'membership') this.membershipEntries = [...this.membershipEntries, entry];
    this.append(segment, markAfter(segment.end, entry), entry, entry.type === 'noop' ? entry.checksum : 0);
    return entry;
  }

  /** `checksum` becomes the fingerprint of the entry's term, if the entry begins one. */
  append(segment: Segment, end: Mark, entry: Entry | undefined, checksum: number): void {
    if (end.term !== this.terms.at(-1)?.term) {
      const fingerprint = end.term === this.last.term ? 0 : checksum;
      this.terms.push({ index: end.index, term: end.term, fingerprint });
    }
    this.sizeBytes += end.position - segment.end.position;
    segment.append(end, entry);
    this.tail.push(end);
    this.last = end;
    this.encoded = undefined;
  }

  setBallot(ballot: Ballot): void {
    this.ballot = ballot;
    this.encoded = undefined;
  }

  setCleaning(cleaning: StoredCleaning): void {
    this.cleaning = cleaning;
    this.encoded = undefined;
  }

  truncateFrom(index: LogIndex): void {
    const end = this.markAt(index - 1, 'a truncation spares what the snapshot covers');
    this.tail.length = index - this.snapshotIndex;
    this.terms = this.terms.filter((start) => start.index < index);
    this.membershipEntries = this.membershipEntries.filter((entry) => entry.index < index);
    const kept = firstFailing(this.segments, (segment) => segment.start.index < end.index);
    this.splice(kept, this.segments.length, []);
    const newest = this.segments.at(-1);
    if (newest && newest.end.index > end.index) newest.cutAfter(end);
    this.reshaped();
  }

  setSnapshot(snapshot: Snapshot): void {
    const mark = this.markAt(snapshot.index, 'a snapshot lies between the one before and the last entry');
    if (mark.term !== snapshot.term) throw this.broken('a snapshot has the term of its entry', { mark });
    this.tail = this.tail.slice(snapshot.index - this.snapshotIndex);
    this.membershipEntries = this.membershipEntries.filter((entry) => entry.index > snapshot.index);
    this.snapshot = snapshot;
    this.encoded = undefined;
  }

  /** Puts `segments` in the place of those with ids `firstId` to `lastId`, which the snapshot covers. */
  replace(firstId: number, lastId: number, segments: readonly Segment[]): void {
    const first = this.segments.findIndex((segment) => segment.id === firstId);
    const last = this.segments.findIndex((segment) => segment.id === lastId);
    const end = this.segments[last]?.end;
    if (first < 0 || !end || end.index > this.snapshotIndex) {
      throw this.broken('only segments that the snapshot covers are replaced', { firstId, lastId });
    }
    this.splice(first, last + 1, segments);
    if (end.index > this.base.index) this.base = end;
    this.terms = this.terms.slice(
      Math.max(0, firstFailing(this.terms, (start) => start.index <= end.index) - MAX_EARLIER_TERMS),
    );
    this.reshaped();
  }

  releaseThrough(segmentId: number): void {
    this.replace(this.segments[0]?.id ?? 0, segmentId, []);
  }

  install({ snapshot, base, terms, segments }: Received, keepTail: boolean): void {
    if (keepTail) {
      this.setSnapshot(snapshot);
      const later = this.terms.filter((start) => start.term > snapshot.term);
      const straddles = terms.at(-1)?.term !== snapshot.term;
      const current = straddles ? [{ index: snapshot.index, term: snapshot.term, fingerprint: 0 }] : [];
      this.terms = [...terms, ...current, ...later];
      const covered = firstFailing(this.segments, (segment) => segment.end.index <= snapshot.index);
      const straddling = this.segments[covered];
      if (straddling && straddling.start.index < snapshot.index) straddling.cutBefore(this.tail[0] ?? ORIGIN);
      this.splice(0, covered, segments);
    } else {
      this.snapshot = snapshot;
      this.tail = [startMark(snapshot)];
      this.terms = [...terms];
      this.membershipEntries = [];
      this.splice(0, this.segments.length, segments);
    }
    this.base = startMark(base);
    this.cleaning = neverCleaned();
    this.reshaped();
  }

  destroy(): void {
    this.splice(0, this.segments.length, []);
    this.reshaped();
  }

  broken(rule: string, details: object = {}): InvariantError {
    const { base, last, snapshotIndex } = this;
    return new InvariantError(rule, {
      group: this.descriptor.groupId,
      base,
      snapshotIndex,
      last,
      ...details,
    });
  }

  private markAt(index: LogIndex, rule: string): Mark {
    const mark = this.tail[index - this.snapshotIndex];
    if (!mark) throw this.broken(rule, { index });
    return mark;
  }

  private splice(from: number, to: number, replacements: readonly Segment[]): void {
    for (const segment of this.segments.slice(from, to)) segment.drop();
    this.segments = [...this.segments.slice(0, from), ...replacements, ...this.segments.slice(to)];
  }

  private reshaped(): void {
    this.last = this.tail.at(-1) ?? ORIGIN;
    this.keptIndex = Math.min(this.keptIndex, this.last.index);
    this.sizeBytes = this.segments.reduce((sum, segment) => sum + segment.sizeBytes, 0);
    this.generation++;
    this.encoded = undefined;
  }
}
