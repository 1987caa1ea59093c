import { readdirSync } from 'node:fs';
import test from 'ava';
import { connect } from '../../src/index.ts';
import { planCluster } from '../../src/tools/cluster/index.ts';
import { unpack } from './releases/archive.ts';
import { survey } from './releases/survey.ts';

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
      t.deepEqual(
        now.topics.map(({ logs }) => logs),
        seen.topics.map(({ logs }) => logs),
      );
      for (const topic of seen.topics) {
        for (const [partition, { end }] of topic.logs.entries()) {
          t.like(await client.produce(topic.name, { key: 'k', value: 'new' }, { partition }), {
            offset: end,
          });
        }
      }
    },
  );
}
