import { decodeStored } from './blocks.ts';
import { decodeEntries } from './entry-format.ts';
import { CorruptionError } from './errors.ts';
import type { Frame } from './frame.ts';
import type { Append, Change, StoredSegment } from './generated/storage.js';
import { LogState } from './log-state.ts';
import { plainMark } from './mark.ts';
import { Segment, type Shelf } from './segment.ts';
import { ballotFrom, descriptorFrom, snapshotFrom } from './stored.ts';
import type { LostState } from './types.ts';
import { FIRST_FOLDER_VERSION, fromNewerRelease } from './versions.ts';

/** All that a checkpoint holds and the journal changes. */
export class Contents {
  readonly logs = new Map<number, LogState>();
  values = new Map<string, Uint8Array>();
  lostState: LostState | undefined;
  /** The folder's version in the next checkpoint, and in the last one that is durable. */
  version = FIRST_FOLDER_VERSION;
  savedVersion = FIRST_FOLDER_VERSION;
  /** Of the idle file that the last durable checkpoint names, or 0. */
  idleNumber = 0;
  /** The last durable round that changed anything. */
  changedRound = 0;
  /** What this start has had to go through. */
  readonly replayed = { journalBytes: 0, changes: 0 };
  readonly shelf: Shelf;

  constructor(shelf: Shelf) {
    this.shelf = shelf;
  }

  /** Takes a frame's steps again. Bulk appends whose bytes are in `fetched` are held like inline ones. */
  replay(frame: Frame, round: number, fetched?: ReadonlyMap<Append, Uint8Array>): void {
    let inline = frame.inline;
    this.replayed.journalBytes += frame.bytes.length;
    this.replayed.changes += frame.body.changes.length;
    for (const change of frame.body.changes) {
      if (change.kind === 'append') {
        const { append } = change;
        this.replayAppend(
          this.log(change.log),
          append,
          fetched?.get(append) ?? inline.subarray(0, append.inlineBytes),
        );
        inline = inline.subarray(append.inlineBytes);
      } else {
        this.replayChange(change);
      }
      this.changedRound = round;
    }
    for (const { log, index } of frame.body.kept) this.logs.get(log)?.keepThrough(index);
    for (const { name, value } of frame.body.notes) this.values.set(name, new Uint8Array(value));
    for (const segment of this.shelf.dropped.splice(0)) segment.discard();
  }

  private replayAppend(log: LogState, append: Append, bytes: Uint8Array): void {
    const segment = log.segmentToAppend(append.segment);
    if (segment.end.position !== append.position) {
      throw new CorruptionError(`the journal does not fit the end of ${segment.path}`);
    }
    if (bytes.length === 0) {
      for (const { end, checksum } of append.references)
        log.append(segment, plainMark(end), undefined, checksum);
      return;
    }

    const entries = decodeStored('a journal frame', () => decodeEntries(this.shelf.platform.bytes, bytes));
    for (const entry of entries) log.appendEntry(segment, entry);
  }

  private replayChange(change: Change): void {
    if (change.kind === 'create') {
      this.logs.set(change.log, new LogState(this.shelf, change.log, descriptorFrom(change.create)));
    } else if (change.kind === 'value') {
      this.values.set(change.value.name, new Uint8Array(change.value.value));
    } else if (change.kind === 'forgetLoss') {
      this.lostState = undefined;
    } else if (change.kind === undefined) {
      throw fromNewerRelease('the journal', 'it holds a change of no known kind');
    } else {
      this.replayLogChange(this.log(change.log), change);
    }
  }

  private replayLogChange(log: LogState, change: Change): void {
    const restore = (stored: StoredSegment): Segment =>
      Segment.restore(this.shelf, log.descriptor.groupId, stored);
    switch (change.kind) {
      case 'destroy':
        log.destroy();
        this.logs.delete(log.id);
        break;
      case 'ballot':
        log.setBallot(ballotFrom(change.ballot));
        break;
      case 'truncateFrom':
        log.truncateFrom(change.truncateFrom);
        break;
      case 'snapshot':
        log.setSnapshot(snapshotFrom(change.snapshot));
        break;
      case 'releaseThroughSegment':
        log.releaseThrough(change.releaseThroughSegment);
        break;
      case 'replace':
        log.replace(
          change.replace.firstSegment,
          change.replace.lastSegment,
          change.replace.segments.map(restore),
        );
        break;
      case 'cleaning':
        log.setCleaning(change.cleaning);
        break;
      case 'install': {
        const { snapshot, base, terms, segments, keepTail } = change.install;
        if (!snapshot) throw new CorruptionError('the journal holds an install without a snapshot');
        const received = { snapshot: snapshotFrom(snapshot), base: plainMark(base), terms };
        log.install({ ...received, segments: segments.map(restore) }, keepTail);
        break;
      }
    }
  }

  private log(id: number): LogState {
    const log = this.logs.get(id);
    if (!log) throw new CorruptionError(`the journal changes log ${id}, which does not exist`);
    return log;
  }
}
