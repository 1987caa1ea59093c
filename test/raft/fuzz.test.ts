import test from 'ava';
import { fuzz } from './harness/fuzz.ts';

const SEEDS = Number(process.env.RAFT_SEEDS ?? 300);

test('under random loss, replay, crashes and membership changes a group stays safe, then recovers and sleeps', (t) => {
  const totals = { entries: 0, leaders: 0, installs: 0, newReplicas: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { safety } = fuzz(seed);
    totals.entries += safety.committedCount;
    totals.leaders += safety.leaders.size;
    for (const peer of safety.replicas.values()) {
      totals.installs += peer.installs;
      totals.newReplicas += Number(peer.log.descriptor.founders.length === 0);
    }
  }
  t.log(totals);
  for (const [name, total] of Object.entries(totals))
    t.true(total > SEEDS / 4, `the schedules reach too few ${name}`);
});

test('the same seed gives the same messages', (t) => {
  t.deepEqual(fuzz(7).sent, fuzz(7).sent);
});
