import { compareBytes } from '../../../log/keys/keys.ts';
import type { NodeId } from '../../../replication/types.ts';
import { unpackBatch } from '../../../wire/batch-reader.ts';
import { FlotillaError } from '../../../wire/errors.ts';
import { partitionFor } from '../../../wire/partitioner.ts';
import type { Requests } from '../../../wire/requests.ts';
import type { Results } from '../../../wire/results.ts';
import type { Deadline } from '../../core/deadline.ts';
import { partitionGroupId } from '../../core/group-ids.ts';
import { findIndexed, type IndexedTopic, isIndexed } from '../../core/key-index.ts';
import { matchesPins, startsWith } from '../../core/key-match.ts';
import type { Call, KeyPin, Need, WireOperations } from '../../core/operation.ts';
import { RETRY_MS } from '../../core/router.ts';
import { byCurrentName, findTopic, knownTopic, type TopicReference } from '../../core/topic-lookup.ts';
import type { ReadContext } from '../context.ts';
import { askReplicas } from './replicas.ts';

const DEFAULT_LIMIT = 1000;
/** A reply may have this many pages' worth of bytes. */
const MAX_PAGES = 4;
const FIRST_RETRY_MS = 5;
const NO_KEY = new Uint8Array(0);

export type KeyOperations = WireOperations<'getKey' | 'readKey' | 'listKeys'>;

export function keyOperations(context: ReadContext): KeyOperations {
  const row = <Request extends TopicReference, Result>(
    run: (request: Request, call: Call) => Promise<Result>,
  ) => ({
    needs: ({ topic }: Request): Need[] => [{ on: 'topic', name: topic, action: 'read' }],
    honoursPins: true,
    run(request: Request, call: Call): Promise<Result> {
      context.platform.counters.add('keyReads', 1);
      return byCurrentName(context.catalog, request, call.deadline, run(request, call));
    },
  });
  return {
    getKey: row(async (request: Requests['getKey'], call) => {
      const latest = Object.assign({}, request, { limit: 0 });
      const { topicId, partition, keyOffset, records } = await readKey(context, latest, call);
      const [record] = records;
      return record ? { topicId, partition, keyOffset, record } : { topicId, partition, keyOffset };
    }),
    readKey: row((request: Requests['readKey'], call) => readKey(context, request, call)),
    listKeys: row((request: Requests['listKeys'], call) => listKeys(context, request, call)),
  };
}

async function readKey(
  context: ReadContext,
  request: Requests['readKey'],
  { principal, deadline }: Call,
): Promise<Results['readKey']> {
  const { platform, tuning, keyIndexes } = context;
  const {
    key,
    after = -1,
    before,
    limit = DEFAULT_LIMIT,
    reverse = false,
    maxBytes = tuning.pageBytes,
  } = request;
  const pins = principal.pins(request.topic, 'read');
  if (pins !== undefined && !matchesPins(pins, key))
    throw new FlotillaError('FORBIDDEN', 'the token may not read that key');
  const place = (topic: IndexedTopic): number => partitionFor(key, topic.partitionCount);
  const { topic, reply } = await askPatiently(
    context,
    request,
    place,
    deadline,
    (nodeId, { groupId, epoch }) => {
      const call = {
        groupId,
        epoch,
        key,
        from: after + 1,
        to: before ?? null,
        limit,
        reverse,
        maxBytes: Math.min(maxBytes, MAX_PAGES * tuning.pageBytes),
        following: false,
        offsetsOnly: false,
      };
      return keyIndexes.read(nodeId, call, deadline);
    },
  );
  const records = reply.batches.flatMap((batch) => {
    const unpacked = unpackBatch(batch, platform.bytes);
    platform.counters.add('deliveredBytes', batch.length);
    return reverse ? unpacked.reverse() : unpacked;
  });
  platform.counters.add('deliveredRecords', records.length);
  return {
    topicId: topic.id,
    partition: place(topic),
    keyOffset: reply.keyOffset,
    records,
    more: reply.more,
  };
}

async function listKeys(
  context: ReadContext,
  request: Requests['listKeys'],
  { principal, deadline }: Call,
): Promise<Results['listKeys']> {
  const { partition, prefix = NO_KEY, after = null, limit = DEFAULT_LIMIT } = request;
  const ranges = visibleRanges(prefix, principal.pins(request.topic, 'read'));
  const { topic, reply } = await askPatiently(
    context,
    request,
    () => partition,
    deadline,
    (nodeId, index) =>
      context.keyIndexes.list(
        nodeId,
        { ...index, ranges, after, limit, maxBytes: context.tuning.pageBytes },
        deadline,
      ),
  );
  return { topicId: topic.id, keys: reply.keys, ...(reply.next && { next: reply.next }) };
}

/** The keys with the prefix that the pins allow, in order. A listing looks at no others, so it can reveal none. */
export function visibleRanges(prefix: Uint8Array, pins: readonly KeyPin[] | undefined): KeyPin[] {
  const asked = { bytes: prefix, prefix: true };
  const allowed = (pins ?? [asked]).flatMap((pin) => {
    if (startsWith(pin.bytes, prefix)) return [pin];
    return pin.prefix && startsWith(prefix, pin.bytes) ? [asked] : [];
  });
  allowed.sort(
    (one, other) => compareBytes(one.bytes, other.bytes) || Number(other.prefix) - Number(one.prefix),
  );
  const ranges: KeyPin[] = [];
  for (const range of allowed) if (!matchesPins(ranges.slice(-1), range.bytes)) ranges.push(range);
  return ranges;
}

/** Rides out a change of leader, and the rebuilding of a replica's index. */
async function askPatiently<Reply>(
  context: ReadContext,
  reference: TopicReference,
  place: (topic: IndexedTopic) => number,
  deadline: Deadline,
  ask: (nodeId: NodeId, index: { groupId: string; epoch: number }) => Promise<Reply>,
): Promise<{ topic: IndexedTopic; reply: Reply }> {
  const { catalog, router } = context;
  const named = knownTopic(catalog, reference) ?? (await findTopic(catalog, reference, deadline));
  for (let pauseMs = FIRST_RETRY_MS; ; pauseMs = Math.min(pauseMs * 2, RETRY_MS)) {
    const known = catalog.topicById(named.id);
    const topic = isIndexed(known) ? known : await findIndexed(catalog, named, deadline);
    const partition = place(topic);
    const index = { groupId: partitionGroupId(topic, partition), epoch: topic.keyIndex.epoch };
    try {
      return {
        topic,
        reply: await askReplicas(context, topic, partition, deadline, (nodeId) => ask(nodeId, index)),
      };
    } catch (error) {
      const again =
        error instanceof FlotillaError && error.retryable && error.code !== 'CONFLICT' && !router.stopped;
      if (!again || deadline.remainingMs <= pauseMs || context.host.peer(context.host.nodeId)?.slow)
        throw error;
    }
    await deadline.wait(pauseMs, router.leaderChanged(index.groupId));
  }
}
