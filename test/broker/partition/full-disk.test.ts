import test from 'ava';
import { TINY_TUNING } from '../../log/tiny-tuning.ts';
import { numbered, refusal, withTopic, write } from '../stories.ts';

const OPTIONS = { tuning: { store: TINY_TUNING }, config: { 'segment.bytes': '4096' } };
const ROOM_BYTES = 100_000;
const VALUE = 'x'.repeat(1_000);

function shrinkDisk({ machine: { disk } }) {
  disk.capacityBytes = disk.usedBytes + TINY_TUNING.freeFloorBytes + ROOM_BYTES;
}

/** Writes until the first refusal. */
async function fillUp(client, world) {
  for (let count = 0; ; count++) {
    const error = await write(client, VALUE).then(
      () => undefined,
      (failure) => failure,
    );
    if (error !== undefined) return { count, error };
    await world.sleep(50);
  }
}

async function offsets(client, fields) {
  return (await client.readAll('t', fields)).map(({ offset }) => String(offset));
}

test('full disks refuse writes, also after a restart, and a trim makes room without one', (t) =>
  withTopic(OPTIONS, async ({ cluster, world, admin }) => {
    for (const node of cluster.nodes) shrinkDisk(node);
    const { count, error } = await fillUp(admin, world);
    t.like(error, { code: 'DISK_FULL', outcome: 'not-written', retryable: true });

    for (const node of cluster.nodes) node.losePower();
    await Promise.all(cluster.nodes.map((node) => node.start()));
    const client = cluster.json(1);
    t.deepEqual(await offsets(client), numbered(count));
    t.is((await refusal(write(client, VALUE))).code, 'DISK_FULL');

    await client.request('trimTopic', { name: 't', partition: 0, before: count });
    await world.sleep(10_000);
    t.is((await write(client, VALUE)).offset, count);
  }));

test('a leader with room says DISK_FULL when full followers leave it no majority', (t) =>
  withTopic(OPTIONS, async ({ cluster, world, leader }) => {
    for (const { machine } of cluster.others(leader)) {
      machine.disk.capacityBytes = machine.disk.usedBytes + TINY_TUNING.freeFloorBytes / 2;
    }
    await world.sleep(5_000);
    const client = cluster.json(leader);
    t.like(await refusal(write(client, VALUE)), { code: 'DISK_FULL', outcome: 'not-written' });

    await t.notThrowsAsync(client.request('deleteTopic', { name: 't' }));
  }));

test('a full follower that freed trimmed records and restarted does not pass them off as compacted', (t) =>
  withTopic(OPTIONS, async ({ cluster, world, leader, other, group }) => {
    const client = cluster.json(leader);
    for (let count = 0; count < 20; count++) await write(client, VALUE);
    await world.sleep(5_000);
    other.machine.disk.capacityBytes = other.machine.disk.usedBytes + TINY_TUNING.freeFloorBytes / 2;
    await world.sleep(5_000);
    await write(client, VALUE);
    await client.request('trimTopic', { name: 't', partition: 0, before: 10 });
    await world.sleep(10_000);
    await other.stop();
    cluster.isolate(other);
    await other.start();
    const partition = other.broker.partitions.get(group);

    t.is(partition.state.start, 0);
    t.is((await refusal(Promise.resolve(partition.read(0, 20, 1)))).code, 'UNAVAILABLE');
  }));
