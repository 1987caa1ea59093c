// Each row of docs/kafka-tools.md.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { eventually } from '../../scripts/support/eventually.ts';
import { realCluster } from '../api/kafka/real-cluster.ts';
import { numbered } from '../broker/stories.ts';
import { java, Program, peer, run, temporaryFolder } from './programs.ts';

/** A tool's class and arguments, and what it must print. Some tools print a refusal and still exit with 0. */
type Use = readonly [line: string, expected: RegExp];

const GROUPS = 'consumer.group.ConsumerGroupCommand';
const REASSIGN = 'reassign.ReassignPartitionsCommand';

const FILES = {
  'trim.json': { version: 1, partitions: [{ topic: 'orders', partition: 0, offset: 2 }] },
  'topics.json': { version: 1, topics: [{ topic: 'orders' }] },
  'move.json': { version: 1, partitions: [{ topic: 'chosen', partition: 0, replicas: [3] }] },
  'more.json': { version: 1, partitions: [{ topic: 'chosen', partition: 1, replicas: [1, 2] }] },
};

const WORKING: readonly Use[] = [
  ['TopicCommand --create --topic chosen --replica-assignment 1,2 --config flush.ms=9', /Created topic/],
  ['TopicCommand --alter --topic chosen --partitions 3 --replica-assignment 1,2,2', /^\s*$/],
  ['TopicCommand --describe --topic chosen', /flush.ms=9.*Partition: 2\s+Leader: 2\s+Replicas: 2\s/s],
  ['TopicCommand --list', /chosen\s+orders/],
  [
    'ConfigCommand --alter --topic chosen --add-config min.compaction.lag.ms=5 --delete-config flush.ms',
    /Completed/,
  ],
  ['ConfigCommand --describe --topic chosen --all', /flush.ms=9223372036854775807.*min.compaction.lag.ms=5/s],
  ['ConfigCommand --describe --entity-type brokers --entity-name 1 --all', /num.partitions=1/],
  ['ConfigCommand --alter --user-defaults --add-config producer_byte_rate=9000000', /Completed/],
  ['ConfigCommand --describe --entity-type users', /default user-principal are producer_byte_rate=9000000/],
  [`${GROUPS} --describe --group billing`, /billing\s+orders\s+0\s+5\s+5\s+0/],
  [
    `${GROUPS} --reset-offsets --group billing --topic orders --to-offset 3 --execute`,
    /billing\s+orders\s+0\s+3/,
  ],
  ['GroupsCommand --list', /billing/],
  [`${GROUPS} --delete --group billing`, /was successful/],
  ['DeleteRecordsCommand --offset-json-file trim.json', /low_watermark: 2/],
  ['GetOffsetShell --topic orders --time earliest', /orders:0:2/],
  ['BrokerApiVersionsCommand', /DescribeConfigs\(32\): 1 to 4/],
  ['LogDirsCommand --describe --topic-list orders', /"partition":"orders-0","size":\d+/],
  [
    `${REASSIGN} --generate --topics-to-move-json-file topics.json --broker-list 1,2,3`,
    /Proposed partition reassignment/,
  ],
  [`${REASSIGN} --execute --reassignment-json-file move.json`, /Successfully started/],
  [
    'LeaderElectionCommand --election-type preferred --topic chosen --partition 1',
    /Valid replica already elected/,
  ],
  ['MetadataQuorumCommand describe --status', /LeaderId:\s+[123].*CurrentVoters:.*"id": 3/s],
  ['MetadataQuorumCommand describe --replication', /Leader.*Follower.*Follower/s],
  ['ClusterTool cluster-id @', /Cluster ID: \w+/],
  ['ClusterTool list-endpoints @ --include-fenced-brokers', /3\s+127.0.0.1\s+\d+.*unfenced/],
  ['FeatureCommand describe', /transaction.version.*FinalizedVersionLevel: 2/],
  ['TransactionsCommand list', /TransactionalId/],
  ['TransactionsCommand describe-producers --topic orders --partition 0', /ProducerId.*\n\d+/],
  ...[1, 2, 3].map((id): Use => [`TransactionsCommand find-hanging --broker-id ${id}`, /Topic\s+Partition/]),
  [
    `${REASSIGN} --cancel --reassignment-json-file more.json`,
    /None of the specified partition reassignments/,
  ],
  ['ClientMetricsCommand --list', /^\s*$/],
  ['consumer.group.ShareGroupCommand --list', /^\s*$/],
  ['streams.StreamsGroupCommand --list', /^\s*$/],
  ['StreamsResetter --application-id app --input-topics orders', /Done/],
];

const AFTER_THE_MOVE: readonly Use[] = [
  [`${REASSIGN} --list`, /No partition reassignments found/],
  [
    `${REASSIGN} --verify --reassignment-json-file move.json`,
    /chosen-0 is completed.*Clearing topic-level throttles/s,
  ],
];

