import type { Replica } from '../../replication/types.ts';
import { AT, BATCH_HEADER_BYTES, compressionOf, readInt64 } from '../../wire/batch.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { Deadline } from '../core/deadline.ts';
import { notLeader } from '../core/errors.ts';
import { roleOf } from '../core/group-ids.ts';
import type { Append, PartitionContext } from './context.ts';
import { type Leader, WriteOrder, withCondition } from './keys/conditions.ts';
import { type KeyRules, keyCheck } from './keys/rules.ts';
import { applyRules, type CheckedBatch } from './record-rules.ts';
import { checkWellFormed } from './well-formed.ts';
import type { Writer } from './writer.ts';

/** The log keeps a small batch in memory for a while, and counts only its own bytes. */
const MAX_FRAME_PER_BATCH = 64;

type Partition = Leader['partition'] & { readonly number: number; readonly keyRules: KeyRules | null };

/** Brings a partition's batches to its `Writer`, in order: past the lookup, the join, the wait for room and the check. */
export class Intake {
  private readonly partition: Partition;
  private readonly replica: Replica;
  private readonly context: PartitionContext;
  private readonly currentWriter: () => Writer;
  private order: WriteOrder | undefined;

  constructor(partition: Partition, context: PartitionContext, currentWriter: () => Writer) {
    this.partition = partition;
    this.replica = partition.replica;
    this.context = context;
    this.currentWriter = currentWriter;
  }

  append(append: Append, deadline: Deadline): Promise<number> {
    const { keyCondition } = append;
    if (!keyCondition) {
      const { order } = this;
      return order?.busy
        ? order.enter(undefined, () => this.admit(append, deadline))
        : this.admit(append, deadline);
    }
    if (!this.replica.leading || this.replica.term !== append.term)
      return Promise.reject(notLeader(this.replica));
    const order = this.order ?? new WriteOrder();
    this.order = order;
    const ownId = append.transaction?.producerId;
    const { catalog, router } = this.context;
    const leader = { partition: this.partition, tail: this.currentWriter().keys, catalog, router, ownId };
    return withCondition(leader, keyCondition, deadline, (judge) =>
      order.enter(judge, (judgeKey) => this.admit(Object.assign({}, append, { judgeKey }), deadline)),
    );
  }

  private admit(append: Append, deadline: Deadline): Promise<number> {
    const { term } = append;
    let { batch } = append;
    // A view would keep its whole frame, which a client can pad.
    if (batch.buffer.byteLength > batch.length * MAX_FRAME_PER_BATCH) batch = new Uint8Array(batch);
    const demand = { term, sizeBytes: batch.length, compressed: compressionOf(batch) !== 'none' };
    const enter = (): Promise<number> =>
      this.context.admission.enter(this.replica, demand, deadline, () =>
        this.checkAndWrite(batch === append.batch ? append : { ...append, batch }),
      );
    const role = append.transactionalId && this.replica.leading ? roleOf(this.replica.groupId) : undefined;
    if (role?.kind !== 'partition') return enter();
    const place = { topicId: role.topicId, partition: role.partition };
    return this.currentWriter().transactions.awaitJoin(place, append, deadline)?.then(enter) ?? enter();
  }

  private checkAndWrite(append: Append): Promise<number> {
    const { platform, time } = this.context;
    let checked: CheckedBatch;
    try {
      const checkKey = keyCheck(this.partition.number, append.keyRules, this.partition.keyRules);
      checked = applyRules(append, checkKey, platform, time);
    } catch (error) {
      if (!(error instanceof FlotillaError)) throw error;
      return this.answerRetry(append) ?? Promise.reject(error.withOutcome('not-written'));
    }
    const { batch, header } = checked;
    return this.currentWriter().append(batch === append.batch ? append : { ...append, batch }, header);
  }

  /** The rules may have tightened since a first attempt was stored: by a new release, or a topic's settings. */
  private answerRetry(append: Append): Promise<number> | undefined {
    const { batch } = append;
    const writer = this.currentWriter();
    if (batch.length < BATCH_HEADER_BYTES || !writer.knows(readInt64(batch, AT.producerId))) return undefined;
    try {
      return writer.answerRetry(append, checkWellFormed(batch, this.context.platform.bytes));
    } catch (error) {
      if (!(error instanceof FlotillaError)) throw error;
      return undefined;
    }
  }
}
