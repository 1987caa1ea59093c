import { BATCH_HEADER_BYTES } from '../../wire/batch.ts';
import { type Content, checkRecord } from '../../wire/batch-builder.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { partitionFor } from '../../wire/partitioner.ts';
import type { TopicLocation } from '../../wire/results.ts';
import { writeAscii } from '../../wire/text.ts';
import { invalid, keyId, toBytes } from '../arguments.ts';
import { allWritten, Batch } from './batch.ts';
import { ConditionalAppends } from './conditional-appends.ts';
import { type Destination, PartitionProducer } from './partition-producer.ts';
import type { Sender } from './sender.ts';
import { type Draft, estimateBytes, type KeyAppendReceipt, type Receipt, type Write } from './write.ts';

const SCRATCH_KEY_BYTES = 128;
/** No text or varint makes a record larger than its estimate by more than this. */
const MAX_PACKED_RATIO = 8;

/** One topic, by id, as the producer knows it: chooses each write's partition and batch. */
export class Accumulator {
  private readonly sender: Sender;
  private readonly destination: Destination;
  private readonly producers: PartitionProducer[] = [];
  /** By partition. */
  private readonly conditional = new Map<number, ConditionalAppends>();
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
      this.producers[partition] ??= new PartitionProducer(this.sender, this.destination, partition);
      this.producers[partition].suggestLeader(leader);
    }
  }

  /** Copies the write into a batch, or throws and leaves all as it was. */
  place(write: Write): Promise<Receipt | undefined> {
    const { drafts } = write;
    if (Array.isArray(drafts))
      return write.many ? this.placeMany(drafts, write) : this.placeTogether(drafts, write);
    this.checkKey(drafts);
    return this.add(drafts, write).recordReceipt();
  }

  private placeMany(drafts: Draft[], write: Write): Promise<undefined> {
    for (const draft of drafts) {
      this.checkKey(draft);
      checkRecord(draft.headers, draft.timestamp);
      if (BATCH_HEADER_BYTES + MAX_PACKED_RATIO * estimateBytes(draft) > this.maxBatchBytes)
        this.pack(0, [draft], write, 0);
    }
    const batches = new Set<Batch>();
    let last: Batch | undefined;
    for (const draft of drafts) {
      const batch = this.add(draft, write);
      if (batch !== last) batches.add(batch);
      last = batch;
    }
    return allWritten([...batches]);
  }

  private add(draft: Draft, write: Write): Batch {
    const producer = this.producerFor(draft, write.partition);
    const targetBytes = Math.min(this.sender.settings.batchBytes, this.maxBatchBytes);
    const { last } = producer;
    if (
      last?.accepts(write) &&
      (this.conditional.size === 0 || this.toFollow(producer, [draft]).length === 0)
    ) {
      const bytesBefore = last.sizeBytes;
      if (last.add(draft, targetBytes)) {
        this.sender.batchGrew(last.sizeBytes - bytesBefore);
        return last;
      }
    }
    const usualBytes = last?.accepts(write) ? targetBytes : Math.ceil(producer.usualBytes * 1.25);
    return this.startBatch(producer, [draft], write, Math.min(targetBytes, usualBytes));
  }

  private placeTogether(drafts: Draft[], write: Write): Promise<Receipt> {
    const [first] = drafts;
    if (first === undefined) throw invalid('append needs at least one record');
    for (const draft of drafts) this.checkKey(draft);
    if (write.expectedKeyOffset !== undefined) return this.placeConditional(first, drafts, write);
    if (write.partition === undefined) {
      if (drafts.some(({ key }) => !sameKey(key, first.key))) {
        throw invalid('the records of one append must share a key, unless it names a partition');
      }
      if (write.expectedOffset !== undefined && first.key === null && this.producers.length > 1) {
        throw invalid('expectedOffset needs a partition or a key');
      }
    }
    return this.startBatch(this.producerFor(first, write.partition), drafts, write, 0).wholeReceipt();
  }

  private placeConditional(first: Draft, drafts: Draft[], write: Write): Promise<KeyAppendReceipt> {
    if (first.key === null || drafts.some(({ key }) => !sameKey(key, first.key)))
      throw invalid('with expectedKeyOffset, the records must all have one key');
    const producer = this.producerFor(first, write.partition);
    const appends =
      this.conditional.get(producer.partition) ??
      new ConditionalAppends(this.sender, this.destination, producer);
    this.conditional.set(producer.partition, appends);
    const batch = this.pack(producer.partition, drafts, write, 0);
    appends.push(keyId(first.key), batch);
    const deletes = drafts.at(-1)?.value === null;
    return batch
      .wholeReceipt()
      .then((receipt) =>
        Object.assign(receipt, { keyOffset: deletes ? -1 : receipt.offset + receipt.count - 1 }),
      );
  }

  /** The conditional appends to these records' keys that are under way. */
  private toFollow({ partition }: PartitionProducer, drafts: Draft[]): Batch[] {
    const appends = this.conditional.get(partition);
    if (appends === undefined || appends.empty) return [];
    return drafts.flatMap(({ key }) => (key === null ? [] : appends.unsettled(keyId(key))));
  }

  private startBatch(producer: PartitionProducer, drafts: Draft[], write: Write, usualBytes: number): Batch {
    const batch = this.pack(producer.partition, drafts, write, usualBytes);
    producer.push(batch, this.toFollow(producer, drafts));
    return batch;
  }

  private pack(partition: number, drafts: Draft[], write: Write, usualBytes: number): Batch {
    const expectedBytes = Math.max(usualBytes, BATCH_HEADER_BYTES + estimateBytes(drafts));
    const initialBytes = Math.min(expectedBytes, this.maxBatchBytes);
    const batch = new Batch(this.sender.bufferPool, partition, write, initialBytes);
    if (!drafts.every((draft) => batch.add(draft, this.maxBatchBytes))) {
      const what = `${drafts.length === 1 ? 'a record' : 'an append'} of about ${estimateBytes(drafts)} bytes`;
      const limit = `max.message.bytes of topic "${this.destination.topic}" (${this.maxBatchBytes})`;
      throw new FlotillaError('RECORD_TOO_LARGE', `${what} does not fit in ${limit}`);
    }
    return batch;
  }

  /** The broker would refuse the whole batch, and other calls' records with it. */
  private checkKey({ key }: Draft): void {
    if (key !== null || !this.compacted) return;
    const message = `topic "${this.destination.topic}" is compacted, so a record needs a key`;
    throw new FlotillaError('INVALID_RECORD', message);
  }

  private producerFor(draft: Draft, chosen: number | undefined): PartitionProducer {
    const { producers } = this;
    const partition = chosen ?? (draft.key === null ? this.nextKeyless(draft) : this.partitionOf(draft.key));
    const producer = producers[partition];
    if (producer !== undefined) return producer;
    const message = `topic "${this.destination.topic}" has no partition ${partition}, only 0 to ${producers.length - 1}`;
    throw new FlotillaError('PARTITION_NOT_FOUND', message, { partition });
  }

  private partitionOf(key: string | Uint8Array): number {
    const { keyScratch, keyViews, producers } = this;
    const fits = typeof key === 'string' && key.length <= SCRATCH_KEY_BYTES && writeAscii(key, keyScratch, 0);
    if (!fits) return partitionFor(key, producers.length);
    keyViews[key.length] ??= keyScratch.subarray(0, key.length);
    return partitionFor(keyViews[key.length] as Uint8Array, producers.length);
  }

  /** Keyless records stay on one partition for a turn or a batch, and pass over those in trouble. */
  private nextKeyless(draft: Draft): number {
    const { producers, sender } = this;
    if (this.keylessTurn !== sender.turn || this.keylessBytes >= sender.settings.batchBytes) {
      this.keylessTurn = sender.turn;
      this.keylessBytes = 0;
      for (let tried = 0; tried <= producers.length; tried++) {
        this.keylessPartition = (this.keylessPartition + 1) % producers.length;
        if (!producers[this.keylessPartition]?.retrying) break;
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
