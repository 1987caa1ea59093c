/** Applies the rules of terms to a message, and hands it to its part of the protocol. */
import { campaign, onPreVote, onPreVoteReply, onVote, onVoteReply } from './election.ts';
import type { Address } from './environment.ts';
import { onAppend } from './following.ts';
import { onReply } from './leading.ts';
import { noteDoubt, onInquire, onResign } from './liveness.ts';
import { findVoter } from './membership.ts';
import type { Message } from './messages.ts';
import { finishReads, onReadIndex } from './reads.ts';
import { findFollower } from './replication.ts';
import { adoptTerm, onResignReply } from './roles.ts';
import type { State } from './state.ts';
import type { NodeId } from './types.ts';

export function receive(state: State, nodeId: NodeId, message: Message): void {
  if (state.fenced || message.to !== state.id) return;
  const sender = { replicaId: message.from, nodeId };
  // These raise nobody's term, since a removed or cut-off replica may send them.
  switch (message.kind) {
    case 'preVote':
      onPreVote(state, sender, message);
      noteDoubt(state, nodeId, message);
      return;
    case 'inquire':
      onInquire(state, sender, message);
      return;
    case 'resign':
      onResign(state, sender, message);
      return;
    case 'resignReply':
      onResignReply(state, message);
      return;
    default:
      receiveInTerm(state, sender, message);
  }
}

function receiveInTerm(state: State, sender: Address, message: Message): void {
  const isRequest = message.kind === 'append' || message.kind === 'vote';
  // A leader has no business with the answers of a replica that it has removed.
  if (state.leading && !isRequest && !findFollower(state, message.from)) return;
  if (message.term > state.term) adoptTerm(state, message.term);

  // One that grants a pre-vote may well be in an earlier term.
  if (message.kind === 'preVoteReply') onPreVoteReply(state, message);
  else if (message.term === state.term) dispatch(state, sender, message);
  else if (isRequest) state.send(sender, { kind: 'outdated' });
}

function dispatch(state: State, sender: Address, message: Message): void {
  const { leading } = state;
  switch (message.kind) {
    case 'append':
      onAppend(state, sender, message);
      return;
    case 'appended':
    case 'mismatch': {
      const follower = findFollower(state, message.from);
      if (leading && follower) onReply(state, leading, follower, message);
      return;
    }
    case 'vote':
      onVote(state, sender, message);
      return;
    case 'voteReply':
      onVoteReply(state, message);
      return;
    case 'readIndex':
      if (leading) onReadIndex(state, leading, sender, message.token);
      return;
    case 'readIndexReply':
      finishReads(state, message.token, message.index);
      return;
    case 'takeOver':
      if (state.following && !state.campaign && findVoter(state.membership, state.id)) campaign(state, true);
      return;
    default:
      // All that `outdated` has to say is its term.
      return;
  }
}
