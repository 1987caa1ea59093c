import test from 'ava';
import fc from 'fast-check';
import { planLeaders } from '../../../src/broker/controller/planner/leaders.ts';
import type { Layout, Moves, Site } from '../../../src/broker/controller/planner/model.ts';
import { placeGroups } from '../../../src/broker/controller/planner/place.ts';
import { estimateMoves, planReplicas } from '../../../src/broker/controller/planner/replicas.ts';
import { Tally } from '../../../src/broker/controller/planner/tally.ts';

const RUNS = { numRuns: 100, seed: 1 };

function sites(count: number, changes: Record<number, Partial<Site>> = {}): Site[] {
  return Array.from({ length: count }, (_, position) => {
    const id = position + 1;
    return { id, rack: `own ${id}`, status: 'usable', ...changes[id] };
  });
}

function inRacks(...racks: string[]): Site[] {
  return racks.map((rack, position) => ({ id: position + 1, rack, status: 'usable' }));
}

function topic(family: string, on: readonly Site[], count: number, wanted: number): Layout[] {
  return placeGroups(on, { count, replicas: wanted }).map((nodes, partition) => ({
    groupId: `${family}-${partition}`,
    family,
    nodes,
    wanted,
    condition: 'sound',
  }));
}

const replicaCounts = (layouts: readonly Layout[], on: readonly Site[]): number[] =>
  on.map(({ id }) => layouts.filter(({ nodes }) => nodes.includes(id)).length);
const leaderCounts = (layouts: readonly Layout[], on: readonly Site[]): number[] =>
  on.map(({ id }) => layouts.filter(({ nodes }) => nodes[0] === id).length);
const spread = (counts: readonly number[]): number => Math.max(...counts) - Math.min(...counts);
const racksOf = ({ nodes }: Layout, on: readonly Site[]): number =>
  new Set(nodes.map((id) => on[id - 1]?.rack)).size;

/** Carries out a planner's moves, round after round, and counts the replicas that had to be copied. */
function settle(
  start: readonly Layout[],
  plan: (layouts: readonly Layout[]) => Moves,
): { layouts: readonly Layout[]; copied: number } {
  let layouts = start;
  let copied = 0;
  for (let round = 0; round < 1000; round++) {
    const moves = plan(layouts);
    if (moves.size === 0) return { layouts, copied };
    layouts = layouts.map((layout) => {
      const nodes = moves.get(layout.groupId) ?? layout.nodes;
      copied += nodes.filter((id) => !layout.nodes.includes(id)).length;
      return { ...layout, nodes };
    });
  }
  throw new Error('the planner never came to rest');
}

const rebalance = (
  on: readonly Site[],
  layouts: readonly Layout[],
  balance = true,
): ReturnType<typeof settle> => settle(layouts, (now) => planReplicas(on, now, { limit: 5, balance }));

const shapes = fc
  .record({
    brokers: fc.integer({ min: 1, max: 9 }),
    count: fc.integer({ min: 1, max: 60 }),
    most: fc.integer({ min: 1, max: 5 }),
  })
  .map(({ brokers, count, most }) => ({ brokers, count, replicas: Math.min(most, brokers) }));

test('a new topic has its replicas and its leaders within one of even', (t) => {
  t.notThrows(() =>
    fc.assert(
      fc.property(shapes, ({ brokers, count, replicas }) => {
        const on = sites(brokers);
        const layouts = topic('t', on, count, replicas);
        const distinct = layouts.every(({ nodes }) => new Set(nodes).size === replicas);
        return distinct && spread(replicaCounts(layouts, on)) <= 1 && spread(leaderCounts(layouts, on)) <= 1;
      }),
      RUNS,
    ),
  );
});

test('many small topics fill the brokers evenly', (t) => {
  const on = sites(5);
  const [replicaLoad, leaderLoad] = [new Tally<number>(), new Tally<number>()];
  for (let number = 0; number < 35; number++) {
    for (const nodes of placeGroups(on, { count: 1, replicas: 3, replicaLoad, leaderLoad })) {
      for (const id of nodes) replicaLoad.add(id, 1);
      leaderLoad.add(nodes[0] ?? 0, 1);
    }
  }
  t.deepEqual(
    on.map(({ id }) => replicaLoad.get(id)),
    [21, 21, 21, 21, 21],
  );
  t.true(spread(on.map(({ id }) => leaderLoad.get(id))) <= 1);
});

test('the followers of one leader take turns at being its successor', (t) => {
  const layouts = topic('t', sites(3), 12, 3).filter(({ nodes }) => nodes[0] === 1);
  t.deepEqual(layouts.map(({ nodes }) => nodes[1]).sort(), [2, 2, 3, 3]);
});

test('a broker that is down gets new replicas only if it must, and never leads', (t) => {
  const four = sites(4, { 2: { status: 'down' } });
  t.deepEqual(replicaCounts(topic('t', four, 6, 3), four), [6, 0, 6, 6]);
  const three = sites(3, { 2: { status: 'down' } });
  t.deepEqual(replicaCounts(topic('t', three, 6, 3), three), [6, 6, 6]);
  t.deepEqual(leaderCounts(topic('t', three, 6, 3), three), [3, 0, 3]);
});

test('replicas go to different racks even where that is uneven, and balancing leaves them there', (t) => {
  const on = inRacks('a', 'a', 'a', 'b', 'c');
  const layouts = topic('t', on, 9, 3);
  t.true(layouts.every((layout) => racksOf(layout, on) === 3));
  t.deepEqual(replicaCounts(layouts, on), [3, 3, 3, 9, 9]);
  t.is(rebalance(on, layouts).copied, 0);
});

