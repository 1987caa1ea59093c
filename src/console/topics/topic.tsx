import type { VNode } from 'preact';
import type { PartitionDescription } from '../../browser.ts';
import { MapLegend, PartitionMap } from '../cluster/partition-map.tsx';
import type { ClusterWatch } from '../cluster/watch.ts';
import { count } from '../format.ts';
import { usePoll, useSession } from '../hooks.ts';
import { type Column, type Field, Form, optionalNumber, Panel, Problem, Table } from '../parts.tsx';
import { Records } from './records.tsx';

const REFRESH_MS = 2000;

const PARTITION_COLUMNS: readonly Column<PartitionDescription>[] = [
  { title: 'Partition', cell: ({ partition }) => partition },
  { title: 'Leader', cell: ({ leader }) => leader ?? <span class="pill bad">none</span> },
  { title: 'Replicas', cell: ({ replicas }) => replicas.join(', ') },
  { title: 'In sync', cell: ({ inSync }) => inSync.join(', ') },
  { title: 'Start', numeric: true, cell: ({ start }) => count(start) },
  { title: 'End', numeric: true, cell: ({ end }) => count(end) },
];

const SETTING_COLUMNS: readonly Column<[string, string]>[] = [
  { title: 'Name', cell: ([name]) => name },
  { title: 'Value', numeric: true, cell: ([, value]) => value },
];

export function Topic({ name, watch }: { name: string; watch: ClusterWatch }): VNode {
  const { client } = useSession();
  const { value: topic, error } = usePoll(
    (client, limits) => client.topics.describe(name, limits),
    REFRESH_MS,
    watch.shape,
  );
  const produce = async (field: Field): Promise<string> => {
    const record = { key: field('key') || null, value: field('value') };
    const { partition, offset } = await client.produce(name, record, {
      partition: optionalNumber(field('partition')),
    });
    return `Written to partition ${partition} at offset ${offset}.`;
  };
  const lastPartition = (topic?.partitions.length ?? 1) - 1;
  return (
    <>
      <h1>{name}</h1>
      <Problem error={error} />
      {topic && (
        <>
          <Panel title="Write a record">
            <Form action="Write" submit={produce}>
              <label>
                Key <input name="key" placeholder="none" autocomplete="off" />
              </label>
              <label class="wide">
                Value <textarea name="value" rows={1} />
              </label>
              <label>
                Partition{' '}
                <input name="partition" type="number" min="0" max={lastPartition} placeholder="by key" />
              </label>
            </Form>
          </Panel>
          <Records key={topic.id} topic={name} partitionCount={topic.partitions.length} />
          <div class="split">
            <Panel title="Partitions" aside={<MapLegend />}>
              <PartitionMap topic={topic} brokers={watch.cluster?.brokers ?? []} />
              <Table rows={topic.partitions} columns={PARTITION_COLUMNS} empty="" />
            </Panel>
            <Panel title="Settings">
              <Table rows={Object.entries(topic.config)} columns={SETTING_COLUMNS} empty="" />
            </Panel>
          </div>
        </>
      )}
    </>
  );
}
