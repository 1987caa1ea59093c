import type { Entry } from '../../replication/types.ts';
import type { BatchHeader } from '../../wire/batch.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { REMEMBERED_BATCHES } from '../../wire/limits.ts';
import type { Producer, RememberedBatch } from './generated/partition.js';

const SEQUENCE_SPAN = 2 ** 31;

export type Verdict =
  | { readonly kind: 'append' }
  | { readonly kind: 'duplicate'; readonly offset: number }
  | { readonly kind: 'refuse'; readonly error: FlotillaError };

export const APPEND: Verdict = { kind: 'append' };

export function refuse(...failure: ConstructorParameters<typeof FlotillaError>): Verdict {
  const [code, message, details] = failure;
  return { kind: 'refuse', error: new FlotillaError(code, message, { outcome: 'not-written', ...details }) };
}

/**
 * What to do with a batch, given its producer's last ones.
 * @param contentHash undefined takes any batch with a remembered sequence for a retry, as Kafka does.
 */
export function judgeSequence(
  producer: Producer | undefined,
  header: BatchHeader,
  contentHash: number | undefined,
): Verdict {
  // It may be new, or have been forgotten, and must then be able to carry on.
  if (producer === undefined) return APPEND;
  const { producerId, epoch, baseSequence } = header;
  if (epoch < producer.epoch) {
    return refuse('FENCED', `producer ${producerId} has moved on from epoch ${epoch} to ${producer.epoch}`);
  }
  const expected = epoch > producer.epoch ? 0 : nextSequence(producer);
  if (baseSequence === expected) return APPEND;

  const sameEpoch = epoch === producer.epoch;
  const original = sameEpoch
    ? producer.batches.findLast(({ sequence }) => sequence === baseSequence)
    : undefined;
  if (original !== undefined) {
    return original.count === header.count && (contentHash ?? original.contentHash) === original.contentHash
      ? { kind: 'duplicate', offset: original.offset }
      : refuse(
          'SEQUENCE_REUSED',
          `producer ${producerId} has used sequence ${baseSequence} for other records`,
        );
  }
  // A sequence from the past may be the retry of a batch that is no longer remembered.
  const past = sameEpoch && (expected - baseSequence + SEQUENCE_SPAN) % SEQUENCE_SPAN < SEQUENCE_SPAN / 2;
  return refuse('OUT_OF_SEQUENCE', `producer ${producerId} sent sequence ${baseSequence}, not ${expected}`, {
    outcome: past ? 'unknown' : 'not-written',
  });
}

/** A new object, so that the leader's uncommitted view and the committed state can share old ones. */
export function afterBatch(
  producer: Producer | undefined,
  header: BatchHeader,
  entry: Entry,
  { owner, guarded }: Pick<Producer, 'owner' | 'guarded'>,
): Producer {
  const batch: RememberedBatch = {
    sequence: header.baseSequence,
    count: entry.offsetCount,
    offset: entry.baseOffset,
    contentHash: entry.contentHash,
  };
  const earlier = producer?.epoch === header.epoch ? producer.batches.slice(1 - REMEMBERED_BATCHES) : [];
  return {
    id: header.producerId,
    epoch: header.epoch,
    activeMs: entry.timeMs,
    // A spread would leave room for sixteen more in each of very many arrays.
    batches: earlier.concat([batch]),
    owner,
    guarded,
  };
}

/** A marker with a higher epoch fences the producer's earlier self. It keeps its place among the producers. */
export function afterMarker(producer: Producer, epoch: number): Producer {
  if (epoch <= producer.epoch) return producer;
  const { id, activeMs, batches, owner, guarded } = producer;
  const none = { sequence: 0, count: 0, offset: batches.at(-1)?.offset ?? 0, contentHash: 0 };
  return { id, epoch, activeMs, batches: [none], owner, guarded };
}

export function nextSequence(producer: Producer): number {
  const last = producer.batches.at(-1);
  return last === undefined ? 0 : (last.sequence + last.count) % SEQUENCE_SPAN;
}
