import test from 'ava';
import {
  type FolderReport,
  type InspectOptions,
  inspectWith,
} from '../../../src/tools/inspect/inspection.ts';
import { simulate } from '../../sim/cluster.ts';
import type { SimDrive } from '../../sim/platform/drive.ts';

const RECORD_COUNT = 30;

interface Stopped {
  readonly disk: SimDrive;
  readonly path: string;
  readonly segments: string[];
  inspect(
    options?: InspectOptions,
    path?: string,
  ): Promise<FolderReport & { offsets: number[]; lines: string[] }>;
}

/** A lone broker with a topic whose first three records are trimmed, and a deleted namesake before it. */
function withFolder(story: (stopped: Stopped) => Promise<void>): Promise<void> {
  return simulate(
    { nodes: 1, tuning: { store: { segmentBytes: 1024, bulkBytes: 100 } } },
    async (cluster) => {
      const client = await cluster.connect();
      await client.topics.create('orders');
      await client.produce('orders', { value: 'of the namesake' });
      await client.topics.delete('orders');
      const { id } = await client.topics.create('orders', { config: { 'segment.bytes': 1024 } });
      for (let number = 0; number < RECORD_COUNT; number++) {
        await client.produce('orders', { key: Uint8Array.of(0xff), value: `order ${number}`, timestamp: 5 });
      }
      await client.topics.trim('orders', { partition: 0, before: 3 });
      await client.close();
      const node = cluster.node(1);
      await node.stop();
      node.excuseDisk();
      const { disk } = node.machine;
      const path = node.options.dataPath;
      const inspect: Stopped['inspect'] = async (options, folder = path) => {
        const lines: string[] = [];
        const exportTo = async (text: string): Promise<void> =>
          void lines.push(...text.trimEnd().split('\n'));
        const report = await inspectWith(node.machine.boot().platform, folder, { exportTo, ...options });
        return { ...report, lines, offsets: lines.map((line) => JSON.parse(line).offset) };
      };
      const segments = disk.files().filter((file) => file.includes(id) && file.endsWith('.segment'));
      await story({ disk, path, segments, inspect });
    },
  );
}

const offsetsFrom = (start: number): number[] =>
  Array.from({ length: RECORD_COUNT - start }, (_, at) => start + at);

test('a sound folder is verified and exported as consume prints it, and nothing in it changes', (t) =>
  withFolder(async ({ disk, inspect }) => {
    disk.calling.on((call) => t.notRegex(call, /write|sync|truncate|rename|unlink|Directory/));
    const report = await inspect({ topic: 'orders' });
    t.like(report, { sound: true, lost: null, offsets: offsetsFrom(3) });
    t.like(report.logs, [
      { topic: 'orders', partition: 0, start: 3, end: 30, confirmedEnd: 30, records: 27 },
    ]);
    t.deepEqual(JSON.parse(report.lines[0] ?? ''), {
      ...{ topic: 'orders', partition: 0, offset: 3, timestamp: 5 },
      ...{ keyBase64: '/w==', value: 'order 3', headers: [] },
    });
    const whole = await inspect({ exportTo: undefined });
    t.like(whole.logs[0], { group: 'controller', topic: null });
    t.like(whole.logs.at(-1), { topic: 'orders', records: 27 });
  }));

test('damaged offsets are named, and all the others exported', (t) =>
  withFolder(async ({ disk, segments, inspect }) => {
    disk.flipByte(segments[1] ?? '', 200);
    const { sound, logs, offsets } = await inspect({ topic: 'orders' });
    const [{ from, to } = { from: 0, to: 0 }] = logs[0]?.damaged ?? [];
    t.false(sound);
    t.true(from < to);
    t.deepEqual(
      offsets,
      offsetsFrom(3).filter((offset) => offset < from || offset >= to),
    );
  }));

test('without its checkpoint a folder still gives up the records in its segments', (t) =>
  withFolder(async ({ disk, path, inspect }) => {
    disk.removeFile(`${path}/checkpoint`);
    t.like(await inspect(), { sound: false, lost: `${path}/checkpoint is missing`, offsets: offsetsFrom(3) });
  }));

test('a wrong folder, topic or partition is named', (t) =>
  withFolder(async ({ path, inspect }) => {
    await t.throwsAsync(inspect({}, '/nowhere'), { message: 'there is no folder /nowhere' });
    await t.throwsAsync(inspect({}, `${path}/journal`), { message: /is not one broker's data folder/ });
    await t.throwsAsync(inspect({ topic: 'other' }), { code: 'TOPIC_NOT_FOUND' });
    await t.throwsAsync(inspect({ topic: 'orders', partition: 1 }), { code: 'PARTITION_NOT_FOUND' });
  }));
