/**
 * The next safe step from a group's membership toward its placement: add learners, promote those
 * that have caught up, then remove what is no longer wanted. Every step stands on its own, so a new
 * leader simply carries on from what it finds.
 */
import type { Member, Membership, NodeId, Placement, ReplicaId } from '../types.ts';

/** What a leader knows of the members. */
export interface Outlook {
  readonly self: ReplicaId;
  /** Its node is alive and has its disk. */
  isPresent(member: Member): boolean;
  /** Its node is alive and has another disk. */
  isWiped(member: Member): boolean;
  /** True of the leader too. */
  isInSync(member: Member): boolean;
}

export type Step =
  | { readonly kind: 'change'; readonly membership: Membership }
  /** The leader is the one to go, and these should take over, best first. */
  | { readonly kind: 'leave'; readonly successors: readonly NodeId[] };

function has(members: readonly Member[], member: Member): boolean {
  return members.some(({ replicaId }) => replicaId === member.replicaId);
}

function without(members: readonly Member[], member: Member): Member[] {
  return members.filter(({ replicaId }) => replicaId !== member.replicaId);
}

/** An earlier leader has acted on a newer placement, which this node has yet to hear of. */
export function isStale(
  placement: Placement,
  { voters, learners, placementVersion = 0 }: Membership,
): boolean {
  const unknown = ({ replicaId }: Member): boolean => replicaId >= placement.nextReplicaId;
  return placement.version < placementVersion || voters.some(unknown) || learners.some(unknown);
}

/** Undefined if the group is as it should be, or must wait for a member. */
export function nextStep(placement: Placement, current: Membership, outlook: Outlook): Step | undefined {
  if (isStale(placement, current) || placement.voters.length === 0) return undefined;
  const { voters, learners } = current;
  const wanted = [...placement.voters, ...placement.learners];
  const change = (voters: readonly Member[], learners: readonly Member[]): Step => ({
    kind: 'change',
    membership: { voters, learners, placementVersion: placement.version },
  });
  const survivesWithout = (member: Member): boolean =>
    without(voters, member).filter(outlook.isInSync).length * 2 > voters.length - 1;

  // A voter that can never answer again goes first. With it still counted, promoting its replacement
  // would raise the quorum to all who are left.
  const surplus = voters.filter((voter) => !has(placement.voters, voter));
  const superseded = (voter: Member): boolean =>
    !has(wanted, voter) && (outlook.isWiped(voter) || wanted.some(({ nodeId }) => nodeId === voter.nodeId));
  const lost = surplus.find(
    (voter) => superseded(voter) && voter.replicaId !== outlook.self && survivesWithout(voter),
  );
  if (lost) return change(without(voters, lost), learners);

  const kept = learners.filter((learner) => has(wanted, learner));
  const added = wanted.filter(
    (member) =>
      !has(learners, member) &&
      !voters.some(({ nodeId }) => nodeId === member.nodeId) &&
      outlook.isPresent(member),
  );
  if (added.length > 0 || kept.length < learners.length) return change(voters, [...kept, ...added]);

  const ready = learners.find((learner) => has(placement.voters, learner) && outlook.isInSync(learner));
  if (ready) return change([...voters, ready], without(learners, ready));

  // Only the voters beyond the placement's number may go, so that no step leaves fewer copies.
  const spare = voters.length > placement.voters.length ? surplus : [];
  const others = spare.filter((voter) => voter.replicaId !== outlook.self && survivesWithout(voter));
  const leaving = others.find((voter) => !outlook.isInSync(voter)) ?? others[0];
  if (leaving)
    return change(without(voters, leaving), has(wanted, leaving) ? [...learners, leaving] : learners);

  const self = surplus.find((voter) => voter.replicaId === outlook.self);
  if (!self || (spare.length === 0 && !superseded(self))) return undefined;
  const staying = voters.filter((voter) => has(placement.voters, voter)).map(({ nodeId }) => nodeId);
  return {
    kind: 'leave',
    successors: [...placement.preferredLeaders.filter((id) => staying.includes(id)), ...staying],
  };
}