const REFUSED: readonly Use[] = [
  ['TopicCommand --create --topic tiered --config remote.storage.enable=true', /there is no tiered storage/],
  ['ConfigCommand --alter --broker 1 --add-config log.retention.ms=1', /brokers take flags/],
  ['ConfigCommand --alter --group g --add-config consumer.session.timeout.ms=50000', /only topics/],
  [
    'ConfigCommand --alter --user ada --add-config consumer_byte_rate=1',
    /only the default user's producer_byte_rate/,
  ],
  ['ConfigCommand --alter --user ada --add-config SCRAM-SHA-256=[password=secret]', /no SCRAM users/],
  [`${REASSIGN} --execute --reassignment-json-file more.json`, /flotilla topic alter -r/],
  [`${REASSIGN} --execute --reassignment-json-file move.json --throttle 1000`, /brokers take flags/],
  ['MetadataQuorumCommand remove-controller -i 3 -d RmxvdGlsbGEgaW50ZXJvcA', /flotilla cluster add/],
  ['ClusterTool unregister @ --id 3', /flotilla cluster remove 3/],
  ['FeatureCommand disable --feature transaction.version', /flotilla cluster upgrade/],
  ['ClientMetricsCommand --alter --name all --interval 1000', /only topics/],
  [
    'TransactionsCommand abort --topic orders --partition 0 --producer-id 1 --producer-epoch 0 --coordinator-epoch 0',
    /does not support WRITE_TXN_MARKERS/,
  ],
  ['TransactionsCommand describe --transactional-id nobody', /could not be found/],
  ['streams.StreamsGroupCommand --describe --group g', /does not support STREAMS_GROUP_DESCRIBE/],
  ['AclCommand --list', /Flotilla has no ACLs/],
  ['AclCommand --add --allow-principal User:ada --operation read --topic orders', /Flotilla has no ACLs/],
  [
    'DelegationTokenCommand --describe --command-config empty.properties',
    /Delegation Token feature is not enabled/,
  ],
  ['consumer.group.ShareGroupCommand --describe --group g', /does not support SHARE_GROUP_DESCRIBE/],
];

test("each of Kafka's admin tools works, or prints a true reason", async (t) => {
  const real = await realCluster({ nodes: 3 });
  t.teardown(() => real.cluster.close());
  await real.overWebSocket(async (client) => {
    await client.topics.create('orders');
    for (const value of numbered(5)) await client.produce('orders', { value });
    await client.groups.seek('billing', { topic: 'orders', to: 'end' });
  });
  const folder = await temporaryFolder(t);
  for (const [name, content] of Object.entries(FILES))
    await writeFile(join(folder, name), JSON.stringify(content));
  await writeFile(join(folder, 'empty.properties'), '');

  /** The server goes at the `@`, or else first. */
  const complete = (line: string): string =>
    (line.includes('@') ? line : line.replace(/^\S+/, '$& @'))
      .replace('@', `--bootstrap-server ${real.brokers.join()}`)
      .replace(/\w+\.(json|properties)/, (name) => join(folder, name));
  const wrong: string[] = [];
  const check = async (uses: readonly Use[]): Promise<void> => {
    const output = await run(t, java(peer('Tools.java')), uses.map(([line]) => complete(line)).join('\n'));
    const parts = output.replace(/^SLF4J.*\n/gm, '').split(/\n### (\d+)/);
    for (const [at, use] of uses.entries()) {
      const [printed = '', status] = parts.slice(2 * at);
      if (!use[1].test(printed) || (status !== '0' && !REFUSED.includes(use)))
        wrong.push(`${use[0]} exited with ${status}:\n${printed}`);
    }
  };

  await check(WORKING);
  await real.overWebSocket((client) =>
    eventually('the partition has moved', async () => {
      const { partitions } = await client.topics.describe('chosen');
      return partitions[0]?.replicas.join() === '3';
    }),
  );
  await check([...AFTER_THE_MOVE, ...REFUSED]);
  t.deepEqual(wrong, []);
});

test('kafka-replica-verification compares every replica up to the end, also of later records', async (t) => {
  const real = await realCluster({ nodes: 3 });
  t.teardown(() => real.cluster.close());
  const write = (): Promise<void> =>
    real.overWebSocket(async (client) => {
      await client.topics.create('orders', { replicas: 3, ifNotExists: true });
      for (const value of numbered(5)) await client.produce('orders', { value });
    });
  await write();
  const flags = `--broker-list ${real.brokers.join()} --time -2 --report-interval-ms 1 --max-wait-ms 100`;
  const tool = new Program(t, java('org.apache.kafka.tools.ReplicaVerificationTool', ...flags.split(' ')));
  // It moves on only past batches that all three replicas gave it.
  const reached = (offset: number): Promise<void> =>
    tool.until(() =>
      tool.lines.some((line) => line.includes(`lag is 0 for partition orders-0 at offset ${offset} `)),
    );
  await reached(5);
  await write();
  await reached(10);
  t.notRegex(tool.lines.join('\n'), /match/);
});
