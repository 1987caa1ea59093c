import test from 'ava';
import { addLearner, type Group, setRole, sleepingGroup } from './harness/group.ts';

function voterNodes(group: Group, id: number): number[] {
  return group.at(id).raft.membership.voters.map((voter) => voter.nodeId);
}

test('a group of one grows to three through learners', (t) => {
  const group = sleepingGroup(1);
  const leader = group.at(1);
  group.commit(1, 'early');
  for (const id of [2, 3]) {
    const { member } = addLearner(group, leader, id);
    group.until(() => leader.raft.followers.every((follower) => follower.inSync));
    setRole(leader, member, 'voter');
    group.settle();
  }
  group.crash(1);
  group.settle();
  t.deepEqual(group.leader?.applied, ['early']);
});

test('a learner neither counts toward a commit nor campaigns', (t) => {
  const group = sleepingGroup();
  addLearner(group, group.at(1), 4);
  group.sleep();
  group.crash(2);
  group.crash(3);
  const entry = group.at(1).propose('on the leader and a learner');
  group.sleep();
  t.is(group.at(4).log.durable.entries.at(-1), entry);
  t.false(group.safety.isCommitted(entry));
  t.is(group.leader, undefined);
});

test('membership changes only after a commit in the own term, and by one voter at a time', (t) => {
  const group = sleepingGroup(5);
  const leader = group.at(2);
  group.drop = ({ message }) => message.kind === 'appended';
  group.crash(1);
  group.elect(2);
  t.false(leader.raft.mayChangeMembership);
  t.throws(() => setRole(leader, group.at(1).member, 'removed'), { name: 'InvariantError' });

  group.heal();
  group.sleep();
  const twoGone = { voters: leader.raft.membership.voters.slice(0, 3), learners: [] };
  t.throws(() => leader.raft.changeMembership(twoGone), { name: 'InvariantError' });
  setRole(leader, group.at(1).member, 'removed');
  t.false(leader.raft.mayChangeMembership);
  t.is(leader.raft.committedMembership.voters.length, 5);
  group.settle();
  t.true(leader.raft.mayChangeMembership);
  t.is(leader.raft.committedMembership.voters.length, 4);
});

test('the membership is the latest in the log, through a restart, a truncation and a snapshot', (t) => {
  const group = sleepingGroup();
  group.isolate(1);
  setRole(group.at(1), group.at(3).member, 'removed');
  group.settle();
  group.crash(1);
  group.restart(1);
  t.deepEqual(voterNodes(group, 1), [1, 2]);

  group.elect(2);
  group.heal();
  group.sleep();
  t.deepEqual(voterNodes(group, 1), [1, 2, 3]);

  setRole(group.at(2), group.at(3).member, 'learner');
  group.sleep();
  group.at(1).compact();
  group.settle();
  group.crash(1);
  t.deepEqual(voterNodes(group, 1), [1, 2]);
});

test('a learner that has not heard of its promotion still votes', (t) => {
  const group = sleepingGroup();
  const { member } = addLearner(group, group.at(1), 4);
  group.sleep();
  group.isolate(4, [1]);
  setRole(group.at(1), member, 'voter');
  group.settle();
  t.deepEqual(voterNodes(group, 4), [1, 2, 3]);

  group.crash(1);
  group.until(() => group.leader !== undefined);
  t.deepEqual(group.at(4).log.durable.ballot, { term: 2, votedFor: 2 });
});

test('a leader that crashes while removing itself campaigns again, finishes, and steps down', (t) => {
  const group = sleepingGroup(2);
  group.drop = () => true;
  setRole(group.at(1), group.at(1).member, 'removed');
  group.settle();
  group.crash(1);
  group.restart(1);
  group.tick(50);
  t.is(group.leader, undefined);

  group.heal();
  group.until(() => group.at(2).leads);
  t.deepEqual([...group.safety.leaders.values()], [1, 1, 2]);
  t.deepEqual(voterNodes(group, 2), [2]);
  group.sleep();
});

test('a reply from a removed replica is not credited to its successor on the same node', (t) => {
  const group = sleepingGroup();
  const leader = group.at(1);
  group.commit(1, 'old');
  const oldPackets = group.sent.slice();
  setRole(leader, group.at(3).member, 'removed');
  group.settle();

  const successor = addLearner(group, leader, 3);
  for (const packet of oldPackets) group.deliver(packet);
  t.is(leader.raft.followers.at(-1)?.matchIndex, 0);
  t.is(successor.raft.term, 0);
  group.sleep();
  t.deepEqual(successor.applied, ['old']);
});

test('a removed replica disturbs nobody, however high its term and whatever it is told', (t) => {
  const group = sleepingGroup();
  group.drop = ({ to }) => to === 3;
  setRole(group.at(1), group.at(3).member, 'removed');
  group.settle();
  group.heal();

  group.deliver({ from: 1, to: 3, message: { kind: 'takeOver', from: 1, to: 3, term: 1 } });
  group.settle();
  group.deliver({ from: 2, to: 3, message: { kind: 'outdated', from: 2, to: 3, term: 9 } });
  for (const packet of group.sent.slice()) group.deliver(packet);
  group.tick(200);
  t.true(
    group.sent.some(({ from, message }) => from === 3 && message.kind === 'preVote' && message.term === 9),
  );
  t.deepEqual([...group.safety.leaders], [[1, 1]]);
  t.true(group.at(1).leads);
});

test('a wiped node cannot help a replica that lacks a committed entry to win', (t) => {
  const group = sleepingGroup();
  group.isolate(3);
  group.commit(1, 'on 1 and 2');
  group.create(2);
  group.crash(1);
  group.heal();
  group.tick(200);
  t.is(group.leader, undefined);

  group.restart(1);
  group.until(() => group.at(3).applied.length > 0);
  t.deepEqual(group.at(3).applied, ['on 1 and 2']);
});
