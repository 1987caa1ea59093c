import { FlotillaError } from '../../wire/errors.ts';
import { confirmRead } from '../core/commit.ts';
import { asRefusal, notLeader } from '../core/errors.ts';
import { partitionGroupId } from '../core/group-ids.ts';
import type { Call } from '../core/operation.ts';
import { lookUpEach, type Place } from '../core/topic-access.ts';
import type { Partition } from '../partition/partition.ts';
import type { ReadContext } from './context.ts';

/** A partition as a client believes it to be. Kafka's leader epoch is the Raft term. */
export interface LedPlace extends Place {
  /** Negative if the client does not say. */
  readonly currentEpoch: number;
}

/** Why one partition of a request gets no answer. The two names are Kafka's. */
export type Refusal = FlotillaError | 'FENCED_LEADER_EPOCH' | 'UNKNOWN_LEADER_EPOCH';

export function isRefusal(answer: unknown): answer is Refusal {
  return typeof answer === 'string' || answer instanceof FlotillaError;
}

/** For each place, this node's replica if it leads in the epoch that the client names. */
export async function findLeading(
  { catalog, partitions }: ReadContext,
  places: readonly LedPlace[],
  action: 'read' | 'describe',
  call: Call,
): Promise<(Partition | Refusal)[]> {
  const topics = await lookUpEach(catalog, places, action, call);
  return topics.map((topic, at) => {
    if (topic instanceof FlotillaError) return topic;
    const { partition: number = 0, currentEpoch = -1 } = places[at] ?? {};
    const groupId = partitionGroupId(topic, number);
    const partition = partitions.get(groupId);
    if (!partition?.replica.leading) return notLeader({ groupId });
    if (currentEpoch < 0 || currentEpoch === partition.replica.term) return partition;
    return currentEpoch < partition.replica.term ? 'FENCED_LEADER_EPOCH' : 'UNKNOWN_LEADER_EPOCH';
  });
}

/** Resolves once the partition's state is known to be the latest. Its quorum has until the deadline. */
export async function confirmLeading({ replica }: Partition, { deadline }: Call): Promise<void> {
  const { term } = replica;
  await deadline.race(confirmRead(replica), () => notLeader(replica));
  if (!replica.leading || replica.term !== term) throw notLeader(replica);
}

/** Resolves once this node's replica, in whatever role, has all that was committed. */
export function confirmCaughtUp({ replica }: Partition, { deadline }: Call): Promise<void> {
  return deadline.race(confirmRead(replica), () => notLeader({ groupId: replica.groupId }));
}

/** Puts a question to each place's confirmed leader, if that is this node. */
export async function askLeaders<Asked extends LedPlace, Answer>(
  context: ReadContext,
  places: readonly Asked[],
  call: Call,
  ask: (partition: Partition, place: Asked) => Answer | Promise<Answer>,
): Promise<(Answer | Refusal)[]> {
  const found = await findLeading(context, places, 'describe', call);
  const answers = found.map(async (partition, at) => {
    if (isRefusal(partition)) return partition;
    try {
      await confirmLeading(partition, call);
      return await ask(partition, places[at] as Asked);
    } catch (error) {
      return asRefusal(error);
    }
  });
  return Promise.all(answers);
}

/** For each place, this node's replica, in whatever role. */
export async function findReplicas(
  { catalog, partitions }: ReadContext,
  places: readonly Place[],
  call: Call,
): Promise<(Partition | Refusal)[]> {
  const topics = await lookUpEach(catalog, places, 'read', call);
  return topics.map((topic, at) => {
    if (topic instanceof FlotillaError) return topic;
    const groupId = partitionGroupId(topic, places[at]?.partition ?? 0);
    return partitions.get(groupId) ?? notLeader({ groupId });
  });
}

/** Puts a question to this node's replica of each place, once it has all that was committed. */
export async function askReplicas<Answer>(
  context: ReadContext,
  places: readonly Place[],
  call: Call,
  ask: (partition: Partition) => Answer,
): Promise<(Answer | Refusal)[]> {
  const answers = (await findReplicas(context, places, call)).map(async (partition) => {
    if (isRefusal(partition)) return partition;
    try {
      await confirmCaughtUp(partition, call);
      return ask(partition);
    } catch (error) {
      return asRefusal(error);
    }
  });
  return Promise.all(answers);
}
