// No series is per partition, so a scrape has the same size at ten partitions as at ten thousand.
import { Counter, Gauge, Registry } from 'prom-client';
import type { Broker } from '../../../broker/broker.ts';
import { CENSUS_HELP, type Census, takeCensus } from '../../../broker/load/census.ts';
import { GroupLags, type Lag } from '../../../broker/load/lag.ts';
import type { QueueFigures } from '../../../broker/queues/describe.ts';
import type { CounterName, Counters, DurationName, Load } from '../../../platform/observe.ts';
import { Latency } from './latency.ts';
import { TopicMetrics } from './topics.ts';

const COUNTER_HELP: Readonly<Record<CounterName, string>> = {
  producedRecords: 'Records appended to the partitions that this node leads.',
  producedBytes: 'Stored size of the batches appended to the partitions that this node leads.',
  deliveredRecords: "Records sent to this node's readers.",
  deliveredBytes: "Stored size of the batches sent to this node's readers.",
  backedUpBytes: 'Stored size of the batches that backups have read through this node.',
  restoredBytes: 'Stored size of the batches that restores have written through this node.',
  refusedWrites: 'Writes that a partition on this node refused.',
  quotaDelayedWrites: "Writes that waited for their subject's quota of bytes.",
  quotaRefusedConnections: 'Sign-ins refused because the subject had its quota of connections.',
  journalRounds: 'Journal frames written and synced.',
  checkpoints: 'Checkpoints completed.',
  checkpointBytes: 'Size of the checkpoints and idle files that were written.',
  compactions: 'Compactions completed.',
  keyReads: 'Requests to get, read or list keys that this node was sent.',
  keyIndexSaves: 'Tables of key indexes that were written to disk as runs.',
  keyIndexMerges: 'Merges of the runs of key indexes.',
  keyIndexRebuilds: 'Key indexes that were found damaged, and built again.',
  elections: "Elections in which one of this node's replicas stood.",
  leaderChanges: "Changes of leader that this node's replicas saw.",
  snapshotsInstalled: 'Replicas that were replaced by a copy from their leader.',
  damageFound: "Damaged stretches found in this node's files.",
  repairs: 'Damaged stretches mended from a peer.',
  rebalances: 'Rebalances of the consumer groups that this node coordinates.',
  offsetCommits: 'Offsets committed by the consumer groups that this node coordinates.',
  transactionsCommitted: 'Transactions committed by the shards that this node leads.',
  transactionsAborted: 'Transactions aborted by those shards, for any reason. Each failed attempt counts.',
  transactionsTimedOut: 'Transactions that those shards aborted for lasting too long.',
  jobsAcknowledged: 'Jobs acknowledged in the queues that this node leads.',
  jobsFailed: 'Attempts that failed in those queues: retries, rejections and lapsed leases.',
  jobsLost: 'Offsets that retention removed before those queues had worked them.',
  leasesLapsed: 'Leases that lapsed in those queues.',
  deadLetters: 'Dead letters that those queues wrote.',
};

const JOB_STATES = ['waiting', 'active', 'delayed', 'retrying', 'dead'] as const;
const LOOP_SAMPLE_MS = 200;
const WINDOW_MS = 2_000;

type Series = [labels: Record<string, string>, value: number];

export interface MetricSources {
  broker(): Broker | undefined;
  connections(): { readonly websocket: number; readonly kafka: number; readonly http: number };
  readonly connectionLimit: { readonly limit: number; readonly refusedCount: number };
  certificateExpiresAtMs(): number | undefined;
}

/** Counting is one addition. Prometheus's objects are brought up to date only for a scrape. */
export class Metrics implements Counters {
  private readonly sources: MetricSources;
  private readonly registry = new Registry();
  private readonly totals = new Map<CounterName, number>();
  private readonly latencies: Readonly<Record<DurationName | 'loop', Latency>>;
  private readonly timers: readonly NodeJS.Timeout[];
  private readonly lag = new GroupLags();
  private readonly topics: TopicMetrics;
  private lags: readonly Lag[] = [];
  private readonly startMs = performance.now();
  private census: Census | undefined;

