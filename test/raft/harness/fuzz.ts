/** Random schedules for one group. `Safety` watches every step; at the end the group must recover unaided. */
import assert from 'node:assert/strict';
import { addLearner, Group, setRole } from './group.ts';
import type { Peer } from './peer.ts';

const STEPS = 1500;
const MAX_NODES = 6;

type Action = (group: Group, peer: Peer) => void;

function below(group: Group, limit: number): number {
  return Math.floor(group.random() * limit);
}

function pick<Item>(group: Group, items: readonly Item[]): Item {
  return items[below(group, items.length)] as Item;
}

function takeAny<Item>(group: Group, items: Item[]): Item | undefined {
  return items.splice(below(group, items.length), 1)[0];
}

function deliverSome(group: Group): void {
  for (const packet of group.inFlight.splice(0, 1 + below(group, 4))) group.deliver(packet);
}

function carryOne(group: Group): void {
  const transfer = group.transfers.shift();
  if (transfer) group.carry(transfer);
}

function changeMembership(group: Group, leader: Peer): void {
  if (!leader.raft.mayChangeMembership) return;
  const { voters, learners } = leader.raft.membership;
  const nodeId = 1 + below(group, MAX_NODES);
  const voter = voters.find((member) => member.nodeId === nodeId);
  const learner = learners.find((member) => member.nodeId === nodeId);
  if (learner) setRole(leader, learner, pick(group, ['voter', 'voter', 'removed'] as const));
  else if (voter && voters.length > 1) setRole(leader, voter, pick(group, ['learner', 'removed'] as const));
  // A host deletes a replica only once its removal is committed, which a deposed leader cannot know.
  else if (!voter && leader.raft.commitIndex === group.safety.committedCount && isLatest(group, leader)) {
    addLearner(group, leader, nodeId);
  }
}

function isLatest(group: Group, leader: Peer): boolean {
  return group.peers.every((peer) => peer.raft.term <= leader.raft.term);
}

/** What a healthy group does, each with its weight. */
const WORK: readonly [number, Action][] = [
  [40, deliverSome],
  [25, (_, peer) => peer.flushDue && peer.flush()],
  [25, (group, peer) => peer.log.sync(1 + below(group, 3))],
  [25, (_, peer) => peer.tick()],
  [5, (_, peer) => peer.loads.shift()?.()],
  [3, carryOne],
  [5, (group, peer) => group.noticeLinks([peer])],
  [15, (group, peer) => peer.leads && !peer.raft.transferring && peer.propose(`entry ${group.sent.length}`)],
  [4, (_, peer) => peer.read()],
  [2, (group) => group.tick(below(group, 6))],
];

/** Each seed uses some of these, at rates of its own. */
const FAULTS: readonly Action[] = [
  (group) => takeAny(group, group.inFlight),
  (group) => group.inFlight.push(...group.inFlight.splice(0, 1 + below(group, 3)).reverse()),
  (group) => group.sent.length > 0 && group.deliver(pick(group, group.sent)),
  (group) => group.sent.length > 0 && group.deliver(pick(group, group.sent.slice(-20))),
  (group, peer) => group.crash(peer.id, below(group, 3)),
  (group, peer) => {
    group.crash(peer.id, below(group, 3));
    group.restart(peer.id);
  },
  (group, peer) => group.block(peer.id, pick(group, group.peers).id),
  (group, peer) => group.isolate(peer.id),
  (group, peer) => group.renewLink(peer, pick(group, group.peers).id),
  (group) => takeAny(group, group.transfers)?.ended(),
  (group, peer) => peer.raft.transferLeadership(pick(group, group.peers).member.replicaId),
  (_, peer) => peer.raft.stepDown(),
  (_, peer) => peer.raft.campaign(),
  (_, peer) => peer.raft.audit(),
  (_, peer) => peer.compact(),
  (group, peer) =>
    Object.assign(peer, { [pick(group, ['full', 'cold', 'diskHangs'])]: group.random() < 0.5 }),
  (group, peer) => Object.assign(peer, { fit: group.random() < 0.5 }),
  changeMembership,
  (group) => group.leader && changeMembership(group, group.leader),
];

function restartAll(group: Group): void {
  for (const peer of group.peers) if (!peer.up) group.restart(peer.id);
}

function storm(group: Group): void {
  const faults = FAULTS.map((fault): [number, Action] => [
    group.random() < 0.6 ? 3 * group.random() ** 2 : 0,
    fault,
  ]);
  const actions: [number, Action][] = [...WORK, ...faults, [1.5, restartAll], [1.5, () => group.heal()]];
  const totalWeight = actions.reduce((sum, [weight]) => sum + weight, 0);
  for (let step = 0; step < STEPS; step++) {
    let left = group.random() * totalWeight;
    const action = actions.find(([weight]) => {
      left -= weight;
      return left < 0;
    });
    const up = group.peers.filter((peer) => peer.up);
    if (up.length > 0) action?.[1](group, pick(group, up));
    else restartAll(group);
  }
}

/** With no client traffic and no audit, the group must elect, catch every member up, and fall asleep. */
function recover(group: Group): void {
  // Messages that a real link loses always come with a new epoch.
  for (const peer of group.peers) {
    Object.assign(peer, { full: false, diskHangs: false });
    for (const other of group.peers) group.renewLink(peer, other.id);
  }
  restartAll(group);
  group.heal();

  const members = (leader: Peer): Peer[] => [
    leader,
    ...leader.raft.followers.map(({ member }) => group.at(member.nodeId)),
  ];
  const isAtRest = (leader: Peer): boolean =>
    leader.raft.followers.every((follower) => follower.inSync) &&
    members(leader).every(
      ({ raft, awake }) =>
        !awake &&
        raft.commitIndex === leader.log.last.index &&
        raft.leader?.replicaId === leader.member.replicaId,
    );
  group.until(() => group.leader !== undefined && isAtRest(group.leader));

  const { leader } = group;
  assert(leader);
  const last = group.commit(leader.id, 'last');
  const reads = members(leader).map((peer) => peer.read());
  group.until(() => isAtRest(leader));
  for (const read of reads) assert.equal(read.outcome, last.index);
  for (const peer of members(leader)) assert.deepEqual(peer.applied, leader.applied);
  for (const peer of group.peers) assert.equal(peer.lostThrough, undefined, 'a sound replica was fenced');
}

export function fuzz(seed: number): Group {
  const tight = seed % 2 === 0;
  const size = [3, 3, 5, 1, 2, 4, 3][seed % 7] ?? 3;
  const group = new Group(
    size,
    { electionTicks: 4, silenceTicks: 30, ...(tight && { maxAppendBytes: 1, windowBytes: 1 }) },
    seed,
  );
  try {
    storm(group);
    recover(group);
  } catch (cause) {
    throw new Error(`seed ${seed} failed`, { cause });
  }
  return group;
}
