import type { VNode } from 'preact';
import type { BrokerDescription, TopicDescription } from '../../browser.ts';
import { bytes, compact, count, counted, duration, timeOfDay } from '../format.ts';
import { link, usePoll } from '../hooks.ts';
import { brokerColour, Panel, Problem } from '../parts.tsx';
import { Chart, type ChartKind } from './chart.tsx';
import { MapLegend, PartitionMap } from './partition-map.tsx';
import type { ClusterWatch } from './watch.ts';

const MAPPED_TOPICS = 24;
/** Describing a topic asks every partition's leader, so it is done when the cluster changes, and else seldom. */
const MAP_REFRESH_MS = 60_000;

const CHARTS: readonly ChartKind[] = [
  {
    title: 'Records a second',
    format: compact,
    series: [
      { label: 'written', field: 'producedRecords' },
      { label: 'delivered', field: 'deliveredRecords' },
    ],
  },
  {
    title: 'Bytes a second',
    format: bytes,
    series: [
      { label: 'written', field: 'producedBytes' },
      { label: 'delivered', field: 'deliveredBytes' },
    ],
  },
  {
    title: 'Time to sync on a majority',
    format: duration,
    series: [
      { label: 'median', field: 'commitP50Ms' },
      { label: '99th percentile', field: 'commitP99Ms' },
    ],
  },
];

function BrokerCard({ broker, controller }: { broker: BrokerDescription; controller: boolean }): VNode {
  const { id, alive, state, url, rack, leaders, replicas } = broker;
  const standing = state === 'active' ? 'up' : state;
  return (
    <section class={`panel broker ${brokerColour(id)} ${alive ? '' : 'dead'}`} aria-label={`Broker ${id}`}>
      <header>
        <h2>Broker {id}</h2>
        {controller && <span class="pill plain">controller</span>}
        <span class={`pill ${alive ? 'good' : 'bad'}`}>{alive ? standing : 'down'}</span>
      </header>
      <p class="quiet">{rack === null ? url : `${url}, rack ${rack}`}</p>
      <div class="share">
        <div style={{ width: `${(100 * leaders) / Math.max(1, replicas)}%` }} />
      </div>
      <p>
        Leads <strong>{count(leaders)}</strong> of its {counted(replicas, 'replica')}
      </p>
    </section>
  );
}

function Partitions({ watch }: { watch: ClusterWatch }): VNode {
  const { value: topics, error } = usePoll((client, limits) => client.topics.list(limits));
  const mapped = topics?.slice(0, MAPPED_TOPICS) ?? [];
  const { value: described = [] } = usePoll<TopicDescription[]>(
    (client, limits) => Promise.all(mapped.map(({ name }) => client.topics.describe(name, limits))),
    MAP_REFRESH_MS,
    watch.shape + JSON.stringify(mapped),
  );
  return (
    <Panel title="Partitions" aside={<MapLegend />}>
      <Problem error={watch.error ? undefined : error} />
      {topics?.length === 0 && (
        <p class="quiet">
          There are no topics yet. <a href={link('topics')}>Create one</a>, and see where its replicas go.
        </p>
      )}
      <div class="maps">
        {described.map((topic) => (
          <figure key={topic.id} data-topic={topic.name}>
            <figcaption>
              <a href={link('topics', topic.name)}>{topic.name}</a>{' '}
              <span class="quiet">{counted(topic.partitions.length, 'partition')}</span>
            </figcaption>
            <PartitionMap topic={topic} brokers={watch.cluster?.brokers ?? []} />
          </figure>
        ))}
      </div>
      {topics && topics.length > mapped.length && (
        <p class="quiet">
          These are the first {mapped.length} of{' '}
          <a href={link('topics')}>{counted(topics.length, 'topic')}</a>. Each has a map on its own page.
        </p>
      )}
    </Panel>
  );
}

export function Overview({ watch }: { watch: ClusterWatch }): VNode {
  const { cluster, error, changes, readings } = watch;
  return (
    <>
      <Problem error={error} />
      <div class={`cards ${error ? 'stale' : ''}`}>
        {cluster?.brokers.map((broker) => (
          <BrokerCard key={broker.id} broker={broker} controller={broker.id === cluster.controller} />
        ))}
      </div>
      <div class={`split ${error ? 'stale' : ''}`}>
        <Partitions watch={watch} />
        <Panel title="What happened">
          {changes.length === 0 && (
            <p class="quiet">
              Nothing since this page was opened. Stop a broker: the others elect new leaders for its
              partitions, and no acknowledged record is lost.
            </p>
          )}
          <ol class="changes">
            {changes.map(({ timeMs, tone, text }) => (
              <li key={timeMs + text} class={tone}>
                <time>{timeOfDay(timeMs)}</time> {text}
              </li>
            ))}
          </ol>
        </Panel>
      </div>
      <div class="cards">
        {CHARTS.map((kind) => (
          <Chart key={kind.title} kind={kind} readings={readings} />
        ))}
      </div>
    </>
  );
}
