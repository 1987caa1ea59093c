import { readdirSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { connect } from '../../src/index.ts';
import { planCluster, startCluster } from '../../src/tools/cluster/index.ts';
import { runBackup, unpack } from './releases/archive.ts';
import { type Survey, survey } from './releases/survey.ts';

const FOLDER = 'test/e2e/releases';
const SUFFIX = '.json.gz';

for (const name of readdirSync(FOLDER).filter((file) => file.endsWith(SUFFIX))) {
  test.serial(
    `what release ${name.slice(0, -SUFFIX.length)} stored opens whole, and takes writes`,
    async (t) => {
      const cluster = await planCluster();
      t.teardown(() => cluster.close());
      const seen = await unpack(`${FOLDER}/${name}`, cluster.dataPath);
      await cluster.startAll();
      const client = await connect({ servers: cluster.servers });
      t.teardown(() => client.close());

      // Later releases may add settings, but no topic, record or offset may come or go.
      const now = await survey(client);
      t.like(now, seen);
      t.deepEqual(now.groups, seen.groups);
      t.deepEqual(now.queues, seen.queues ?? []);
      t.deepEqual(
        now.topics.map(({ logs }) => logs),
        seen.topics.map(({ logs }) => logs),
      );
      for (const topic of seen.topics) {
        for (const [partition, { end }] of topic.logs.entries()) {
          // An indexed topic takes a key in one partition only.
          const key = topic.keys ? null : 'k';
          t.like(await client.produce(topic.name, { key, value: 'new' }, { partition }), {
            offset: end,
          });
        }
      }
    },
  );

  // It had no backups.
  if (name === `0.1.0${SUFFIX}`) continue;
  test.serial(`a backup by release ${name.slice(0, -SUFFIX.length)} is restored whole`, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), 'flotilla-release-'));
    t.teardown(() => rm(folder, { recursive: true }));
    const seen = await unpack(`${FOLDER}/${name}`, folder);
    const cluster = await startCluster({ nodes: 1 });
    t.teardown(() => cluster.close());
    await runBackup(['restore'], folder, cluster.servers);
    const client = await connect({ servers: cluster.servers });
    t.teardown(() => client.close());

    const contents = ({ topics, groups, queues }: Survey) => ({
      topics: topics.map(({ name, logs, keys = [] }) => ({ name, logs, keys })),
      groups,
      queues,
    });
    t.deepEqual(contents(await survey(client)), contents(seen));
  });
}
