/** Handing leadership over: stop taking entries, let all of them commit, then invite the successor. */
import { lineOfSuccession } from './membership.ts';
import type { Progress } from './progress.ts';
import { findFollower } from './replication.ts';
import type { Leading, State, Transfer } from './state.ts';
import type { ReplicaId } from './types.ts';

export function startTransfer(state: State, to: ReplicaId | undefined): boolean {
  const { leading } = state;
  if (!leading) return false;
  if (leading.transfer) return to === undefined || to === leading.transfer.to.member.replicaId;
  const successor = to === undefined ? bestSuccessor(state) : findFollower(state, to);
  if (!successor?.votes || !successor.linked) return false;
  leading.transfer = { to: successor, ticksLeft: state.options.transferTicks, invited: false };
  state.requestFlush();
  state.wake();
  state.host.changed();
  return true;
}

function bestSuccessor(state: State): Progress | undefined {
  const able = lineOfSuccession(state)
    .map((voter) => findFollower(state, voter.replicaId))
    .filter((follower) => follower?.linked && state.host.isFit(follower.member.nodeId));
  return able.find((follower) => follower?.inSync) ?? able.find((follower) => follower?.flow === 'streaming');
}

/** Waiting for the commit as well means that a handover leaves no proposal's fate unknown. */
export function inviteSuccessor(state: State, { transfer }: Leading): void {
  const lastIndex = state.log.last.index;
  if (!transfer || transfer.invited || transfer.to.matchIndex < lastIndex || state.commitIndex < lastIndex)
    return;
  transfer.invited = true;
  state.send(transfer.to.member, { kind: 'takeOver' });
}

export function tickTransfer(state: State, leading: Leading, transfer: Transfer): void {
  if (--transfer.ticksLeft <= 0 || !transfer.to.linked) {
    leading.transfer = undefined;
    state.host.changed();
    return;
  }
  if (transfer.ticksLeft % state.options.retryTicks === 0) {
    transfer.invited = false;
    state.requestFlush();
  }
  state.wake();
}
