/** How a replica that hears no heartbeats finds out that its leader is gone. */
import { askForVote, campaign, findHeir, hasten, onPreVote } from './election.ts';
import type { Address } from './environment.ts';
import { relink } from './leading.ts';
import { findVoter } from './membership.ts';
import type { PreVote, Resign, Signal } from './messages.ts';
import { findFollower, probe } from './replication.ts';
import { Retry } from './retry.ts';
import { forgetLeader, restartElectionTimer, sendResign } from './roles.ts';
import type { Following, State } from './state.ts';
import type { NodeId } from './types.ts';

export function start(state: State, atOnce: boolean): void {
  const { voters } = state.membership;
  const [first] = voters;
  // A read may have woken it before.
  if (state.leading) return;
  restartElectionTimer(state);
  if (!first) return;
  if (first.replicaId === state.id && (state.term === 0 || voters.length === 1)) campaign(state);
  // The first founder may have asked for our vote before we existed.
  else if (state.term === 0) inquire(state, first);
  else hasten(state, atOnce);
  // The first in line may not have started yet.
  const heir = atOnce && !state.campaign && !state.following ? findHeir(state) : undefined;
  if (heir) inquire(state, heir);
}

export function linkChanged(state: State, nodeId: NodeId, crashed: boolean): void {
  const { leading, following } = state;
  if (state.fenced) return;
  if (leading) {
    for (const follower of leading.followers)
      if (follower.member.nodeId === nodeId) relink(state, leading, follower);
    return;
  }
  if (following) {
    if (following.leader.nodeId !== nodeId || isLinkIntact(state, following)) return;
    loseLeader(state, following, crashed);
  } else if (state.membership.voters.some((voter) => voter.nodeId === nodeId)) {
    state.failedCampaigns = 0;
    hasten(state, crashed && state.formerLeader?.nodeId === nodeId);
    state.wake();
  }
  // It may still lead, and its own end of the link may never have broken.
  if (state.formerLeader?.nodeId === nodeId) inquire(state, state.formerLeader);
}

function isLinkIntact(state: State, following: Following): boolean {
  return state.host.linkEpoch(following.leader.nodeId) === following.linkEpoch;
}

function loseLeader(state: State, { rival }: Following, forCertain: boolean): void {
  forgetLeader(state);
  if (rival) onPreVote(state, { replicaId: rival.request.from, nodeId: rival.nodeId }, rival.request);
  if (!state.campaign) hasten(state, forCertain);
}

/** A pre-vote is a sign that its sender, at least, has lost touch with the leader. */
export function noteDoubt(state: State, nodeId: NodeId, request: PreVote): void {
  if (request.invited) return;
  const follower = findFollower(state, request.from);
  if (follower) probe(state, follower);
  if (!state.following || !findVoter(state.membership, request.from)) return;
  state.following.rival = { nodeId, request };
  audit(state);
}

export function audit(state: State): void {
  const { leading, following } = state;
  if (state.fenced) return;
  if (leading) {
    for (const follower of leading.followers) if (follower.linked) probe(state, follower);
  } else if (following) {
    if (following.inquiry) return;
    following.inquiry = new Retry(state.options.retryTicks);
    inquire(state, following.leader);
    state.wake();
  } else {
    for (const voter of state.membership.voters) inquire(state, voter);
    state.wake();
  }
}

function inquire(state: State, to: Address): void {
  if (to.replicaId !== state.id && state.host.linkEpoch(to.nodeId) !== undefined)
    state.send(to, { kind: 'inquire' });
}

export function onInquire(state: State, asker: Address, inquiry: Signal): void {
  const follower = findFollower(state, asker.replicaId);
  if (follower) probe(state, follower);
  else if (state.campaign && findVoter(state.membership, asker.replicaId))
    askForVote(state, state.campaign, asker);
  // A candidate may be about to lead the term that is asked about.
  const undecided = state.campaign?.phase === 'vote' && inquiry.term === state.term;
  if (!follower && !undecided && inquiry.term > 0) sendResign(state, asker, inquiry.term);
}

export function onResign(state: State, sender: Address, resign: Resign): void {
  const { following } = state;
  if (following?.leader.replicaId === resign.from && resign.term >= state.term) {
    loseLeader(state, following, resign.vacant);
  }
  state.host.send(sender.nodeId, { kind: 'resignReply', from: state.id, to: resign.from, term: resign.term });
}

export function tickLoyalty(state: State, following: Following): void {
  const { inquiry } = following;
  if (!inquiry) {
    following.rival = undefined;
  } else if (inquiry.waitedTicks >= state.options.silenceTicks || !isLinkIntact(state, following)) {
    loseLeader(state, following, false);
  } else {
    if (inquiry.tick()) inquire(state, following.leader);
    state.wake();
  }
}
