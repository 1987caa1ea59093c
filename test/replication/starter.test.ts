import test from 'ava';
import { Fleet, numbered } from './fleet.ts';

const GROUPS = numbered(200, 'g');
const LAST = GROUPS.at(-1) as string;

/** All nodes were killed, and those named are up again. Audits are off, since they would start groups too. */
async function restarted(nodeIds: number[], founders = (_at: number) => [1, 2, 3]): Promise<Fleet> {
  const tuning = { auditMs: 1e12, maxStartingGroups: 2, startingMs: 1000 };
  const fleet = await Fleet.start({ fullSize: true, tuning });
  for (const [at, groupId] of GROUPS.entries()) fleet.found(groupId, founders(at));
  for (const [at, groupId] of GROUPS.entries()) await fleet.inSync(groupId, founders(at));
  await fleet.world.sleep(1000);
  for (const id of [1, 2, 3]) fleet.machine(id).crash();
  for (const id of nodeIds) await fleet.boot(id);
  return fleet;
}

const led = (fleet: Fleet): string[] => GROUPS.filter((groupId) => fleet.findLeader(groupId));

test('after a restart, a group that is needed elects before its turn, and all the others follow', async (t) => {
  const fleet = await restarted([1, 2, 3]);
  await fleet.leader('g1');

  fleet.node(3).host.needLeader(LAST);
  await fleet.commit(LAST, ['early']);

  t.true(led(fleet).length < GROUPS.length / 4, `${led(fleet).length} are led`);
  for (const groupId of GROUPS) await fleet.inSync(groupId, [1, 2, 3]);
  await fleet.applied(LAST, ['early']);
});

test('groups that have lost their majority do not keep the others dormant', async (t) => {
  const lost = 100;
  const fleet = await restarted([1, 2], (at) => (at < lost ? [1, 3] : [1, 2, 3]));

  await fleet.world.until(() => led(fleet).length === GROUPS.length - lost, 5000);

  t.deepEqual(led(fleet), GROUPS.slice(lost));
});

test('groups whose preferred leader is not their first voter elect it, at the usual pace', async (t) => {
  const fleet = await restarted([1, 2, 3], (at) => (at % 2 ? [1, 2, 3] : [2, 3, 1]));
  const preferred = (at: number): number => (at < 100 ? 3 : 1 + (at % 2));
  for (const [at, groupId] of GROUPS.entries()) {
    const { voters } = fleet.node(1).replica(groupId).membership;
    fleet.place(groupId, voters, { preferredLeaders: [preferred(at)] });
  }

  await fleet.world.until(() => led(fleet).length === GROUPS.length, 5000);

  const astray = GROUPS.filter((groupId, at) => fleet.findLeader(groupId)?.id !== preferred(at));
  t.true(astray.length <= 6, astray.join());
});

test('a node that returns to a live cluster is brought in sync at the pace of the leaders', async (t) => {
  const fleet = await restarted([1, 2]);
  for (const groupId of GROUPS) await fleet.inSync(groupId, [1, 2]);

  await fleet.boot(3);
  await fleet.world.sleep(300);

  t.true(GROUPS.every((groupId) => fleet.node(3).replica(groupId).linked));
});
