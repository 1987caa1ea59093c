import test from 'ava';
import { Group, sleepingGroup } from './harness/group.ts';

test('a new group elects its first founder without waiting for a timeout', (t) => {
  for (const size of [1, 3, 5]) {
    const group = new Group(size);
    group.settle();
    t.is(group.leader?.id, 1);
    t.deepEqual(new Set(group.peers.map((peer) => peer.raft.commitIndex)), new Set([1]));
  }
});

test('founders that are created late elect the first one as soon as they exist', (t) => {
  const group = new Group(3);
  group.drop = ({ message }) => message.kind === 'preVote';
  group.settle();
  group.heal();
  group.at(2).raft.start();
  group.settle();
  t.is(group.leader?.id, 1);
});

test('a vote is sent only once it is durable, and binds the voter after a power cut', (t) => {
  const group = sleepingGroup();
  const voter = group.at(3);
  const ask = (from: number): void =>
    voter.raft.receive(from, { kind: 'vote', from, to: 3, term: 2, lastIndex: 1, lastTerm: 1 });
  const grants = (): boolean[] =>
    group.sent.flatMap(({ message }) => (message.kind === 'voteReply' ? [message.granted] : []));

  ask(1);
  t.deepEqual(grants(), []);
  voter.log.sync();
  t.deepEqual(grants(), [true]);

  group.crash(3);
  group.restart(3);
  ask(2);
  t.deepEqual(grants(), [true, false]);
});

test('a candidate asks for no vote, and a sole voter does not lead, before its own vote is durable', (t) => {
  for (const size of [1, 3]) {
    const group = new Group(size);
    group.at(1).diskHangs = true;
    group.tick(3);
    t.is(group.at(1).raft.role, 'candidate');
    t.false(group.sent.some(({ message }) => message.kind === 'vote'));
  }
});

test('the preferred successor of a crashed leader takes over in no time', (t) => {
  const group = sleepingGroup();
  group.preferredLeaders = [1, 3, 2];
  group.crash(1);
  group.settle();
  t.is(group.leader?.id, 3);
  t.is(group.at(3).raft.term, 2);
});

test('a successor that sees the crash first wins as soon as the other follower sees it too', (t) => {
  const group = sleepingGroup();
  group.at(1).losePower(0);
  group.noticeLinks([group.at(2)]);
  group.settle();
  t.is(group.leader, undefined);

  group.noticeLinks();
  group.settle();
  t.is(group.leader?.id, 2);
});

test('after a power cut the preferred leader wins, though the others start just before it', (t) => {
  const group = sleepingGroup();
  for (const id of [1, 2, 3]) group.crash(id);
  group.restart(2);
  group.restart(3);
  group.tick();
  group.restart(1);
  group.until(() => group.leader !== undefined);
  t.is(group.leader?.id, 1);
  t.is(group.at(1).raft.term, 2);
});

test('an unfit node is passed over, yet leads when no other can', (t) => {
  const group = sleepingGroup();
  group.at(2).fit = false;
  group.crash(1);
  group.settle();
  t.is(group.leader?.id, 3);

  group.restart(1);
  for (const peer of group.peers) peer.fit = false;
  group.at(3).raft.stepDown();
  t.true(group.until(() => group.leader !== undefined) > group.options.electionTicks);
});

test('a leader emerges when one survivor has the higher term and the other the longer log', (t) => {
  const group = sleepingGroup();
  group.isolate(3);
  group.commit(1, 'only on 1 and 2');
  group.at(3).raft.receive(1, { kind: 'outdated', from: 1, to: 3, term: 7 });
  group.crash(1);
  group.heal();

  group.until(() => group.leader !== undefined);
  t.is(group.leader?.id, 2);
  t.is(group.at(2).raft.term, 8);
  t.deepEqual(group.at(3).applied, ['only on 1 and 2']);
});

test('a follower that cannot reach the leader, or cannot receive, disturbs nobody', (t) => {
  const faults = [
    (group: Group): void => group.isolate(2, [1]),
    (group: Group): void => {
      group.drop = ({ to }) => to === 2;
      group.renewLink(group.at(2), 1);
    },
  ];
  for (const fault of faults) {
    const group = sleepingGroup();
    fault(group);
    group.tick(300);
    t.true(group.sent.some(({ message }) => message.kind === 'preVote'));
    t.deepEqual([...group.safety.leaders], [[1, 1]]);
    t.true(group.peers.every((peer) => peer.raft.term === 1));
  }
});

