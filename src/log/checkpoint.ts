import { type Block, blockAround, encodeBlock, fileOfBlocks } from './blocks.ts';
import type { Contents } from './contents.ts';
import { CheckpointHead, type CheckpointHeadInput, StoredLog, StoredSnapshot } from './generated/storage.js';
import type { IdleFile } from './idle-file.ts';
import type { JournalCursor } from './journal.ts';
import type { Identity } from './load.ts';
import type { LogState } from './log-state.ts';
import { fieldOf, type Pieces } from './pieces.ts';
import type { Segment } from './segment.ts';
import { storedLoss, storedValues } from './stored.ts';
import { inLanes } from './tasks.ts';

/** A snapshot of this size is written from where it lies. Smaller ones are joined, to spare system calls. */
const LARGE_STATE_BYTES = 64 * 1024;
/** As in storage.proto. */
const FIELDS = { snapshot: 5, state: 4 };

interface DueIndex {
  readonly log: LogState;
  readonly segment: Segment;
  readonly position: number;
}

/** All of a node's state at one instant. It may be saved once the round that ends there is durable. */
export class Checkpoint {
  readonly version: number;
  private readonly contents: Contents;
  private readonly head: CheckpointHeadInput;
  private readonly blocks: Block[] = [];
  private readonly changedLogs: LogState[] = [];
  private readonly segments: Segment[] = [];
  private readonly dueIndexes: DueIndex[] = [];

  /** It leaves out the logs that `idle` holds, all of which must be unchanged. */
  constructor(contents: Contents, identity: Identity, idle?: IdleFile) {
    const { logs, values, lostState, shelf } = contents;
    this.contents = contents;
    this.version = contents.version;
    for (const log of logs.values()) {
      if (idle?.blocks.has(log)) continue;
      log.encoded ??= this.capture(log);
      this.blocks.push(log.encoded);
    }
    const loss = lostState && storedLoss(lostState);
    this.head = {
      ...identity,
      nextId: shelf.nextId,
      values: storedValues(values),
      loss,
      logCount: this.blocks.length,
      idle: idle?.describe(),
    };
  }

  /** Makes durable the entries that only the journal has vouched for until now. */
  saveSegments(): Promise<void> {
    return inLanes(this.segments, (segment) => segment.save());
  }

  encode(next: JournalCursor, changedRound: number): Pieces {
    const tools = this.contents.shelf.platform.bytes;
    const head = CheckpointHead.encode({ ...this.head, ...next, changedRound }).finish();
    return fileOfBlocks(tools, [encodeBlock(tools, head), ...this.blocks], this.version);
  }

  /** Moves marks to index files, so that the next checkpoint need not carry them. */
  saveIndexes(): Promise<void> {
    return inLanes(this.dueIndexes, async ({ log, segment, position }) => {
      await segment.saveIndex(position);
      log.encoded = undefined;
    });
  }

  /** The next checkpoint must not take this one's segments for saved. */
  abandon(): void {
    for (const log of this.changedLogs) log.encoded = undefined;
  }

  private capture(log: LogState): Block {
    this.changedLogs.push(log);
    for (const segment of log.segments) {
      if (segment.resident) continue;
      this.segments.push(segment);
      if (segment.indexDue) this.dueIndexes.push({ log, segment, position: segment.end.position });
    }
    const tools = this.contents.shelf.platform.bytes;
    const described = log.describe();
    const state = log.snapshot?.state;
    if (state === undefined || state.length < LARGE_STATE_BYTES)
      return encodeBlock(tools, StoredLog.encode(described).finish());
    const rest = StoredSnapshot.encode({ ...described.snapshot, state: undefined }).finish();
    return blockAround(tools, [
      StoredLog.encode({ ...described, snapshot: undefined }).finish(),
      ...fieldOf(FIELDS.snapshot, [rest, ...fieldOf(FIELDS.state, [state])]),
    ]);
  }
}
