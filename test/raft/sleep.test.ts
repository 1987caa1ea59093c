import test from 'ava';
import { sleepingGroup } from './harness/group.ts';

test('a group sleeps soon after a write, and then sends nothing', (t) => {
  const group = sleepingGroup();
  group.commit(1, 'one');
  t.true(group.until(() => group.asleep) <= group.options.retryTicks + 1);
  group.sent.length = 0;
  group.tick(500);
  t.deepEqual(group.sent, []);
});

test('a group sleeps with a minority down, and also with a majority down', (t) => {
  const group = sleepingGroup();
  group.crash(3);
  group.commit(1, 'two of three');
  group.sleep();
  t.true(group.at(1).leads);

  group.crash(2);
  group.sleep();
  t.false(group.at(1).leads);

  group.restart(3);
  group.until(() => group.at(3).applied.length === 1);
});

test('when only the stale follower wakes after a crash, its refused pre-vote wakes the other, which wins', (t) => {
  const group = sleepingGroup();
  group.isolate(2);
  group.commit(1, 'missed by 2');
  group.sleep();
  group.at(1).losePower(0);
  group.heal();
  t.true(group.until(() => group.leader !== undefined) <= group.options.retryTicks);
  t.is(group.sent.find(({ message }) => message.kind === 'preVote')?.from, 2);
  t.is(group.leader?.id, 3);
  t.deepEqual(group.at(2).applied, ['missed by 2']);
});

test('followers elect when their leader restarts too fast to be missed', (t) => {
  const group = sleepingGroup();
  group.at(1).losePower(0);
  group.restart(1);
  for (const id of [2, 3]) group.renewLink(group.at(id), 1);
  t.true(group.until(() => group.leader !== undefined) <= group.options.retryTicks);
});

test('a leader that steps down says so until it is heard', (t) => {
  const group = sleepingGroup();
  group.drop = () => true;
  group.at(1).fit = false;
  group.at(1).raft.stepDown();
  group.tick(5);
  t.is(group.at(2).raft.leader?.nodeId, 1);
  group.heal();
  group.until(() => group.leader !== undefined);
  t.is(group.leader?.id, 2);
});

test('the audit finds a leader that vanished without a word, and leaves a sound one alone', (t) => {
  const group = sleepingGroup();
  for (const peer of group.peers) peer.raft.audit();
  group.sleep();
  t.is(group.safety.leaders.size, 1);

  group.at(1).losePower(0);
  group.tick(300);
  t.is(group.at(2).raft.leader?.nodeId, 1);
  group.at(2).raft.audit();
  group.until(() => group.leader !== undefined);
  t.not(group.leader?.id, 1);
});

test('a follower that returns after the group fell asleep catches up with no new write', (t) => {
  for (const missed of ['the entry', 'only its commit']) {
    const group = sleepingGroup();
    if (missed === 'only its commit') group.commit(1, 'last');
    group.crash(3);
    if (missed === 'the entry') group.commit(1, 'last');
    group.sleep();
    group.restart(3);
    group.settle();
    t.deepEqual(group.at(3).applied, ['last']);
  }
});

test('a follower whose own end of the link was renewed finds its leader again at once', (t) => {
  const group = sleepingGroup();
  group.renewLink(group.at(2), 1);
  group.settle();
  t.is(group.at(2).raft.leader?.nodeId, 1);
  t.is(group.at(2).raft.term, 1);
});

test('a flapping node costs a few messages a flap, and the group goes back to sleep', (t) => {
  const group = sleepingGroup();
  for (let flap = 0; flap < 20; flap++) {
    group.isolate(3);
    group.tick();
    group.heal();
    group.tick();
  }
  group.sleep();
  t.true(group.sent.length <= 20 * 5);
  t.is(group.safety.leaders.size, 1);
});