test('a leader that can send but not receive steps down, and the others elect', (t) => {
  const group = sleepingGroup();
  group.block(2, 1);
  group.block(3, 1);
  group.noticeLinks();
  group.tick(group.options.quorumTicks);
  t.false(group.at(1).leads);
  t.is(group.leader?.id, 2);
});

test('a leader that reaches only a minority steps down and frees its last follower', (t) => {
  const group = sleepingGroup(5);
  group.isolate(1, [3, 4, 5]);
  group.until(() => !group.at(1).leads && group.leader !== undefined);
  t.is(group.at(2).raft.leader?.nodeId, group.leader?.id);
});

test('a leader whose followers answer pings but not appends steps down', (t) => {
  const group = sleepingGroup();
  group.drop = ({ to }) => to === 1;
  group.at(1).propose('unheard');
  t.true(group.until(() => !group.at(1).leads) >= group.options.silenceTicks);
});

test('a follower that stalled for long comes back without an election', (t) => {
  const group = sleepingGroup();
  group.isolate(2);
  group.tick(200);
  group.heal();
  group.sleep();
  t.deepEqual([...group.safety.leaders], [[1, 1]]);
  t.is(group.at(2).raft.leader?.nodeId, 1);
});

test('a deposed leader refuses to stamp an entry with a term that it did not win', (t) => {
  const group = sleepingGroup();
  group.at(1).raft.receive(2, { kind: 'outdated', from: 2, to: 1, term: 2 });
  t.throws(() => group.at(1).propose('late'), { name: 'InvariantError' });
  t.is(group.at(1).log.last.index, 1);
});

test('a handover takes no timeout, and commits every proposal first', (t) => {
  const group = sleepingGroup();
  group.at(1).propose('in flight');
  t.true(group.at(1).raft.transferLeadership(3));
  t.true(group.at(1).raft.transferring);
  group.drop = ({ from, to }) => from === 3 && to === 1 && group.at(3).leads;
  group.settle();
  t.is(group.leader?.id, 3);
  t.deepEqual(group.at(1).applied, ['in flight']);
});

test('a handover that is cut short ends, and leaves nothing behind for a later term', (t) => {
  const group = sleepingGroup();
  const { raft } = group.at(1);
  group.drop = ({ message }) => message.kind === 'takeOver';
  raft.transferLeadership(2);
  t.is(
    group.until(() => !raft.transferring),
    group.options.transferTicks,
  );
  group.commit(1, 'after the timeout');

  raft.transferLeadership(2);
  raft.stepDown();
  group.settle();
  group.heal();
  group.leader?.raft.transferLeadership(1);
  group.settle();
  group.commit(1, 'in a later term');
  t.deepEqual(group.at(3).applied, ['after the timeout', 'in a later term']);
});

test('a late invitation cannot depose a leader that has moved on', (t) => {
  const group = sleepingGroup();
  group.isolate(2, [1]);
  group.commit(1, 'moved on');
  group.heal();
  group.drop = ({ to, message }) => to === 2 && message.kind === 'append' && message.entries.length > 0;
  group.settle();
  group.deliver({ from: 1, to: 2, message: { kind: 'takeOver', from: 1, to: 2, term: 1 } });
  group.tick(50);
  t.true(group.sent.some(({ message }) => message.kind === 'preVote' && message.invited));
  t.deepEqual([...group.safety.leaders], [[1, 1]]);
});

test('a leader whose disk hangs can still hand over or step down, even from sleep', (t) => {
  for (const leave of ['transferLeadership', 'stepDown'] as const) {
    const group = sleepingGroup();
    Object.assign(group.at(1), { diskHangs: true, fit: false });
    group.at(1).propose('taken as the disk hung');
    group.settle();
    group.at(1).raft[leave]();
    group.settle();
    group.commit(2, 'next');
    t.deepEqual(group.at(2).applied, ['taken as the disk hung', 'next']);
  }
});

test('one follower with a hung disk deposes nobody, and counts as out of sync', (t) => {
  const group = sleepingGroup();
  group.at(2).diskHangs = true;
  group.commit(1, 'without 2');
  group.tick(300);
  t.deepEqual([...group.safety.leaders], [[1, 1]]);
  t.deepEqual(
    group.at(1).raft.followers.map((follower) => follower.inSync),
    [false, true],
  );
});
