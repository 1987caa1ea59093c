import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TopicSummary } from '../../browser.ts';
import { count } from '../format.ts';
import { link, usePoll, useSession } from '../hooks.ts';
import { type Column, type Field, Form, optionalNumber, Panel, Problem, Table } from '../parts.tsx';

const COLUMNS: readonly Column<TopicSummary>[] = [
  { title: 'Name', cell: ({ name }) => <a href={link('topics', name)}>{name}</a> },
  { title: 'Partitions', numeric: true, cell: ({ partitions }) => count(partitions) },
  { title: 'Replicas', numeric: true, cell: ({ replicas }) => replicas },
];

export function Topics(): VNode {
  const { client } = useSession();
  const { value: topics, error } = usePoll((client, limits) => client.topics.list(limits));
  const [search, setSearch] = useState('');
  const create = async (field: Field): Promise<undefined> => {
    const { name } = await client.topics.create(field('name').trim(), {
      partitions: optionalNumber(field('partitions')),
      replicas: optionalNumber(field('replicas')),
      config: { 'cleanup.policy': field('policy') },
    });
    location.hash = link('topics', name);
  };
  const finder = (
    <input
      type="search"
      aria-label="Find a topic"
      placeholder="Find a topic"
      onInput={(event) => setSearch(event.currentTarget.value)}
    />
  );
  const found = topics?.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()));
  return (
    <>
      <Panel title="New topic">
        <Form action="Create" submit={create}>
          <label class="wide">
            Name <input name="name" required autocomplete="off" />
          </label>
          <label>
            Partitions <input name="partitions" type="number" min="1" placeholder="1" />
          </label>
          <label>
            Replicas <input name="replicas" type="number" min="1" placeholder="up to 3" />
          </label>
          <label>
            Keeps
            <select name="policy">
              <option value="delete">every record</option>
              <option value="compact">each key's last</option>
            </select>
          </label>
        </Form>
      </Panel>
      <Panel title="Topics" aside={finder}>
        <Problem error={error} />
        <Table
          rows={found}
          columns={COLUMNS}
          empty={search ? 'No topic has such a name.' : 'There are no topics yet.'}
        />
      </Panel>
    </>
  );
}
