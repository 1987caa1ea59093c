/** A leader's term: its start, its entries and commits, and the watch that it keeps on its followers. */
import { InvariantError } from './invariant.ts';
import { countVoterChanges, findVoter, raiseCommit } from './membership.ts';
import type { Appended, Mismatch } from './messages.ts';
import { Progress, reachedByMajority } from './progress.ts';
import { confirmReads, repeatReads } from './reads.ts';
import { onAppended, onMismatch, probe, replicate } from './replication.ts';
import { resign, sendResign } from './roles.ts';
import type { Leading, State } from './state.ts';
import { tickTransfer } from './transfer.ts';
import type { Entry, Member, Membership } from './types.ts';
import { writeEntries } from './writes.ts';

export function becomeLeader(state: State, self: Member): void {
  const leading: Leading = {
    self,
    startIndex: state.log.last.index + 1,
    followers: [],
    votes: false,
    sequence: 0,
    readSequence: 0,
    reads: undefined,
    transfer: undefined,
    ticksWithoutQuorum: 0,
  };
  state.leading = leading;
  state.campaign = undefined;
  state.formerLeader = undefined;
  state.resignation = undefined;
  state.failedCampaigns = 0;
  trackMembers(state, leading);
  appendAsLeader(state, state.host.createEntry(state.term));
  repeatReads(state);
  state.host.changed();
}

export function appendAsLeader(state: State, entry: Entry): void {
  const { leading, log, term } = state;
  if (!leading || leading.transfer || entry.term !== term || entry.index !== log.last.index + 1) {
    throw new InvariantError('only a leader in office appends, in its own term and at the end of its log', {
      term,
      entryTerm: entry.term,
      entryIndex: entry.index,
      lastIndex: log.last.index,
    });
  }
  writeEntries(state, [entry], entry.index);
  state.requestFlush();
  state.wake();
}

export function mayChangeMembership({ leading, commitIndex, membershipIndex }: State): boolean {
  // Until our no-op commits, an earlier leader's change that we never saw could still come to count.
  return (
    !!leading && !leading.transfer && commitIndex >= leading.startIndex && commitIndex >= membershipIndex
  );
}

export function changeMembership(state: State, next: Membership): void {
  const { leading, membership } = state;
  if (
    !leading ||
    !mayChangeMembership(state) ||
    next.voters.length === 0 ||
    countVoterChanges(membership, next) > 1
  ) {
    throw new InvariantError('voters change one at a time, and one always remains', { membership, next });
  }
  appendAsLeader(state, state.host.createEntry(state.term, next));
  const before = leading.followers;
  trackMembers(state, leading);
  for (const follower of before) {
    if (!leading.followers.includes(follower)) sendResign(state, follower.member, state.term);
  }
  advanceCommit(state, leading);
}

function trackMembers(state: State, leading: Leading): void {
  const { membership } = state;
  leading.votes = findVoter(membership, state.id) !== undefined;
  leading.followers = [...membership.voters, ...membership.learners]
    .filter((member) => member.replicaId !== state.id)
    .map((member) => {
      const known = leading.followers.find((follower) => follower.member.replicaId === member.replicaId);
      const follower = known ?? meetFollower(state, leading, member);
      follower.votes = membership.voters.includes(member);
      return follower;
    });
}

/** Most followers hold the whole log, so the next entry goes out unasked and doubles as a probe. */
function meetFollower(state: State, leading: Leading, member: Member): Progress {
  const follower = new Progress(member, Math.max(state.log.last.index, leading.startIndex), state.options);
  follower.flow = 'streaming';
  follower.linked = state.isLinked(member);
  follower.targetIndex = Math.max(state.commitIndex, leading.startIndex);
  return follower;
}

