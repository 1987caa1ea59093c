import test from 'ava';
import { addLearner, sleepingGroup } from './harness/group.ts';

test('leaders, followers and learners all learn the commit index, and reads of one turn share a round', (t) => {
  const group = sleepingGroup();
  addLearner(group, group.at(1), 4);
  const { index } = group.commit(1, 'latest');
  group.sleep();
  group.sent.length = 0;

  const reads = [1, 1, 1, 2, 2, 4].map((id) => group.at(id).read());
  group.settle();
  for (const read of reads) t.is(read.outcome, index);
  t.is(group.sent.filter(({ message }) => message.kind === 'readIndex').length, 2);
});

test('a sole voter reads without a message', (t) => {
  const group = sleepingGroup(1);
  const read = group.at(1).read();
  group.settle();
  t.is(read.outcome, 1);
});

test('a leader that was deposed unawares answers no read, even given its old replies again', (t) => {
  const group = sleepingGroup();
  const deposed = group.at(1);
  deposed.read();
  group.settle();
  const oldReplies = group.sent.filter(({ to }) => to === 1);

  for (const other of [2, 3]) group.block(1, other);
  group.drop = ({ to }) => to === 1;
  group.noticeLinks([group.at(2), group.at(3)]);
  group.elect(2);
  group.commit(2, 'unseen');

  const read = deposed.read();
  group.settle();
  for (const { from, message } of oldReplies) deposed.raft.receive(from, message);
  group.tick(group.options.readTicks);
  t.true(deposed.leads);
  t.is(read.outcome, 'failed');
});

test('a read waits for the no-op of a new leader', (t) => {
  const group = sleepingGroup();
  group.drop = ({ message }) => message.kind === 'append' && message.commitIndex > 1;
  group.commit(1, 'committed, as only the old leader knows');
  group.crash(1);
  group.drop = ({ message }) => message.kind === 'append' && message.entries.length > 0;
  group.elect(2);

  const read = group.at(2).read();
  group.tick(5);
  t.is(read.outcome, 'waiting');
  group.heal();
  group.sleep();
  t.is(read.outcome, 3);
});

test('a read outlasts a change of leader', (t) => {
  const group = sleepingGroup();
  const read = group.at(3).read();
  group.crash(1);
  group.settle();
  t.is(read.outcome, 2);
});

test('the answer to a read from before a restart serves no later read', (t) => {
  const group = sleepingGroup();
  group.at(2).read();
  group.settle();
  const oldAnswers = group.sent.filter(({ message }) => message.kind === 'readIndexReply');
  group.commit(1, 'later');
  group.crash(2);
  group.restart(2);
  group.settle();

  const read = group.at(2).read();
  group.at(2).flush();
  for (const packet of oldAnswers) group.deliver(packet);
  t.is(oldAnswers.length, 1);
  t.is(read.outcome, 'waiting');
});
