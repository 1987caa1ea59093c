/**
 * A membership counts from the moment that it is in the log. Voters change one at a time, so any
 * majority of the old ones shares a replica with any majority of the new.
 */
import type { State } from './state.ts';
import type { LogIndex, Member, Membership, ReplicaId } from './types.ts';

/** The membership in force at `index`, which must not lie before the snapshot. */
export function membershipAt(state: State, index: LogIndex): Membership {
  if (index >= state.membershipIndex) return state.membership;
  return readMembership(state, index).membership;
}

/** Call it whenever the log has gained or lost a membership. */
export function loadMembership(state: State): void {
  const { membership, index } = readMembership(state, state.log.last.index);
  state.membership = membership;
  state.membershipIndex = index;
}

function readMembership({ log, host }: State, index: LogIndex): { membership: Membership; index: LogIndex } {
  const entry = log.membershipEntries.findLast((candidate) => candidate.index <= index);
  if (entry) return { membership: host.decodeMembership(entry), index: entry.index };
  return log.snapshot ?? { membership: { voters: log.descriptor.founders, learners: [] }, index: 0 };
}

export function findVoter(membership: Membership, id: ReplicaId): Member | undefined {
  return membership.voters.find((voter) => voter.replicaId === id);
}

/**
 * This replica, if it may campaign. One whose removal is not known to be committed still may: its log
 * can be the only one that the others would vote for.
 */
export function selfAsCandidate(state: State): Member | undefined {
  const voter = findVoter(state.membership, state.id);
  if (voter || state.membershipIndex <= state.commitIndex) return voter;
  return findVoter(membershipAt(state, state.membershipIndex - 1), state.id);
}

export function isMajority({ voters }: Membership, counts: (voter: Member) => boolean): boolean {
  return voters.filter(counts).length * 2 > voters.length;
}

export function countVoterChanges(before: Membership, after: Membership): number {
  const missing = (from: Membership, to: Membership): number =>
    from.voters.filter((voter) => !findVoter(to, voter.replicaId)).length;
  return missing(before, after) + missing(after, before);
}

/** The voters, best leader first. */
export function lineOfSuccession(state: State): Member[] {
  const preferred = state.host.preferredLeaders();
  const rank = ({ nodeId }: Member): number =>
    preferred.includes(nodeId) ? preferred.indexOf(nodeId) : preferred.length;
  return state.membership.voters.toSorted((one, other) => rank(one) - rank(other));
}

export function raiseCommit(state: State, index: LogIndex): void {
  if (index <= state.commitIndex) return;
  const settlesMembership = state.commitIndex < state.membershipIndex;
  state.commitIndex = index;
  state.host.committed();
  if (settlesMembership) state.host.changed();
}
