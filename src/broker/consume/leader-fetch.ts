// A fetch from many partitions that this node leads. Batches go out as they are stored.
import type { ByteTools } from '../../platform/bytes.ts';
import { AT, BATCH_HEADER_BYTES, MAGIC, sealBatch, stampBatch, writeInt32 } from '../../wire/batch.ts';
import { pageBytes } from '../../wire/events.ts';
import { MAX_BATCH_BYTES } from '../../wire/limits.ts';
import type { Page } from '../../wire/records.ts';
import { asRefusal, notLeader } from '../core/errors.ts';
import type { Call } from '../core/operation.ts';
import type { Partition } from '../partition/partition.ts';
import type { AbortedTransaction, StoredPage } from '../partition/transactions/reading.ts';
import type { ReadContext } from './context.ts';
import { adapted, type FetchCursor, gather } from './gather.ts';
import {
  confirmCaughtUp,
  confirmLeading,
  findLeading,
  findReplicas,
  isRefusal,
  type LedPlace,
  type Refusal,
} from './leaders.ts';

/** One more batch may go beyond it. */
const MAX_FETCH_BYTES = MAX_BATCH_BYTES;
const MAX_OFFSET_DELTA = 2 ** 31 - 1;

export interface LeaderFetch {
  readonly wants: readonly (LedPlace & { readonly offset: number; readonly maxBytes: number })[];
  readonly minBytes: number;
  readonly maxBytes: number;
  readonly waitMs: number;
  /** Stop at the stable end, and list the aborted transactions. */
  readonly committedOnly?: boolean;
  /** Followers answer too, with what they know to be committed. */
  readonly anyReplica?: boolean;
}

export interface Fetched {
  readonly start: number;
  readonly end: number;
  readonly stableEnd: number;
  /** Those with a batch among `batches`, by first offset. The client drops their records. */
  readonly aborted: readonly AbortedTransaction[];
  readonly batches: readonly Uint8Array[];
}

type Cursor = FetchCursor & { readonly partition: Partition };

export async function fetchFromLeaders(
  context: ReadContext,
  request: LeaderFetch,
  call: Call,
): Promise<(Fetched | Refusal)[]> {
  const { bytes, counters } = context.platform;
  const patience = call.deadline.within(request.waitMs);
  const { wants, anyReplica = false } = request;
  const found = anyReplica ? findReplicas(context, wants, call) : findLeading(context, wants, 'read', call);
  const cursors = (await found).map((partition, at): Cursor | Refusal => {
    if (isRefusal(partition)) return partition;
    const { offset = 0, maxBytes = 0 } = wants[at] ?? {};
    const { replica } = partition;
    const source = adapted(partition, {
      failure: () =>
        (anyReplica ? !replica.removed : replica.leading) && !partition.sealed
          ? undefined
          : notLeader(replica),
      endOffset: () => (request.committedOnly ? partition.endOffset : partition.logEnd),
      read: (...range) => partition.read(...range, request.committedOnly ? 'decided' : 'stored'),
    });
    return { partition, source, offset, roomBytes: maxBytes, pages: [] };
  });
  const live = cursors.filter((cursor): cursor is Cursor => !isRefusal(cursor));
  await Promise.all(live.filter(isOutOfRange).map((cursor) => confirmRange(cursor, call, anyReplica)));
  // A refusal goes out at once, as the client has something to do about it.
  const minBytes = live.length < cursors.length ? 0 : request.minBytes;
  await gather(
    live,
    { minBytes, maxBytes: Math.min(request.maxBytes, MAX_FETCH_BYTES), patience },
    call.session,
  );
  // The token may have run out, or been revoked, during the wait.
  call.session.requireSignedIn();

  return cursors.map((cursor) => {
    if (isRefusal(cursor)) return cursor;
    const { partition, pages, failure } = cursor;
    const batches = pages.flatMap((page) => {
      if (page.batches.length === 0) return [emptyBatch(bytes, partition, page)];
      counters.add('deliveredBytes', pageBytes(page));
      counters.add('deliveredRecords', page.next - page.offset);
      return page.batches;
    });
    const { startOffset: start, logEnd: end, endOffset: stableEnd } = partition;
    return failure ?? { start, end, stableEnd, aborted: abortedIn(pages), batches };
  });
}

/** A transaction may have batches in several pages. */
function abortedIn(pages: readonly StoredPage[]): AbortedTransaction[] {
  const distinct = new Map<string, AbortedTransaction>();
  for (const { aborted = [] } of pages) {
    for (const one of aborted) distinct.set(`${one.firstOffset} ${one.producerId}`, one);
  }
  return [...distinct.values()].sort((one, other) => one.firstOffset - other.firstOffset);
}

function isOutOfRange({ partition, offset }: Cursor): boolean {
  return offset < partition.startOffset || offset > partition.logEnd;
}

/** A consumer answers "out of range" by leaping to the start or the end, so only a replica that is sure says it. */
async function confirmRange(cursor: Cursor, call: Call, anyReplica: boolean): Promise<void> {
  const { partition, offset } = cursor;
  const confirm = anyReplica ? confirmCaughtUp : confirmLeading;
  cursor.failure = await confirm(partition, call).then(() => partition.rangeError(offset), asRefusal);
}

/** Compaction left nothing up to the end. A Kafka consumer moves on only when a batch tells it to. */
function emptyBatch(tools: ByteTools, partition: Partition, { offset, next }: Page): Uint8Array {
  const batch = new Uint8Array(BATCH_HEADER_BYTES);
  const baseOffset = Math.max(offset, next - 1 - MAX_OFFSET_DELTA);
  stampBatch(batch, baseOffset, partition.termAt(next - 1));
  batch[AT.magic] = MAGIC;
  writeInt32(batch, AT.lastOffsetDelta, next - 1 - baseOffset);
  // -1 for both timestamps and for the producer's id, epoch and sequence.
  batch.fill(0xff, AT.baseTimestamp, AT.count);
  sealBatch(batch, tools);
  return batch;
}
