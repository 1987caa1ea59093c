import { isRefusal, type Refusal } from '../../../broker/consume/leaders.ts';
import type { OffsetQuery } from '../../../broker/consume/offsets.ts';
import { DEFAULT_TIMEOUT_MS } from '../../../wire/limits.ts';
import { codeOf, type Failure, failing, READ_ERRORS, refuse } from '../errors.ts';
import { answerEach, distinctPartitions, type Handler, placesOf } from '../exchange.ts';
import { withLeaders } from '../leader-hints.ts';
import type { FETCH, LIST_OFFSETS, OFFSET_FOR_LEADER_EPOCH } from '../tables/records.ts';
import type { DESCRIBE_PRODUCERS } from '../tables/transactions.ts';
import { answerKnown } from '../topic-ids.ts';

const MAX_FETCH_WAIT_MS = 60_000;
const READ_COMMITTED = 1;
const FIRST_VERSION_WITH_HINTS = 16;
/** The replica id of a tool that compares replicas, and so wants each broker's own. */
const DEBUGGING_REPLICA = -2;

/** The last three ask about tiered storage. All records are local, so two of them find nothing. */
const SPECIAL_TIMES: Readonly<Record<number, { query: OffsetQuery; since: number; remote?: true }>> = {
  [-1]: { query: 'end', since: 1 },
  [-2]: { query: 'start', since: 1 },
  [-3]: { query: 'newest', since: 7 },
  [-4]: { query: 'start', since: 8 },
  [-5]: { query: 'start', since: 9, remote: true },
  [-6]: { query: 'start', since: 11, remote: true },
};

/** No fetch session is ever opened, so clients go on naming all their partitions. */
export const fetchRecords: Handler<typeof FETCH> = async (request, exchange) => {
  if (request.sessionEpoch > 0) return refuse('FETCH_SESSION_ID_NOT_FOUND');
  const { minBytes, maxBytes } = request;
  const committedOnly = request.isolationLevel === READ_COMMITTED;
  const anyReplica = request.replicaId === DEBUGGING_REPLICA || request.replica.id === DEBUGGING_REPLICA;
  const topics = await answerKnown(request.topics, exchange, (known) => {
    // Like any other refusal, that of an id is not kept waiting.
    const waitMs =
      known.length < request.topics.length ? 0 : Math.max(0, Math.min(request.waitMs, MAX_FETCH_WAIT_MS));
    const fetch = { wants: placesOf(known), minBytes, maxBytes, waitMs, committedOnly, anyReplica };
    return translated(
      exchange.session.call('fetchFromLeaders', fetch, waitMs + DEFAULT_TIMEOUT_MS),
      (fetched) => ({
        ...fetched,
        lastStable: fetched.stableEnd,
        aborted: committedOnly ? fetched.aborted : null,
      }),
    );
  });
  return exchange.version < FIRST_VERSION_WITH_HINTS ? { topics } : withLeaders(topics, exchange);
};

export const listOffsets: Handler<typeof LIST_OFFSETS> = async (
  { topics, isolationLevel },
  { session, version },
) => {
  const places = placesOf(topics).map((place) => ({
    ...place,
    query: SPECIAL_TIMES[place.timestamp]?.query ?? { time: place.timestamp },
  }));
  const offsets = session.call('findOffsets', { places, committedOnly: isolationLevel === READ_COMMITTED });
  const found = await translated(offsets, (offset) => offset);
  const answers = places.map(({ timestamp }, at) => {
    const special = SPECIAL_TIMES[timestamp];
    if (timestamp < 0 && (special === undefined || version < special.since))
      return refuse('UNSUPPORTED_VERSION');
    const answer = (Array.isArray(found) ? found[at] : found) ?? {};
    return special?.remote && !('error' in answer) ? {} : answer;
  });
  return { topics: answerEach(topics, answers) };
};

export const describeProducers: Handler<typeof DESCRIBE_PRODUCERS> = async (request, { session }) => {
  const topics = distinctPartitions(request.topics);
  const places = placesOf(topics).map((place) => ({ ...place, currentEpoch: -1 }));
  const producers = session.call('describeProducers', { places });
  return { topics: answerEach(topics, await translated(producers, (found) => found)) };
};

export const offsetForLeaderEpoch: Handler<typeof OFFSET_FOR_LEADER_EPOCH> = async (
  { topics },
  { session },
) => {
  const ends = session.call('findEpochEnds', { places: placesOf(topics) });
  return { topics: answerEach(topics, await translated(ends, (end) => end)) };
};

function translated<Answer, Part>(
  answers: Promise<readonly (Answer | Refusal)[]>,
  toPart: (answer: Answer) => Part,
): Promise<(Part | Failure)[] | Failure> {
  return answers.then(
    (each) =>
      each.map((answer) => (isRefusal(answer) ? { error: codeOf(answer, READ_ERRORS) } : toPart(answer))),
    failing(READ_ERRORS),
  );
}
