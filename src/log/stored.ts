/** Between the log's own types and their protobuf forms. What is kept is copied out of the decoded bytes. */
import type { Ballot, Member } from '../raft/types.ts';
import type {
  NamedValue,
  StoredBallot,
  StoredDescriptor,
  StoredLoss,
  StoredSnapshot,
} from './generated/storage.js';
import { ORIGIN, startMark } from './mark.ts';
import type { LostState, ReplicaDescriptor, Snapshot } from './types.ts';

function plainMember({ replicaId, nodeId, diskId }: Member): Member {
  return { replicaId, nodeId, diskId };
}

export function descriptorFrom({ groupId, replicaId, founders }: StoredDescriptor): ReplicaDescriptor {
  return { groupId, replicaId, founders: founders.map(plainMember) };
}

export function storedBallot({ term, votedFor }: Ballot): StoredBallot {
  return { term, votedFor: votedFor ?? 0 };
}

export function ballotFrom(stored: StoredBallot | null): Ballot {
  return { term: stored?.term ?? 0, votedFor: stored?.votedFor || undefined };
}

export function storedSnapshot(snapshot: Snapshot): StoredSnapshot {
  const { voters, learners, placementVersion = 0 } = snapshot.membership;
  return {
    point: startMark(snapshot),
    voters: [...voters],
    learners: [...learners],
    placementVersion,
    state: snapshot.state,
  };
}

export function snapshotFrom(stored: StoredSnapshot): Snapshot {
  const { index, term, timeMs, nextOffset } = stored.point ?? ORIGIN;
  const { placementVersion } = stored;
  const members = { voters: stored.voters.map(plainMember), learners: stored.learners.map(plainMember) };
  const membership = placementVersion === 0 ? members : { ...members, placementVersion };
  return { index, term, timeMs, nextOffset, membership, state: new Uint8Array(stored.state) };
}

export function storedValues(values: ReadonlyMap<string, Uint8Array>): NamedValue[] {
  return [...values].map(([name, value]) => ({ name, value }));
}

export function valuesFrom(stored: readonly NamedValue[]): Map<string, Uint8Array> {
  return new Map(stored.map(({ name, value }) => [name, new Uint8Array(value)]));
}

export function storedLoss({ reason, values }: LostState): StoredLoss {
  return { reason, values: storedValues(values) };
}

export function lossFrom({ reason, values }: StoredLoss): LostState {
  return { reason, values: valuesFrom(values) };
}
