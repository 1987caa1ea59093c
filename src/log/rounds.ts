/**
 * The node's one write path. Changes gather in a round while the round before is on its way to the
 * disk, so the busier the node, the more each sync carries, and nothing ever waits for a timer.
 */
import { every, type Timer } from '../platform/clock.ts';
import { deferred } from '../platform/deferred.ts';
import { errnoOf } from '../platform/disk.ts';
import { Emitter } from '../platform/emitter.ts';
import type { BrokerPlatform } from '../platform/platform.ts';
import { Checkpointer } from './checkpointer.ts';
import type { Contents } from './contents.ts';
import { halt, isShortage } from './files.ts';
import type { Journal } from './journal.ts';
import type { Identity } from './load.ts';
import type { LogState } from './log-state.ts';
import { Notes } from './notes.ts';
import { Round } from './round.ts';
import { Scratch } from './scratch.ts';
import type { Segment, Shelf } from './segment.ts';
import type { Space } from './space.ts';
import { inLanes } from './tasks.ts';

export class Rounds {
  readonly roomChanged = new Emitter();
  /** A round is about to be cut. No state machine is in the middle of an entry, so snapshots may be taken. */
  readonly cutting = new Emitter<[forCheckpoint: boolean]>();
  readonly ticked = new Emitter();
  private round = new Round();
  private readonly notes = new Notes();
  private scheduled = false;
  private announcing = false;
  private flight: Promise<void> | undefined;
  private flightStartMs = 0;
  private lastRoundEndMs = 0;
  /** No frame follows the last changes, so a restart would take damage to them for a torn write. */
  private unproven = false;
  private proofWanted = false;
  /** Dropped by the last round. Their files stay until it is proven, as recovery may read or undo it. */
  private doomed: Segment[] = [];
  private idleTimer: Timer | undefined;
  private closing = false;
  private closed = false;
  /** A round found no room while the store was closing. No later one may be written over the hole. */
  private abandoned = false;
  private readonly unsynced = new Set<Segment>();
  private readonly chores = new Map<string, Promise<void>>();
  private readonly removals = new Set<Promise<void>>();
  private readonly scratch: Scratch;
  private readonly upkeep: Timer;
  private readonly checkpointer: Checkpointer;
  private readonly platform: BrokerPlatform;
  private readonly contents: Contents;
  private readonly shelf: Shelf;
  private readonly journal: Journal;
  private readonly space: Space;

  constructor(
    platform: BrokerPlatform,
    contents: Contents,
    identity: Identity,
    journal: Journal,
    space: Space,
  ) {
    this.platform = platform;
    this.contents = contents;
    this.shelf = contents.shelf;
    this.journal = journal;
    this.space = space;
    this.scratch = new Scratch(platform.bytes);
    this.checkpointer = new Checkpointer(platform, contents, identity, journal, space);
    this.upkeep = every(platform.clock, this.shelf.tuning.upkeepMs, () => this.tick());
    space.changed.on(() => this.announceRoom());
    this.shelf.paid.on(() => this.announceRoom());
    // A node that keeps crashing must not pile up what it replays.
    this.checkpointer.count(contents.replayed.journalBytes, 0, contents.replayed.changes);
    // Not at the first tick: a disk that filled before then would have nothing to give up.
    this.chore('reserve', () => space.reserve());
    this.awaitIdle();
  }

  /** The round that changes go into. Asking for it sets it on its way. */
  get filling(): Round {
    this.schedule();
    return this.round;
  }

  get stalledMs(): number {
    return this.flight ? this.platform.clock.monotonicMs() - this.flightStartMs : 0;
  }

  /** With the next frame, which comes after a short silence at the latest. */
  noteKept(log: LogState): void {
    this.notes.logs.add(log);
    this.awaitIdle();
  }

  /** With the next frame, which comes at the next tick at the latest, unless the disk is full. */
  noteValue(name: string, value: Uint8Array): void {
    this.notes.values.set(name, value);
  }

  flush(): Promise<void> {
    this.proofWanted ||= this.notes.pending;
    return new Promise((resolve) => this.filling.waiting.push(resolve));
  }