/** Whatever was under way on the old link may be lost, and the follower may have restarted. */
export function relink(state: State, leading: Leading, follower: Progress): void {
  follower.linked = state.isLinked(follower.member);
  follower.restart(
    follower.flow === 'snapshot' ? 'snapshot' : 'probing',
    state.log.last.index + 1,
    leading.sequence,
  );
  follower.retry.reset();
  follower.commitIndex = 0;
  follower.silentTicks = 0;
  follower.targetIndex = Math.max(state.commitIndex, leading.startIndex);
  follower.lagTicks = 0;
  setInSync(state, follower, false);
  if (follower.linked) probe(state, follower);
  else state.wake();
}

export function onReply(
  state: State,
  leading: Leading,
  follower: Progress,
  reply: Appended | Mismatch,
): void {
  const { matchIndex } = follower;
  follower.silentTicks = 0;
  follower.sequence = Math.max(follower.sequence, reply.sequence);
  if (reply.kind === 'appended') onAppended(state, leading, follower, reply);
  else onMismatch(state, leading, follower, reply);
  judgeSync(state, leading, follower);
  if (!isSettled(state, follower)) state.wake();
  if (leading.transfer) state.requestFlush();
  confirmReads(state, leading);
  if (follower.matchIndex > matchIndex) advanceCommit(state, leading);
}

export function advanceCommit(state: State, leading: Leading): void {
  // The leader sends while it syncs, so its own log counts only as far as it is durable.
  const majorityIndex = reachedByMajority(leading, state.durableIndex, (follower) => follower.matchIndex);
  // A majority holding an entry of an earlier term proves nothing: a replica without it could still be
  // elected and overwrite it (figure 8 of the Raft paper). Such entries commit along with our no-op.
  if (majorityIndex < leading.startIndex) return;
  if (majorityIndex <= state.commitIndex) return;
  raiseCommit(state, majorityIndex);
  confirmReads(state, leading);
  state.requestFlush();
  state.wake();
  if (leading.votes || state.commitIndex < state.membershipIndex) return;
  replicate(state, leading);
  resign(state);
}

function judgeSync(state: State, leading: Leading, follower: Progress): void {
  if (follower.matchIndex < follower.targetIndex || follower.flow !== 'streaming' || !follower.linked) return;
  if (follower.lagTicks <= state.options.electionTicks || follower.matchIndex >= state.commitIndex) {
    setInSync(state, follower, true);
  }
  follower.targetIndex = Math.max(state.commitIndex, leading.startIndex);
  follower.lagTicks = 0;
}

function setInSync(state: State, follower: Progress, inSync: boolean): void {
  if (follower.inSync === inSync) return;
  follower.inSync = inSync;
  state.host.changed();
}

/** It has confirmed all there is to know, so it needs no more attention. */
function isSettled(state: State, follower: Progress): boolean {
  return (
    follower.flow === 'streaming' &&
    follower.matchIndex === state.log.last.index &&
    follower.commitIndex >= state.commitIndex &&
    follower.sequence >= follower.urgentSequence
  );
}

export function tickLeader(state: State, leading: Leading): void {
  const { silenceTicks, quorumTicks } = state.options;
  for (const follower of leading.followers) if (follower.linked) tickFollower(state, follower);
  if (leading.transfer) tickTransfer(state, leading, leading.transfer);

  const answers = (follower: Progress): number =>
    Number(follower.linked && follower.silentTicks < silenceTicks);
  if (reachedByMajority(leading, 1, answers) === 1) leading.ticksWithoutQuorum = 0;
  else if (++leading.ticksWithoutQuorum >= quorumTicks) resign(state);
  else state.wake();
}

function tickFollower(state: State, follower: Progress): void {
  if (isSettled(state, follower)) {
    follower.retry.reset();
    return;
  }
  follower.silentTicks++;
  if (follower.matchIndex < follower.targetIndex || follower.flow !== 'streaming') follower.lagTicks++;
  if (Math.max(follower.silentTicks, follower.lagTicks) >= state.options.silenceTicks)
    setInSync(state, follower, false);
  // An empty append costs little on a slow link, and its answer shows whether entries were lost.
  if (follower.retry.tick()) probe(state, follower);
  state.wake();
}
