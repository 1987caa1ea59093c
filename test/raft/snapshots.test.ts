import test from 'ava';
import type { SnapshotOffer } from '../../src/raft/messages.ts';
import { type Group, sleepingGroup } from './harness/group.ts';

function offerTo3(group: Group, lastIndex: number, fields: Partial<SnapshotOffer> = {}): boolean {
  const offer = { from: 1, to: 3, term: 1, lastIndex, lastTerm: 1, ...fields };
  return group.at(3).install(offer.from, offer, group.at(1).log.current.entries.slice(0, lastIndex));
}

test('a follower whose log conflicts with a snapshot discards it, installs once, and goes on', (t) => {
  const group = sleepingGroup();
  group.isolate(1);
  for (let count = 0; count < 5; count++) group.at(1).propose('stranded');
  group.elect(2);
  group.commit(2, 'in the snapshot');
  group.at(2).compact();
  group.commit(2, 'after it');
  group.heal();
  group.sleep();
  t.deepEqual(group.at(1).applied, ['in the snapshot', 'after it']);
  t.is(group.at(1).installs, 1);
});

test('a snapshot is declined if it is stale, from an old term, or ends on an entry that the log holds', (t) => {
  const group = sleepingGroup();
  group.commit(1, 'a');
  group.drop = ({ message }) => message.kind === 'append' && message.commitIndex > 2;
  group.at(1).propose('b');
  group.commit(1, 'c');

  t.false(offerTo3(group, 1));
  t.false(offerTo3(group, 9, { term: 0 }));
  t.false(offerTo3(group, 3));
  t.deepEqual(group.at(3).applied, ['a', 'b']);
  t.is(group.at(3).log.last.index, 4);
});

test('a snapshot that mends damage keeps the tail, and may come from any replica', (t) => {
  const group = sleepingGroup();
  for (const text of ['a', 'b']) group.commit(1, text);
  t.true(offerTo3(group, 2, { from: 2, mending: true }));
  t.is(group.at(3).raft.leader?.nodeId, 1);
  t.false(offerTo3(group, 1, { from: 2, mending: true }));
  group.commit(1, 'c');
  t.deepEqual(group.at(3).applied, ['a', 'b', 'c']);
});

test('an installed snapshot is acknowledged only once it is durable', (t) => {
  const group = sleepingGroup();
  group.crash(3);
  group.commit(1, 'missed');
  group.at(1).compact();
  group.at(3).diskHangs = true;
  group.restart(3);
  group.tick(10);
  t.is(group.at(3).installs, 1);
  t.is(group.at(1).raft.followers[1]?.matchIndex, 1);

  group.at(3).diskHangs = false;
  group.settle();
  t.is(group.at(1).raft.followers[1]?.matchIndex, 2);
});

test('transfers that fail are repeated at a slowing pace until one succeeds', (t) => {
  const group = sleepingGroup();
  group.crash(3);
  group.commit(1, 'missed');
  group.at(1).compact();
  let failures = 0;
  const carry = group.carry.bind(group);
  group.carry = (transfer) => {
    failures++;
    transfer.ended();
  };
  group.restart(3);
  group.tick(100);
  t.true(failures > 2 && failures < 15, `${failures} attempts`);

  group.carry = carry;
  group.sleep();
  t.deepEqual(group.at(3).applied, ['missed']);
});