  constructor(sources: MetricSources) {
    const { registry } = this;
    this.sources = sources;
    this.latencies = {
      commit: new Latency(
        registry,
        'flotilla_commit_seconds',
        "From a leader's append until a majority has synced it.",
      ),
      sync: new Latency(registry, 'flotilla_sync_seconds', 'The writes and syncs of one journal round.'),
      loop: new Latency(registry, 'flotilla_event_loop_delay_seconds', 'How late a timer fired.'),
    };
    this.topics = new TopicMetrics(registry, () => sources.broker());
    this.registerBroker();
    this.registerGroups();
    this.registerQueues();
    this.registerProcess();

    let lastMs = performance.now();
    const sampleLoop = (): void => {
      const nowMs = performance.now();
      this.latencies.loop.record(Math.max(0, nowMs - lastMs - LOOP_SAMPLE_MS));
      lastMs = nowMs;
    };
    const closeWindows = (): void => {
      for (const latency of Object.values(this.latencies)) latency.closeWindow();
    };
    this.timers = [
      setInterval(sampleLoop, LOOP_SAMPLE_MS).unref(),
      setInterval(closeWindows, WINDOW_MS).unref(),
    ];
  }

  get contentType(): string {
    return this.registry.contentType;
  }

  add(name: CounterName, amount: number, topicId?: string): void {
    this.totals.set(name, this.total(name) + amount);
    if (topicId !== undefined) this.topics.add(topicId, name, amount);
  }

  time(name: DurationName, durationMs: number): void {
    this.latencies[name].record(durationMs);
  }

  load(): Load {
    const { commit, sync } = this.latencies;
    const { websocket, kafka, http } = this.sources.connections();
    return {
      uptimeMs: Math.round(performance.now() - this.startMs),
      producedRecords: this.total('producedRecords'),
      producedBytes: this.total('producedBytes'),
      deliveredRecords: this.total('deliveredRecords'),
      deliveredBytes: this.total('deliveredBytes'),
      commitP50Us: commit.p50Us,
      commitP99Us: commit.p99Us,
      syncP50Us: sync.p50Us,
      syncP99Us: sync.p99Us,
      connections: websocket + kafka + http,
    };
  }

  /** In Prometheus's text format. */
  async render(broker: Broker): Promise<string> {
    this.lags = await this.lag.read(broker);
    this.census = takeCensus(broker);
    this.topics.collect(broker);
    return this.registry.metrics();
  }

  close(): void {
    for (const timer of this.timers) clearInterval(timer);
  }

  private total(name: CounterName): number {
    return this.totals.get(name) ?? 0;
  }

  private registerBroker(): void {
    for (const [name, help] of Object.entries(COUNTER_HELP)) {
      const words = name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
      this.counter(`flotilla_${words}_total`, help, () => this.total(name as CounterName));
    }
    for (const [name, help] of Object.entries(CENSUS_HELP)) {
      this.gauge(`flotilla_${name}`, help, () => this.census && known(this.census, name as keyof Census));
    }
    this.labelled('flotilla_connections', 'Open client connections.', ['door'], async () =>
      Object.entries(this.sources.connections()).map(([protocol, count]) => [{ door: protocol }, count]),
    );
    const { connectionLimit } = this.sources;
    this.gauge(
      'flotilla_connections_limit',
      'Client connections that this node takes.',
      () => connectionLimit.limit,
    );
    this.counter(
      'flotilla_refused_connections_total',
      'Client connections that were turned away for lack of descriptors.',
      () => connectionLimit.refusedCount,
    );
    this.labelled(
      'flotilla_broker_slow',
      '1 for each broker whose links are too slow for it to lead or serve.',
      ['broker', 'reason'],
      async () => {
        const broker = this.sources.broker();
        return (broker?.catalog.brokers() ?? []).flatMap(({ id }) => {
          const reason = broker?.host.peer(id)?.slow;
          return reason ? [[{ broker: String(id), reason }, 1]] : [];
        });
      },
    );
    const expiresAtMs = (): number | undefined => this.sources.certificateExpiresAtMs();
    if (expiresAtMs() === undefined) return;
    const help = "When this node's TLS certificate expires.";
    this.gauge('flotilla_certificate_expiry_timestamp_seconds', help, () => (expiresAtMs() ?? 0) / 1000);
  }

