import test from 'ava';
import type { Append } from '../../src/raft/messages.ts';
import type { Entry } from '../../src/raft/types.ts';
import { type Group, sleepingGroup } from './harness/group.ts';
import { entryOf } from './harness/memory-log.ts';

function appendsTo(group: Group, id: number): Append[] {
  return group.sent.flatMap(({ to, message }) =>
    to === id && message.kind === 'append' && message.entries.length > 0 ? [message] : [],
  );
}

function lastMatch(group: Group): number | undefined {
  const last = group.sent.findLast(({ message }) => message.kind === 'appended')?.message;
  return last?.kind === 'appended' ? last.matchIndex : undefined;
}

/** Plays a leader of `term` toward node 3, whose log starts with the no-op of term 1. */
function appendTo3(group: Group, term: number, entries: Entry[], fields: Partial<Append> = {}): void {
  const from = term % 2 === 0 ? 2 : 1;
  const start = {
    previousIndex: 1,
    previousTerm: 1,
    commitIndex: 1,
    matchIndex: 0,
    sequence: 99,
    urgent: true,
  };
  group.at(3).raft.receive(from, { kind: 'append', from, to: 3, term, entries, ...start, ...fields });
}

test('an entry of an earlier term does not commit by being on a majority', (t) => {
  const group = sleepingGroup(3, { maxAppendBytes: 1 });
  group.isolate(1);
  const old = group.at(1).propose('old term');
  group.settle();
  group.drop = ({ message }) => message.kind === 'append';
  group.elect(3);
  group.crash(3);

  group.heal();
  group.at(1).raft.stepDown();
  group.at(2).fit = false;
  group.drop = ({ message }) =>
    message.kind === 'append' && message.entries.some((entry) => entry.type === 'noop');
  group.elect(1);
  group.tick(5);
  t.is(group.at(2).log.durable.entries[1], old);
  t.is(group.at(1).raft.followers[0]?.matchIndex, old.index);
  t.is(group.at(1).raft.commitIndex, 1);

  group.crash(1);
  group.heal();
  group.restart(3);
  group.elect(3);
  group.commit(3, 'new term');
  t.deepEqual(group.at(2).applied, ['new term']);
});

test('late copies of appends and replies take nothing back', (t) => {
  const group = sleepingGroup();
  for (const text of ['a', 'b', 'c']) group.commit(1, text);
  for (const packet of group.sent.toReversed()) group.deliver(packet);
  t.is(group.at(2).log.unsynced.length, 0);
  t.deepEqual(group.at(2).applied, ['a', 'b', 'c']);
  t.deepEqual(
    group.at(1).raft.followers.map((follower) => follower.matchIndex),
    [4, 4],
  );
});

test('a follower commits only the part of its log that is known to match', (t) => {
  const group = sleepingGroup();
  appendTo3(group, 1, [entryOf(2, 1, 'command', 'divergent')]);
  appendTo3(group, 2, [], { commitIndex: 2 });
  t.is(group.at(3).raft.commitIndex, 1);
});

test('a write that completes after its entries were overwritten, twice, confirms nothing', (t) => {
  const group = sleepingGroup();
  const { log } = group.at(3);
  const first = entryOf(2, 1, 'command', 'first');
  appendTo3(group, 1, [first]);
  appendTo3(group, 2, [entryOf(2, 2, 'command', 'second')]);
  appendTo3(group, 3, [first]);

  log.sync(log.unsynced.length - 1);
  t.is(lastMatch(group), 1);
  log.sync();
  t.is(lastMatch(group), 2);
});

test('a truncated follower reports no more than is still durable', (t) => {
  const group = sleepingGroup();
  appendTo3(
    group,
    1,
    [2, 3, 4].map((index) => entryOf(index, 1, 'command', 'old')),
  );
  appendTo3(group, 2, []);
  group.at(3).log.sync();

  const entries = [3, 4].map((index) => entryOf(index, 2, 'command', 'new'));
  appendTo3(group, 2, entries, { previousIndex: 2 });
  t.is(lastMatch(group), 2);
});

test('a leader sends while it syncs, and counts itself only afterwards', (t) => {
  const group = sleepingGroup();
  group.crash(3);
  group.at(1).diskHangs = true;
  const entry = group.at(1).propose('slow disk');
  group.tick(5);
  t.is(group.at(2).log.durable.entries.at(-1), entry);
  t.false(group.safety.isCommitted(entry));

  group.at(1).diskHangs = false;
  group.settle();
  t.true(group.safety.isCommitted(entry));
});

