import { totalBytes } from '../platform/bytes.ts';
import { Emitter } from '../platform/emitter.ts';
import type { BrokerPlatform } from '../platform/platform.ts';
import { type Block, blockBytes } from './blocks.ts';
import { Checkpoint } from './checkpoint.ts';
import type { Contents } from './contents.ts';
import { isShortage, replaceFile, unlessMissing } from './files.ts';
import { IdleFile } from './idle-file.ts';
import type { Journal } from './journal.ts';
import type { Identity } from './load.ts';
import type { LogState } from './log-state.ts';
import type { Pieces } from './pieces.ts';
import type { Space } from './space.ts';
import { IDLE_FILE_VERSION } from './versions.ts';

/** Paces checkpoints by what a restart would have to replay, and saves one at a time. */
export class Checkpointer {
  /** The one being saved. Never rejects. */
  saving: Promise<void> | undefined;
  readonly saved = new Emitter();
  private journalBytes = 0;
  private bulkBytes = 0;
  private entries = 0;
  private wanted = false;
  private savedRound = 0;
  private capturedAtMs: number;
  private notBeforeMs = 0;
  /** The one that the last durable checkpoint names. After a start every log counts as changed, so there is none. */
  private idle: IdleFile | undefined;
  /** The one that the checkpoint under way names, with its bytes if it is new. */
  private nextIdle: { readonly file: IdleFile; readonly pieces?: Pieces } | undefined;
  private readonly platform: BrokerPlatform;
  private readonly contents: Contents;
  private readonly identity: Identity;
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
    this.identity = identity;
    this.journal = journal;
    this.space = space;
    this.capturedAtMs = platform.clock.monotonicMs();
  }

  get due(): boolean {
    const { tuning } = this.contents.shelf;
    const nowMs = this.platform.clock.monotonicMs();
    if (this.saving || nowMs < this.notBeforeMs) return false;
    return (
      this.wanted ||
      this.journalBytes >= tuning.checkpointJournalBytes ||
      this.bulkBytes >= tuning.checkpointBulkBytes ||
      this.entries >= tuning.checkpointEntries ||
      (this.contents.changedRound > this.savedRound && nowMs - this.capturedAtMs >= tuning.checkpointMs)
    );
  }

  count(journalBytes: number, bulkBytes: number, entries: number): void {
    this.journalBytes += journalBytes;
    this.bulkBytes += bulkBytes;
    this.entries += entries;
  }

  want(): void {
    this.wanted = true;
    this.notBeforeMs = 0;
  }

  /** The last before a stop is whole, so that the next start rests on no old file. */
  capture(last: boolean): Checkpoint {
    this.journalBytes = 0;
    this.bulkBytes = 0;
    this.entries = 0;
    this.wanted = false;
    this.capturedAtMs = this.platform.clock.monotonicMs();
    this.nextIdle = last && !this.space.full ? undefined : this.chooseIdleFile();
    return new Checkpoint(this.contents, this.identity, this.nextIdle?.file);
  }

  /** Call when the round at whose end it was captured is durable, and before the next begins. */
  save(checkpoint: Checkpoint, failed: (error: unknown) => void): void {
    this.saving = this.write(checkpoint)
      .catch((error) => {
        checkpoint.abandon();
        this.wanted = true;
        this.notBeforeMs = this.platform.clock.monotonicMs() + this.contents.shelf.tuning.upkeepMs;
        failed(error);
      })
      .then(() => {
        this.saving = undefined;
        this.nextIdle = undefined;
      });
  }

  private chooseIdleFile(): Checkpointer['nextIdle'] {
    const { idle, contents, capturedAtMs: nowMs } = this;
    const { minIdleFileBytes, maxIdleFileMs } = contents.shelf.tuning;
    if (contents.version < IDLE_FILE_VERSION) return undefined;
    idle?.dropOutdated();
    const others = new Map<LogState, Block>();
    let otherBytes = 0;
    for (const log of contents.logs.values()) {
      if (log.encoded === undefined || idle?.blocks.has(log)) continue;
      others.set(log, log.encoded);
      otherBytes += blockBytes(log.encoded);
    }
    if (otherBytes + (idle?.currentBytes ?? 0) < minIdleFileBytes) return undefined;
    // A full disk must not need room for two of them.
    if (this.space.full || idle?.serves(otherBytes, nowMs - maxIdleFileMs)) return idle && { file: idle };
    const blocks = new Map([...(idle?.blocks ?? []), ...others]);
    return IdleFile.make(this.platform.bytes, contents.idleNumber + 1, blocks, nowMs);
  }

  private async write(checkpoint: Checkpoint): Promise<void> {
    const { cursor } = this.journal;
    const { changedRound } = this.contents;
    await checkpoint.saveSegments();
    await this.writeFiles(checkpoint.encode(cursor, changedRound));
    const { idleNumber } = this.contents;
    this.idle = this.nextIdle?.file;
    this.contents.idleNumber = this.idle?.number ?? 0;
    this.savedRound = changedRound;
    this.contents.savedVersion = checkpoint.version;
    this.saved.emit();
    this.platform.counters.add('checkpoints', 1);
    await this.journal.releaseBefore(cursor.file.number);
    if (idleNumber !== 0 && idleNumber !== this.contents.idleNumber) await this.removeIdleFile(idleNumber);
    await checkpoint.saveIndexes();
  }

  private async writeFiles(checkpoint: Pieces): Promise<void> {
    const { layout } = this.contents.shelf;
    const { file, pieces } = this.nextIdle ?? {};
    if (file && pieces) await this.replace(layout.idleFile(file.number), pieces);
    try {
      await this.replace(layout.checkpoint, checkpoint);
    } catch (error) {
      // Nothing names the new file, and the next try needs its room.
      if (file && pieces && isShortage(error)) await this.removeIdleFile(file.number);
      throw error;
    }
  }

  private async replace(path: string, pieces: Pieces): Promise<void> {
    await this.space.withReserve(() => replaceFile(this.platform, path, ...pieces));
    this.platform.counters.add('checkpointBytes', totalBytes(pieces));
  }

  private async removeIdleFile(number: number): Promise<void> {
    await unlessMissing(this.platform.disk.unlink(this.contents.shelf.layout.idleFile(number)));
  }
}