  private registerGroups(): void {
    const register = (name: string, help: string, read: (lag: Lag) => number | undefined): void =>
      this.labelled(name, help, ['group', 'topic'], async () =>
        this.lags.flatMap((lag): Series[] => {
          const value = read(lag);
          return value === undefined ? [] : [[{ group: lag.group, topic: lag.topic }, value]];
        }),
      );
    register(
      'flotilla_group_lag_records',
      "Records past a consumer group's committed offsets.",
      (lag) => lag.records,
    );
    register(
      'flotilla_group_lag_seconds',
      'How long the oldest of those records has been in the log.',
      (lag) => lag.seconds,
    );
    register(
      'flotilla_group_stalled_seconds',
      'The longest that a partition has had records waiting and no commit.',
      (lag) => lag.stalledSeconds,
    );
    register('flotilla_group_members', 'Members that subscribe to the topic.', (lag) => lag.members);
  }

  private registerQueues(): void {
    const led = (): QueueFigures[] => this.sources.broker()?.queues.census() ?? [];
    this.labelled(
      'flotilla_queue_jobs',
      'Jobs of the queues that this node leads.',
      ['queue', 'state'],
      async () =>
        led().flatMap((it) => JOB_STATES.map((state): Series => [{ queue: it.name, state }, it[state]])),
    );
    this.labelled(
      'flotilla_queue_blocked_keys',
      'Keys whose later jobs wait for an earlier one.',
      ['queue'],
      async () => led().map(({ name, blocked }) => [{ queue: name }, blocked]),
    );
    this.labelled(
      'flotilla_queue_problems',
      'How many problems `queue describe` shows.',
      ['queue'],
      async () => led().map(({ name, problems }) => [{ queue: name }, problems.length]),
    );
  }

  // prom-client's default set wakes an idle process a hundred times a second, and cannot be stopped.
  private registerProcess(): void {
    this.counter('process_cpu_seconds_total', 'User and system processor time.', () => {
      const { user, system } = process.cpuUsage();
      return (user + system) / 1e6;
    });
    this.gauge(
      'process_start_time_seconds',
      'When the process started.',
      () => performance.timeOrigin / 1000,
    );
    this.gauge('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss());
    this.gauge(
      'nodejs_heap_size_used_bytes',
      'JavaScript heap in use.',
      () => process.memoryUsage().heapUsed,
    );
  }

  private counter(name: string, help: string, read: () => number): void {
    const collect = (): void => {
      counter.reset();
      counter.inc(read());
    };
    const counter = new Counter({ name, help, collect, registers: [this.registry] });
  }

  private gauge(name: string, help: string, read: () => number | undefined): void {
    const collect = (): void => {
      const value = read();
      if (value === undefined) gauge.remove();
      else gauge.set(value);
    };
    const gauge = new Gauge({ name, help, collect, registers: [this.registry] });
  }

  private labelled(
    name: string,
    help: string,
    labelNames: readonly string[],
    read: () => Promise<Series[]>,
  ): void {
    const collect = async (): Promise<void> => {
      const series = await read();
      gauge.reset();
      for (const [labels, value] of series) gauge.set(labels, value);
    };
    const gauge = new Gauge({ name, help, labelNames, collect, registers: [this.registry] });
  }
}

/** Alerts take the lowest count of leaderless partitions, so only a node that knows the cluster may say "none". */
function known(census: Census, name: keyof Census): number | undefined {
  return name === 'partitions_leaderless' && census[name] === 0 && !census.ready ? undefined : census[name];
}