  /** Resolves once a checkpoint with that folder version is durable, however long that takes. */
  async raiseVersion(version: number): Promise<void> {
    const { contents, checkpointer } = this;
    if (version > contents.version) {
      contents.version = version;
      checkpointer.want();
      this.schedule();
    }
    while (contents.savedVersion < version) {
      const { promise, resolve } = deferred<void>();
      const unsubscribe = checkpointer.saved.on(resolve);
      await promise;
      unsubscribe();
    }
  }

  schedule(): void {
    if (this.scheduled || this.flight || this.closed) return;
    this.scheduled = true;
    this.platform.clock.defer(() => {
      this.scheduled = false;
      if (!this.closed && !this.flight) this.start();
    });
  }

  /** Deletes segments that no durable state names. */
  remove(segments: readonly Segment[]): void {
    if (segments.length === 0) return;
    const removal = inLanes(segments, (segment) => segment.remove())
      .catch((error) => this.failed(error))
      .then(() => void this.removals.delete(removal));
    this.removals.add(removal);
  }

  /** A shortage passes. After any other failure to write, the disk cannot be trusted. */
  failed(error: unknown): void {
    if (isShortage(error)) this.space.ranOut(error);
    else void halt(this.platform, `cannot write to ${this.shelf.layout.root}`, error);
  }

  /** Makes all changes durable and saves a checkpoint, as far as there is room. */
  async close(): Promise<void> {
    this.closing = true;
    this.upkeep.cancel();
    this.idleTimer?.cancel();
    while (this.flight || this.checkpointer.saving) await (this.flight ?? this.checkpointer.saving);
    this.closed = true;
    this.checkpointer.want();
    await this.start();
    this.proofWanted = this.unproven;
    await this.start();
    await Promise.all([this.checkpointer.saving, ...this.chores.values(), ...this.removals]);
    await this.journal.close();
  }

  private start(): Promise<void> {
    if (this.abandoned) return Promise.resolve();
    this.flightStartMs = this.platform.clock.monotonicMs();
    this.flight = this.run().then(
      (waiting) => this.finish(waiting),
      (error) => this.abort(error),
    );
    return this.flight;
  }

  private async run(): Promise<(() => void)[]> {
    const checkpointDue = this.checkpointer.due;
    this.cutting.emit(checkpointDue);
    const round = this.round;
    this.round = new Round();
    const dropped = this.shelf.dropped.splice(0);
    const checkpoint = checkpointDue ? this.checkpointer.capture(this.closed) : undefined;
    if (round.changed || this.proofWanted) {
      this.proofWanted = false;
      await this.write(round);
      this.unproven = round.changed;
      if (round.changed) this.contents.changedRound = this.journal.cursor.round - 1;
      this.remove(this.doomed);
      this.doomed = dropped;
    }
    if (checkpoint) this.checkpointer.save(checkpoint, (error) => this.failed(error));
    return round.waiting;
  }

  private async write(round: Round): Promise<void> {
    const { tuning } = this.shelf;
    const notes = this.notes.take();
    const bulk = round.bulk(tuning.bulkBytes);
    const syncs = bulk.size > 0 ? await this.writeBulk(bulk) : [];
    const frame = round.encode(this.journal.codec, bulk, this.scratch, notes);
    const { file } = this.journal.cursor;
    await Promise.all([this.journal.append(frame), ...syncs]);
    // Only a checkpoint lets the journal use its files again. Without one it would eat the whole reserve.
    if (this.space.full && this.journal.cursor.file !== file) this.checkpointer.want();

    let bulkBytes = 0;
    for (const sizeBytes of bulk.values()) bulkBytes += sizeBytes;
    this.checkpointer.count(frame.length, bulkBytes, round.entryCount);
    if (this.space.spend(frame.length + bulkBytes)) this.lookAtSpace();
    this.lastRoundEndMs = this.platform.clock.monotonicMs();
    this.platform.counters.add('journalRounds', 1);
    this.platform.counters.time('sync', this.lastRoundEndMs - this.flightStartMs);
    const crowded = this.shelf.owedBytes >= tuning.writeBehindBytes;
    if (crowded || round.leavesOwing(tuning.writePieceBytes))
      this.writeBehind(crowded ? 0 : tuning.writePieceBytes);
  }