test('a write taken by an isolated leader is replaced, and never applied', (t) => {
  const group = sleepingGroup();
  group.commit(1, 'first');
  group.isolate(1);
  const stranded = group.at(1).propose('stranded');
  group.elect(2);
  group.commit(2, 'second');
  group.heal();
  group.sleep();

  t.false(group.safety.isCommitted(stranded));
  for (const peer of group.peers) t.deepEqual(peer.applied, ['first', 'second']);
});

test('a long divergent tail is found in a few probes, whatever the size of an append', (t) => {
  const group = sleepingGroup(3, { maxAppendBytes: 1, windowBytes: 1 });
  group.isolate(1);
  for (let count = 0; count < 50; count++) group.at(1).propose('stranded');
  group.elect(2);
  for (let count = 0; count < 60; count++) group.commit(2, `kept ${count}`);
  group.heal();
  group.sleep();

  t.deepEqual(group.at(1).applied, group.at(2).applied);
  t.is(group.sent.filter(({ message }) => message.kind === 'mismatch').length, 1);
});

test('proposals of one turn share an append, and appends do not wait for answers until the window is full', (t) => {
  const group = sleepingGroup(3, { maxAppendBytes: 2000, windowBytes: 6000 });
  group.at(2).diskHangs = true;
  for (let count = 0; count < 20; count++) group.at(1).propose('x'.repeat(1000));
  group.tick(20);
  t.deepEqual(
    appendsTo(group, 2).map((append) => append.entries.length),
    [2, 2, 2],
  );

  group.at(2).diskHangs = false;
  group.settle();
  t.is(group.at(2).applied.length, 20);
  t.is(appendsTo(group, 2).length, 10);
});

test('when every append in a full window is lost, the window reopens with no new proposal', (t) => {
  const group = sleepingGroup(3, { maxAppendBytes: 1, windowBytes: 200 });
  group.drop = () => true;
  for (let count = 0; count < 10; count++) group.at(1).propose(`entry ${count}`);
  group.settle();
  group.heal();
  group.sleep();
  t.is(group.at(3).applied.length, 10);
});

test('a follower without room is sent nothing twice over, deposes nobody, and resumes when it has room', (t) => {
  const group = sleepingGroup();
  group.at(2).full = true;
  for (const text of ['a', 'b', 'c']) group.commit(1, text);
  group.tick(300);
  t.is(appendsTo(group, 2).length, 1);
  t.deepEqual([...group.safety.leaders], [[1, 1]]);

  group.at(2).full = false;
  group.at(2).raft.roomFreed();
  group.settle();
  t.deepEqual(group.at(2).applied, ['a', 'b', 'c']);
});

test('a leader stays in office while all followers are full, and finds out by itself when they are not', (t) => {
  const group = sleepingGroup();
  group.at(2).full = group.at(3).full = true;
  const entry = group.at(1).propose('waits');
  group.tick(300);
  group.at(3).full = false;
  group.until(() => group.safety.isCommitted(entry));
  t.deepEqual([...group.safety.leaders], [[1, 1]]);
});

test('entries read from disk are not sent if the log was overwritten during the read', (t) => {
  const group = sleepingGroup();
  const leader = group.at(1);
  leader.cold = true;
  leader.propose('overwritten');
  leader.flush();
  const lateLoads = leader.loads.splice(0);
  group.isolate(1);
  group.drop = ({ to, message }) => to === 3 && message.kind === 'append';
  group.elect(2);
  group.heal();
  group.isolate(3);
  group.commit(2, 'kept');
  group.at(2).raft.transferLeadership(1);
  group.settle();

  // Node 3 now needs the very index that the late read holds in its old form.
  leader.cold = true;
  group.heal();
  for (let turn = 0; turn < 10 && leader.loads.length === 0; turn++) {
    leader.flush();
    group.at(3).log.sync();
    for (const packet of group.inFlight.splice(0)) group.deliver(packet);
  }
  t.is(leader.loads.length, 1);
  for (const load of lateLoads) load();
  group.sleep();
  for (const peer of group.peers) t.deepEqual(peer.applied, ['kept']);
});

test('a follower restored from an old copy of its disk fences itself and votes no more', (t) => {
  const group = sleepingGroup();
  const follower = group.at(2);
  const backup = follower.log.durable;
  group.commit(1, 'acknowledged');
  group.crash(2);
  follower.log.durable = follower.log.current = backup;
  group.crash(2);
  group.restart(2);
  group.settle();
  t.is(follower.lostThrough, 2);

  group.sent.length = 0;
  group.crash(1);
  group.tick(100);
  t.is(group.leader, undefined);
  t.false(group.sent.some(({ from }) => from === 2));
});
