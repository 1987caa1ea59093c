/**
 * The one write path, for every protocol. A write passes these stages, and none lets it overtake another
 * of its session to the same partition, however long it has to wait there.
 *
 *   check     `check.ts`, once the topic is known
 *   route     `partition-queue.ts`, to this node or another
 *   look up   `partition/keys/conditions.ts`, on the leader, for a condition on a key
 *   join      `partition/transactions/joins.ts`, for a Kafka producer's first batch of a transaction
 *   wait      `partition/admission.ts`, on the leader, for room and for time
 *   judge     `partition/writer.ts`, against the log and its uncommitted tail
 *   propose   there too
 */
import { AT, readBatchHeader, readInt16, readInt32 } from '../../wire/batch.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { ProduceRequest } from '../../wire/requests.ts';
import type { Results } from '../../wire/results.ts';
import { notLeader } from '../core/errors.ts';
import { partitionGroupId } from '../core/group-ids.ts';
import { findForWrite, knownForWrite } from '../core/key-index.ts';
import type { Call } from '../core/operation.ts';
import type { Topic } from '../core/services.ts';
import { missingTopic } from '../core/topic-lookup.ts';
import { appendOf, checkWrite, producerIdOf } from './check.ts';
import { PartitionQueue, type WriteContext } from './partition-queue.ts';
import { SequenceGuard } from './sequence-guard.ts';

/** Beyond this a session's guards start afresh, which costs each one round trip. */
const MAX_GUARDS = 50_000;

/** Where Kafka's clients differ from Flotilla's. */
export interface WriteOptions {
  /** Refuse unless this node leads, which is how such a client learns that another does. */
  readonly leaderOnly?: boolean;
  /** A retry may be packed anew, so its sequence alone marks it as a duplicate. */
  readonly anyContent?: boolean;
  /** The producer pipelines from its first batch on. See `SequenceGuard`. */
  readonly guardSequence?: boolean;
  /** For a batch with the transactional bit. With `add`, writing to the partition joins it to the transaction. */
  readonly transaction?: { readonly transactionalId: string; readonly add: boolean };
}

type Produced = Promise<Results['produce']>;

/** One session's writes. */
export class SessionWriter {
  private readonly context: WriteContext;
  private readonly queues = new Map<string, PartitionQueue>();
  private readonly guards = new Map<string, SequenceGuard>();
  /** By topic name: the last request that waits for a lookup, which later ones must not overtake. */
  private readonly lookups = new Map<string, Promise<unknown>>();
  private keylessPartition: number | undefined;

  constructor(context: WriteContext) {
    this.context = context;
  }

  write(request: ProduceRequest, call: Call, options: WriteOptions = {}): Produced {
    const { batch } = request;
    if (!options.guardSequence || batch === undefined || producerIdOf(batch) < 0)
      return this.lookUp(request, call, options);
    const guard = this.guardOf(request, batch);
    return guard.send(readInt32(batch, AT.baseSequence), () => this.lookUp(request, call, options));
  }

  private lookUp(request: ProduceRequest, call: Call, options: WriteOptions): Produced {
    const { catalog, partitions } = this.context;
    const { partition = 0 } = request;
    if (partition < 0) return Promise.reject(missingTopic(catalog, request));
    const topic = knownForWrite(catalog, request);
    if (topic !== undefined && options.leaderOnly) {
      const groupId = partitionGroupId(topic, partition);
      if (!partitions.get(groupId)?.replica.leading) return Promise.reject(notLeader({ groupId }));
    }
    const ahead = this.lookups.get(request.topic);
    if (topic !== undefined && ahead === undefined) return this.send(topic, request, call, options);

    return new Promise((resolve, reject) => {
      const found = findForWrite(catalog, request, call.deadline);
      const turn = Promise.allSettled([found, ahead]).then(([lookup]) => {
        if (this.lookups.get(request.topic) === turn) this.lookups.delete(request.topic);
        if (lookup.status === 'fulfilled') resolve(this.send(lookup.value, request, call, options));
        else reject(unwritten(lookup.reason));
      });
      this.lookups.set(request.topic, turn);
    });
  }

  private async send(topic: Topic, request: ProduceRequest, call: Call, options: WriteOptions): Produced {
    const checked = beforeWriting(() => checkWrite(this.context.platform, topic, request, call.principal));
    const { partition = this.anyPartition(topic), batch } = checked;
    const append = Object.assign(appendOf(topic, request, checked), {
      anyContent: options.anyContent ?? false,
      transactionalId: options.transaction?.transactionalId ?? null,
      addsPartition: options.transaction?.add ?? false,
    });
    const { offset, leader } = await this.queueOf(topic, partition).send(append, call.deadline);
    const { count } = readBatchHeader(batch);
    const { conditional } = checked;
    const written = conditional
      ? { partition, offset, count, keyOffset: conditional.deletes ? -1 : offset + count - 1 }
      : { partition, offset, count };
    return leader === this.context.host.nodeId ? written : { ...written, leader };
  }

  private anyPartition(topic: Topic): number {
    this.keylessPartition ??= Math.floor(this.context.platform.random.fraction() * 2 ** 31);
    return this.keylessPartition % topic.partitionCount;
  }

  private queueOf(topic: Topic, partition: number): PartitionQueue {
    const key = `${partition} ${topic.id}`;
    let queue = this.queues.get(key);
    if (queue === undefined) {
      queue = new PartitionQueue(this.context, topic, partition, () => this.queues.delete(key));
      this.queues.set(key, queue);
    }
    return queue;
  }

  private guardOf({ topic: name, partition = 0 }: ProduceRequest, batch: Uint8Array): SequenceGuard {
    const producerId = producerIdOf(batch);
    const key = `${producerId} ${readInt16(batch, AT.epoch)} ${partition} ${name}`;
    const known = this.guards.get(key);
    if (known !== undefined) return known;
    if (this.guards.size >= MAX_GUARDS) this.guards.clear();
    const guard = new SequenceGuard(() => {
      const topic = this.context.catalog.topic(name);
      const held = topic && this.context.partitions.get(partitionGroupId(topic, partition));
      return held?.knowsProducer(producerId) ?? false;
    });
    this.guards.set(key, guard);
    return guard;
  }
}

function beforeWriting<Value>(step: () => Value): Value {
  try {
    return step();
  } catch (error) {
    throw unwritten(error);
  }
}

function unwritten(error: unknown): unknown {
  return error instanceof FlotillaError ? error.withOutcome('not-written') : error;
}
