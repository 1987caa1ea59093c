import type { VNode } from 'preact';
import type { GroupDescription, GroupPartition, GroupSummary } from '../browser.ts';
import { count, counted } from './format.ts';
import { link, usePoll } from './hooks.ts';
import { type Column, Panel, Problem, Table } from './parts.tsx';

const REFRESH_MS = 2000;
/** Lag takes a request for each group, so the list shows it for this many. */
const GROUPS_WITH_LAG = 50;
const KINDS = { empty: 'no members', native: 'WebSocket', kafka: 'Kafka' };

type GroupRow = GroupSummary & { readonly lag: number | null };

const GROUP_COLUMNS: readonly Column<GroupRow>[] = [
  { title: 'Name', cell: ({ name }) => <a href={link('groups', name)}>{name}</a> },
  { title: 'Clients', cell: ({ kind }) => KINDS[kind] },
  { title: 'Members', numeric: true, cell: ({ members }) => count(members) },
  { title: 'Lag', numeric: true, cell: ({ lag }) => count(lag) },
];

const PARTITION_COLUMNS: readonly Column<GroupPartition>[] = [
  { title: 'Topic', cell: ({ topic }) => <a href={link('topics', topic)}>{topic}</a> },
  { title: 'Partition', numeric: true, cell: ({ partition }) => partition },
  { title: 'Committed', numeric: true, cell: ({ committed }) => count(committed) },
  { title: 'End', numeric: true, cell: ({ end }) => count(end) },
  { title: 'Lag', numeric: true, cell: ({ lag }) => count(lag) },
  { title: 'Member', cell: ({ member }) => member ?? <span class="quiet">none</span> },
];

function totalLag({ partitions }: GroupDescription): number | null {
  const known = partitions.flatMap(({ lag }) => lag ?? []);
  return known.length === 0 ? null : known.reduce((sum, lag) => sum + lag, 0);
}

export function Groups(): VNode {
  const { value: groups, error } = usePoll(async (client, limits) => {
    const lagOf = (name: string): Promise<number | null> =>
      client.groups.describe(name, limits).then(totalLag, () => null);
    const withLag = async (group: GroupSummary, position: number): Promise<GroupRow> => ({
      ...group,
      lag: position < GROUPS_WITH_LAG ? await lagOf(group.name) : null,
    });
    return Promise.all((await client.groups.list(limits)).map(withLag));
  }, REFRESH_MS);
  return (
    <Panel title="Consumer groups">
      <Problem error={error} />
      <Table
        rows={groups}
        columns={GROUP_COLUMNS}
        empty="There are none yet. Start one with: flotilla consume TOPIC -g NAME"
      />
    </Panel>
  );
}

export function Group({ name }: { name: string }): VNode {
  const { value: group, error } = usePoll(
    (client, limits) => client.groups.describe(name, limits),
    REFRESH_MS,
  );
  const summary = group && (
    <span class="quiet">
      {counted(group.members.length, 'member')}, lag {count(totalLag(group))}
    </span>
  );
  return (
    <>
      <h1>{name}</h1>
      <Problem error={error} />
      {group && (
        <Panel title="Positions" aside={summary}>
          <Table
            rows={group.partitions}
            columns={PARTITION_COLUMNS}
            empty="It has no partitions and has committed nothing."
          />
        </Panel>
      )}
    </>
  );
}