  /** Writes the segments and starts their syncs. One that finds no room leaves `bulk`, and so goes inline. */
  private async writeBulk(bulk: Map<Segment, number>): Promise<Promise<void>[]> {
    const syncs: Promise<void>[] = [];
    const write = async (segment: Segment): Promise<void> => {
      try {
        await segment.write();
        syncs.push(segment.sync());
      } catch (error) {
        if (!isShortage(error)) throw error;
        this.space.ranOut(error);
        bulk.delete(segment);
      }
    };
    await Promise.all([...bulk.keys()].map(write));
    return syncs;
  }

  private finish(waiting: readonly (() => void)[]): void {
    this.flight = undefined;
    if (this.round.changed || this.round.waiting.length > 0 || this.checkpointer.due) this.schedule();
    if (this.unproven) this.awaitIdle();
    for (const durable of waiting) durable();
  }

  private abort(error: unknown): Promise<never> | undefined {
    if (!(this.closing && isShortage(error))) return halt(this.platform, 'cannot write the journal', error);
    this.abandoned = true;
    this.flight = undefined;
    return undefined;
  }

  private awaitIdle(): void {
    if (this.idleTimer || this.closing) return;
    const { clock } = this.platform;
    const { idleMs } = this.shelf.tuning;
    const sinceMs = this.lastRoundEndMs;
    this.idleTimer = clock.after(idleMs, () => {
      this.idleTimer = undefined;
      if (this.flight || this.lastRoundEndMs !== sinceMs) return this.awaitIdle();
      this.proofWanted ||= this.unproven || this.notes.logs.size > 0;
      this.schedule();
      this.writeBehind(0);
    });
  }

  /** Once a turn, however many segments were written in it. */
  private announceRoom(): void {
    if (this.announcing) return;
    this.announcing = true;
    this.platform.clock.defer(() => {
      this.announcing = false;
      this.roomChanged.emit();
    });
  }

  private tick(): void {
    this.lookAtSpace();
    this.chore('reserve', () => this.space.reserve());
    this.proofWanted ||= this.notes.pending && !this.space.full;
    if (this.checkpointer.due || this.proofWanted) this.schedule();
    if (!this.unproven) {
      this.writeBehind(0);
      this.scratch.release();
    }
    this.ticked.emit();
  }

  /** If the system cannot say, the last answer stands: a write that finds no room says so itself. */
  private lookAtSpace(): void {
    const unanswered = (error: unknown): void => {
      if (errnoOf(error) === undefined) throw error;
      this.platform.logger.warn({ err: error }, 'cannot tell how much space is free');
    };
    this.chore('look', () => this.space.look().catch(unanswered));
  }

  /** Writes the segments that are owed `minimumBytes` or more. */
  private writeBehind(minimumBytes: number): void {
    if (this.shelf.owedBytes === 0) return;
    this.chore('write behind', async () => {
      const segments = [...this.shelf.owed].filter((segment) => segment.heldBytes >= minimumBytes);
      await inLanes(segments, async (segment) => {
        const isPiece = segment.heldBytes >= this.shelf.tuning.writePieceBytes;
        await segment.write();
        if (isPiece) this.syncBehind(segment);
      });
    });
  }

  /** Only the checkpoint needs this sync. But the journal would wait behind all that it flushed at once. */
  private syncBehind(segment: Segment): void {
    this.unsynced.add(segment);
    this.chore('sync behind', async () => {
      for (const next of this.unsynced) {
        this.unsynced.delete(next);
        await next.sync();
      }
    });
  }

  /** Starts background work, unless the same work is still going on. */
  private chore(name: string, work: () => Promise<void>): void {
    if (this.chores.has(name) || this.closing) return;
    const ended = work()
      .catch((error) => this.failed(error))
      .then(() => void this.chores.delete(name));
    this.chores.set(name, ended);
  }
}
