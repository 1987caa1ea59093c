import type { Client, StartPosition } from '../client/api.ts';
import type { Place } from './parse.ts';
import { type ClientFlags, limits } from './session.ts';

/** A plain offset applies to the chosen partition, or else to every partition of the topic. */
export async function startPosition(
  client: Client,
  topic: string,
  flags: ClientFlags & { readonly offset: Place; readonly partition?: number },
): Promise<StartPosition> {
  const { offset: place, partition } = flags;
  if (typeof place === 'string' || !('offset' in place)) return place;
  const chosen =
    partition === undefined
      ? (await client.topics.describe(topic, limits(flags))).partitions
      : [{ partition }];
  return { offsets: Object.fromEntries(chosen.map((one) => [one.partition, place.offset])) };
}
