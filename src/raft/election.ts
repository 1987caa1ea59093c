/**
 * Every campaign starts with a pre-vote, which a replica refuses while it has a leader. So one that is
 * cut off, removed or confused never raises the term, and hurrying a campaign risks nothing.
 */
import type { Address } from './environment.ts';
import { becomeLeader } from './leading.ts';
import { findVoter, isMajority, lineOfSuccession, selfAsCandidate } from './membership.ts';
import type { PreVote, PreVoteReply, Vote, VoteReply } from './messages.ts';
import { Retry } from './retry.ts';
import { forgetLeader, restartElectionTimer } from './roles.ts';
import type { Campaign, State } from './state.ts';
import { compareToLog } from './terms.ts';
import type { Member, ReplicaId } from './types.ts';
import { writeBallot } from './writes.ts';

export function campaign(state: State, invited = false): void {
  if (state.fenced || !selfAsCandidate(state)) return;
  if (state.abstainTicksLeft > 0 && !invited) return;
  const preVote = openCampaign(state, 'preVote', invited);
  countVote(state, preVote, state.id);
}

function openCampaign(state: State, phase: Campaign['phase'], invited: boolean): Campaign {
  const opened: Campaign = { phase, invited, granted: new Set(), retry: new Retry(state.options.retryTicks) };
  const changesRole = phase === 'vote' || state.campaign?.phase === 'vote';
  state.campaign = opened;
  restartElectionTimer(state);
  canvass(state, opened);
  if (changesRole) state.host.changed();
  return opened;
}

function canvass(state: State, running: Campaign): void {
  for (const voter of state.membership.voters) {
    if (voter.replicaId !== state.id && state.isLinked(voter)) askForVote(state, running, voter);
  }
}

export function askForVote(state: State, { phase, invited, granted }: Campaign, voter: Address): void {
  if (granted.has(voter.replicaId)) return;
  const { index: lastIndex, term: lastTerm } = state.log.last;
  if (phase === 'preVote') state.send(voter, { kind: 'preVote', lastIndex, lastTerm, invited });
  else state.send(voter, { kind: 'vote', lastIndex, lastTerm });
}

function countVote(state: State, running: Campaign, voter: ReplicaId): void {
  running.granted.add(voter);
  const self = selfAsCandidate(state);
  if (!self || !isMajority(state.membership, ({ replicaId }) => running.granted.has(replicaId))) return;
  if (running.phase === 'vote') {
    becomeLeader(state, self);
    return;
  }
  forgetLeader(state);
  writeBallot(state, state.term + 1, state.id);
  openCampaign(state, 'vote', false);
}

/** A candidate's vote for itself counts like any other: once it is durable. */
export function countOwnVote(state: State): void {
  if (state.campaign?.phase === 'vote' && !state.ballotWrite) countVote(state, state.campaign, state.id);
}

export function onPreVote(state: State, candidate: Address, request: PreVote): void {
  const lead = compareToLog(state.log, request.lastIndex, request.lastTerm);
  const granted = request.term >= state.term && lead >= 0 && !isLoyal(state, request);
  state.send(candidate, { kind: 'preVoteReply', askedInTerm: request.term, granted });
  if (state.leading || state.following) return;

  // Two that ask at once would both win the pre-vote and then split the vote, so one gives way.
  const yields = granted && (lead > 0 || request.from < state.id);
  if (yields && state.campaign?.phase === 'preVote') state.campaign = undefined;
  // The candidate cannot win our vote, and we may win its.
  if (lead < 0 && !state.campaign && isFit(state)) campaign(state);
}

function isLoyal({ leading, following, term }: State, request: PreVote): boolean {
  const invited = request.invited && request.term === term;
  if (leading) return !invited || leading.transfer?.to.member.replicaId !== request.from;
  return following !== undefined && !invited;
}

export function onPreVoteReply(state: State, reply: PreVoteReply): void {
  if (reply.granted && reply.askedInTerm === state.term && state.campaign?.phase === 'preVote') {
    countVote(state, state.campaign, reply.from);
  }
}

/** Membership is not consulted: ours may be behind, and the candidate's decides whose votes count. */
export function onVote(state: State, candidate: Address, request: Vote): void {
  const free = state.votedFor === undefined || state.votedFor === request.from;
  const granted = free && compareToLog(state.log, request.lastIndex, request.lastTerm) >= 0;
  if (granted && state.votedFor === undefined) {
    writeBallot(state, state.term, request.from);
    restartElectionTimer(state);
  }
  state.send(candidate, { kind: 'voteReply', granted });
}

export function onVoteReply(state: State, reply: VoteReply): void {
  if (reply.granted && state.campaign?.phase === 'vote') countVote(state, state.campaign, reply.from);
}

/** Spares the group the election timeout if this replica is the first that could succeed the leader. */
export function hasten(state: State, atOnce: boolean): void {
  if (!isHeir(state) || state.campaign?.phase === 'vote') return;
  if (atOnce) campaign(state);
  else state.heirTicksLeft ||= state.options.retryTicks;
}

function isHeir(state: State): boolean {
  return findHeir(state)?.replicaId === state.id;
}

export function findHeir(state: State): Member | undefined {
  return lineOfSuccession(state).find(
    (voter) =>
      voter.replicaId !== state.formerLeader?.replicaId &&
      (voter.replicaId === state.id || state.isLinked(voter)) &&
      state.host.isFit(voter.nodeId),
  );
}

export function tickElection(state: State): void {
  if (!state.campaign && (state.following || !couldWin(state))) return;
  state.wake();
  // However slow the disk, a vote gets its full time once it is durable.
  if (state.ballotWrite) return;
  // One that is ahead in line may have turned up meanwhile, as happens when all nodes start together.
  const inherits = state.heirTicksLeft > 0 && --state.heirTicksLeft === 0 && isHeir(state);
  if (!inherits && --state.electionTicksLeft > 0) {
    if (state.campaign?.retry.tick()) canvass(state, state.campaign);
  } else if (state.following || !couldWin(state)) {
    state.campaign = undefined;
    restartElectionTimer(state);
    state.host.changed();
  } else {
    if (state.campaign) state.failedCampaigns++;
    campaign(state);
  }
}

/** Without links to a majority there is nothing to do but sleep until a link changes. */
export function couldWin(state: State): boolean {
  const reachable = isMajority(
    state.membership,
    (voter) => voter.replicaId === state.id || state.isLinked(voter),
  );
  return reachable && selfAsCandidate(state) !== undefined;
}

function isFit(state: State): boolean {
  const self = findVoter(state.membership, state.id);
  return self !== undefined && state.host.isFit(self.nodeId);
}
