import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ConsumedRecord } from '../../browser.ts';
import { instant } from '../format.ts';
import { useSession } from '../hooks.ts';
import { type Field, Form, optionalNumber, Panel, Problem } from '../parts.tsx';
import { Content } from './content.tsx';
import { type Found, followTail, readPage, type Search } from './reading.ts';

const STARTS = { tail: 'the live tail', start: 'the start', offset: 'an offset', time: 'a time (UTC)' };
type Start = keyof typeof STARTS;

function searchFrom(field: Field, topic: string, partitionCount: number): Search {
  const start = field('start') as Start;
  const partition = optionalNumber(field('partition')) ?? (start === 'offset' ? 0 : undefined);
  const [name = '', ...value] = field('header').split('=');
  const filter = {
    keyPrefix: field('keyPrefix') || undefined,
    headers: name === '' ? undefined : { [name]: value.join('=') },
  };
  const froms: Record<Start, Search['from']> = {
    tail: undefined,
    start: 'start',
    offset: { offsets: { [partition ?? 0]: Number(field('offset')) } },
    time: { time: Date.parse(`${field('time')}Z`) },
  };
  return {
    topic,
    partitionCount,
    partitions: partition === undefined ? undefined : [partition],
    filter: filter.keyPrefix || filter.headers ? filter : undefined,
    from: froms[start],
  };
}

function Row({ record }: { record: ConsumedRecord }): VNode {
  return (
    <tr>
      <td class="numeric">{record.partition}</td>
      <td class="numeric">{record.offset}</td>
      <td class="when quiet">{instant(record.timestamp)}</td>
      <td class="key">
        <Content content={record.key} />
      </td>
      <td class="value">
        <Content content={record.value} />
        {record.headers.map(({ name, value }, position) => (
          <div key={position} class="quiet">
            <bdi class="content">{name}</bdi>: <Content content={value} />
          </div>
        ))}
      </td>
    </tr>
  );
}

export function Records({ topic, partitionCount }: { topic: string; partitionCount: number }): VNode {
  const { client } = useSession();
  const [start, setStart] = useState<Start>('tail');
  const [search, setSearch] = useState<Search>({
    topic,
    partitionCount,
    partitions: undefined,
    filter: undefined,
    from: undefined,
  });
  const [paused, setPaused] = useState(false);
  const [found, setFound] = useState<Found | undefined>(undefined);
  const [error, setError] = useState<Error | undefined>(undefined);
  const live = search.from === undefined;

  useEffect(() => {
    if (paused) return undefined;
    const stop = new AbortController();
    const { signal } = stop;
    const show = (next: Found): unknown => signal.aborted || setFound(next);
    setFound(undefined);
    setError(undefined);
    const reading =
      search.from === undefined
        ? followTail(client, search, signal, show)
        : readPage(client, search, signal).then(show);
    reading.catch((cause) => signal.aborted || setError(cause));
    return () => stop.abort();
  }, [client, search, paused]);

  const submit = async (field: Field): Promise<undefined> => {
    setPaused(false);
    setSearch(searchFrom(field, topic, partitionCount));
  };
  const controls = live && (
    <div class="status">
      {found?.sampled && !paused && <span class="pill warn">too fast to show all: sampling</span>}
      <button type="button" onClick={() => setPaused(!paused)}>
        {paused ? 'Resume' : 'Pause'}
      </button>
    </div>
  );
  const nothing = live ? 'Waiting for records…' : 'No records there.';
  return (
    <Panel title="Records" aside={controls}>
      <Form action="Show" submit={submit}>
        <label>
          From
          <select name="start" onChange={(event) => setStart(event.currentTarget.value as Start)}>
            {Object.entries(STARTS).map(([value, title]) => (
              <option key={value} value={value}>
                {title}
              </option>
            ))}
          </select>
        </label>
        {start === 'offset' && (
          <label>
            Offset <input name="offset" type="number" min="0" required />
          </label>
        )}
        {start === 'time' && (
          <label>
            Time <input name="time" type="datetime-local" step="1" required />
          </label>
        )}
        <label>
          Partition
          <input
            name="partition"
            type="number"
            min="0"
            max={partitionCount - 1}
            placeholder={start === 'offset' ? '0' : 'all'}
          />
        </label>
        <label>
          Key starts with <input name="keyPrefix" autocomplete="off" />
        </label>
        <label>
          Header <input name="header" placeholder="name=value" pattern=".+=.*" autocomplete="off" />
        </label>
      </Form>
      <Problem error={error} />
      {found?.records.length ? (
        <div class="scrolls records">
          <table>
            <thead>
              <tr>
                <th class="numeric">Partition</th>
                <th class="numeric">Offset</th>
                <th class="when">Time (UTC)</th>
                <th>Key</th>
                <th>Value</th>
              </tr>
            </thead>
            <tbody>
              {found.records.map((record) => (
                <Row key={`${record.partition} ${record.offset}`} record={record} />
              ))}
            </tbody>
          </table>
        </div>
      ) : (
        !error && <p class="quiet">{found ? nothing : 'Loading…'}</p>
      )}
      {found?.next && (
        <p class="pager">
          <button type="button" onClick={() => setSearch({ ...search, from: found.next })}>
            Next records
          </button>
        </p>
      )}
    </Panel>
  );
}