test('groups that were placed before there were racks are spread over them', (t) => {
  const on = inRacks('a', 'a', 'b', 'b', 'c', 'c');
  const { layouts } = rebalance(on, topic('t', sites(3), 12, 3));
  t.true(layouts.every((layout) => racksOf(layout, on) === 3));
  t.deepEqual(replicaCounts(layouts, on), [6, 6, 6, 6, 6, 6]);
});

test('new brokers are filled to within one of even by the fewest moves', (t) => {
  t.notThrows(() =>
    fc.assert(
      fc.property(shapes, fc.integer({ min: 1, max: 4 }), ({ brokers, count, replicas }, added) => {
        const on = sites(brokers + added);
        const before = topic('t', sites(brokers), count, replicas);
        const { layouts, copied } = rebalance(on, before);
        const low = Math.floor((count * replicas) / on.length);
        const counts = replicaCounts(before, on);
        const lacking = counts.reduce((sum, held) => sum + Math.max(0, low - held), 0);
        const surplus = counts.reduce((sum, held) => sum + Math.max(0, held - low - 1), 0);
        return spread(replicaCounts(layouts, on)) <= 1 && copied === Math.max(lacking, surplus);
      }),
      RUNS,
    ),
  );
});

test('balancing spreads each topic, not only the total', (t) => {
  const on = sites(4);
  const { layouts } = rebalance(on, [...topic('busy', sites(3), 8, 3), ...topic('quiet', sites(3), 8, 3)]);
  t.deepEqual(
    replicaCounts(
      layouts.filter(({ family }) => family === 'busy'),
      on,
    ),
    [6, 6, 6, 6],
  );
});

test('a leaving broker is emptied with balancing off, and nothing else moves', (t) => {
  const on = sites(5, { 1: { status: 'leaving' } });
  const before = topic('t', sites(5), 20, 3);
  const { layouts, copied } = rebalance(on, before, false);
  t.is(copied, 12);
  t.is(replicaCounts(layouts, on)[0], 0);
  t.true(layouts.every(({ nodes }) => new Set(nodes).size === 3));
});

test('a replica stays on a leaving broker while there is no live home for it', (t) => {
  const on = sites(4, { 1: { status: 'leaving' }, 4: { status: 'down' } });
  t.is(planReplicas(on, topic('t', sites(3), 4, 3), { limit: 9, balance: true }).size, 0);
});

test('a changed replica count is met, and a broker that is down is dropped first', (t) => {
  const wanting = (layouts: readonly Layout[], wanted: number): Layout[] =>
    layouts.map((layout) => ({ ...layout, wanted }));
  const raised = rebalance(sites(4), wanting(topic('t', sites(4), 8, 1), 3), false);
  t.true(raised.layouts.every(({ nodes }) => nodes.length === 3));
  t.is(raised.copied, 16);
  t.deepEqual(replicaCounts(rebalance(sites(4), raised.layouts).layouts, sites(4)), [6, 6, 6, 6]);
  const on = sites(3, { 2: { status: 'down' } });
  t.deepEqual(replicaCounts(rebalance(on, wanting(topic('t', sites(3), 6, 3), 2)).layouts, on), [6, 0, 6]);
});

test('no more groups move than the limit allows, and none that is in trouble', (t) => {
  const layouts = topic('t', sites(3), 30, 3);
  t.is(planReplicas(sites(5), layouts, { limit: 4, balance: true }).size, 4);
  t.is(planReplicas(sites(5), layouts, { limit: 0, balance: true }).size, 0);
  const shaky = layouts.map((layout): Layout => ({ ...layout, condition: 'shaky' }));
  t.is(planReplicas(sites(5), shaky, { limit: 4, balance: true }).size, 0);
  const leaderless = layouts.map((layout): Layout => ({ ...layout, condition: 'leaderless' }));
  t.is(planReplicas(sites(5, { 1: { status: 'leaving' } }), leaderless, { limit: 4, balance: true }).size, 0);
});

test('a broker that is down or drained loses no replica and no planned leadership', (t) => {
  const layouts = topic('t', sites(5), 20, 3);
  for (const status of ['down', 'resting'] as const) {
    t.is(planReplicas(sites(5, { 3: { status } }), layouts, { limit: 9, balance: true }).size, 0);
    t.is(planLeaders(sites(5, { 3: { status } }), layouts, 9).size, 0);
  }
});

test('the estimate counts the moves to come', (t) => {
  const layouts = topic('t', sites(3), 30, 3);
  t.is(estimateMoves(sites(3), layouts, true), 0);
  t.is(estimateMoves(sites(5), layouts, false), 0);
  t.is(estimateMoves(sites(5), layouts, true), rebalance(sites(5), layouts).copied);
});

test('a leadership passes along a chain when the busiest broker shares nothing with the idlest', (t) => {
  const layouts = [
    [1, 2],
    [1, 2],
    [2, 3],
  ].map(
    (nodes, number): Layout => ({ groupId: `g${number}`, family: 't', nodes, wanted: 2, condition: 'sound' }),
  );
  t.deepEqual(Object.fromEntries(planLeaders(sites(3), layouts, 9)), { g0: [2, 1], g2: [3, 2] });
});

test('after growing, leaders come to within one of even without copying anything', (t) => {
  t.notThrows(() =>
    fc.assert(
      fc.property(shapes, fc.integer({ min: 1, max: 4 }), ({ brokers, count, replicas }, added) => {
        const on = sites(brokers + added);
        const moved = rebalance(on, topic('t', sites(brokers), count, replicas)).layouts;
        const { layouts, copied } = settle(moved, (now) => planLeaders(on, now, 3));
        return copied === 0 && spread(leaderCounts(layouts, on)) <= 1;
      }),
      RUNS,
    ),
  );
});
