import { BATCH_HEADER_BYTES } from '../../wire/batch.ts';
import type { Content } from '../../wire/batch-builder.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { partitionFor } from '../../wire/partitioner.ts';
import type { TopicLocation } from '../../wire/results.ts';
import { writeAscii } from '../../wire/text.ts';
import { invalid, toBytes } from '../arguments.ts';
import { Batch } from './batch.ts';
import { type Destination, Lane } from './lane.ts';
import type { Sender } from './sender.ts';
import { type Draft, estimateBytes, type Receipt, type Write } from './write.ts';

const SCRATCH_KEY_BYTES = 128;

/** One topic, by id, as the producer knows it: chooses each write's partition and batch. */
export class Layout {
  private readonly sender: Sender;
  private readonly destination: Destination;
  private readonly lanes: Lane[] = [];
  private maxBatchBytes = 0;
  private compacted = false;
  private keylessPartition: number;
  private keylessTurn = -1;
  private keylessBytes = 0;
  /** Views of one scratch buffer, by length, in which short keys are hashed with no allocation. */
  private readonly keyViews: Uint8Array[] = [];
  private readonly keyScratch = new Uint8Array(SCRATCH_KEY_BYTES);

  constructor(sender: Sender, destination: Destination) {
    this.sender = sender;
    this.destination = destination;
    this.keylessPartition = Math.floor(sender.pool.platform.random.fraction() * 2 ** 20);
  }

  update({ leaders, maxBatchBytes, compacted }: TopicLocation): void {
    this.maxBatchBytes = maxBatchBytes;
    this.compacted = compacted;
    // A node that lags may know of fewer partitions than we do. None is ever taken away.
    for (const [partition, leader] of leaders.entries()) {
      this.lanes[partition] ??= new Lane(this.sender, this.destination, partition);
      const lane = this.lanes[partition];
      if (lane.failures === 0) lane.leader ||= leader;
    }
  }

  /** Copies the write into a batch, or throws and leaves all as it was. */
  place(write: Write): Promise<Receipt> {
    const { drafts } = write;
    if (Array.isArray(drafts)) return this.placeTogether(drafts, write);
    this.checkKey(drafts);
    const lane = this.laneFor(drafts, write.partition);
    const targetBytes = Math.min(this.sender.batchBytes, this.maxBatchBytes);
    const { last } = lane;
    if (last?.suits(write)) {
      const bytesBefore = last.sizeBytes;
      if (last.add(drafts, targetBytes)) {
        this.sender.bufferedBytes += last.sizeBytes - bytesBefore;
        return last.recordReceipt();
      }
    }
    const usualBytes = last?.open && last.suits(write) ? targetBytes : Math.ceil(lane.usualBytes * 1.25);
    const batch = this.startBatch(lane, [drafts], write, Math.min(targetBytes, usualBytes));
    return batch.recordReceipt();
  }

  private placeTogether(drafts: Draft[], write: Write): Promise<Receipt> {
    const [first] = drafts;
    if (first === undefined) throw invalid('append needs at least one record');
    for (const draft of drafts) this.checkKey(draft);
    if (write.partition === undefined) {
      if (drafts.some(({ key }) => !sameKey(key, first.key))) {
        throw invalid('the records of one append must share a key, unless it names a partition');
      }
      if (write.expectedOffset !== undefined && first.key === null && this.lanes.length > 1) {
        throw invalid('expectedOffset needs a partition or a key');
      }
    }
    const batch = this.startBatch(this.laneFor(first, write.partition), drafts, write, 0);
    return batch.wholeReceipt();
  }

  private startBatch(lane: Lane, drafts: Draft[], write: Write, usualBytes: number): Batch {
    const expectedBytes = Math.max(usualBytes, BATCH_HEADER_BYTES + estimateBytes(drafts));
    const { bytes } = this.sender.pool.platform;
    const batch = new Batch(
      bytes,
      this.sender.spares,
      lane.partition,
      write,
      Math.min(expectedBytes, this.maxBatchBytes),
    );
    if (!drafts.every((draft) => batch.add(draft, this.maxBatchBytes))) {
      const what = `${drafts.length === 1 ? 'a record' : 'an append'} of about ${estimateBytes(drafts)} bytes`;
      const limit = `max.message.bytes of topic "${this.destination.topic}" (${this.maxBatchBytes})`;
      throw new FlotillaError('RECORD_TOO_LARGE', `${what} does not fit in ${limit}`);
    }
    lane.push(batch);
    return batch;
  }

  /** The broker would refuse the whole batch, and other calls' records with it. */
  private checkKey({ key }: Draft): void {
    if (key !== null || !this.compacted) return;
    throw new FlotillaError(
      'INVALID_RECORD',
      `topic "${this.destination.topic}" is compacted, so a record needs a key`,
    );
  }

  private laneFor(draft: Draft, chosen: number | undefined): Lane {
    const { lanes } = this;
    const partition =
      chosen ??
      (draft.key === null ? this.nextKeyless(draft) : partitionFor(this.hashable(draft.key), lanes.length));
    const lane = lanes[partition];
    if (lane !== undefined) return lane;
    const message = `topic "${this.destination.topic}" has no partition ${partition}, only 0 to ${lanes.length - 1}`;
    throw new FlotillaError('PARTITION_NOT_FOUND', message, { partition });
  }

  private hashable(key: string | Uint8Array): string | Uint8Array {
    if (typeof key !== 'string' || key.length > SCRATCH_KEY_BYTES || !writeAscii(key, this.keyScratch, 0))
      return key;
    this.keyViews[key.length] ??= this.keyScratch.subarray(0, key.length);
    return this.keyViews[key.length] as Uint8Array;
  }

  /** Keyless records stay on one partition for a turn or a batch, and pass over those in trouble. */
  private nextKeyless(draft: Draft): number {
    const { lanes, sender } = this;
    if (this.keylessTurn !== sender.turn || this.keylessBytes >= sender.batchBytes) {
      this.keylessTurn = sender.turn;
      this.keylessBytes = 0;
      for (let tried = 0; tried <= lanes.length; tried++) {
        this.keylessPartition = (this.keylessPartition + 1) % lanes.length;
        const lane = lanes[this.keylessPartition] as Lane;
        if (lane.failures === 0 || lane.last === undefined) break;
      }
    }
    this.keylessBytes += estimateBytes(draft);
    return this.keylessPartition;
  }
}

function sameKey(left: Content, right: Content): boolean {
  if (left === right || left === null || right === null) return left === right;
  const [leftBytes, rightBytes] = [toBytes(left), toBytes(right)];
  return leftBytes.length === rightBytes.length && leftBytes.every((byte, at) => byte === rightBytes[at]);
}
