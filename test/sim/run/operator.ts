import type { ErrorCode } from '../../../src/wire/errors.ts';
import { FlotillaError } from '../../../src/wire/errors.ts';
import type { Op } from '../../../src/wire/requests.ts';
import type { Results } from '../../../src/wire/results.ts';
import { peerAddress } from '../cluster.ts';
import type { SeededRandom, SimProcess } from '../platform/index.ts';
import type { TopicSetup } from './setup.ts';
import type { LiveTopic, Stage } from './stage.ts';
import type { Supervisor } from './supervisor.ts';

const ORDER_TIMEOUT_MS = 3000;
const MAX_NODES = 5;
const MAX_PARTITIONS = 5;

/** Administers topics and brokers, and repeats each order until it has an answer. */
export class Operator {
  readonly process: SimProcess;
  private readonly random: SeededRandom;
  private reshaping = false;
  /** Until then an `addBroker` whose answer was lost may take effect, and would undo a removal. */
  private addRunsOutMs = 0;

  constructor(
    private readonly stage: Stage,
    private readonly supervisor: Supervisor,
  ) {
    this.process = stage.world.machine('operator').boot();
    this.random = stage.world.stream('operator');
  }

  async create(setup: TopicSetup): Promise<void> {
    const { name, kind, partitions, replicas, config } = setup;
    const history = this.stage.history.topic(name, {
      compacted: kind === 'compacted',
      expires: 'retention.bytes' in config,
      retentionMs: 'retention.ms' in config ? Number(config['retention.ms']) : undefined,
      deleteRetentionMs: Number(config['delete.retention.ms'] ?? 0),
    });
    const { id } = await this.insist('createTopic', {
      name,
      partitions,
      replicas,
      config,
      ifNotExists: true,
    });
    this.stage.topics.set(name, { setup, id, history, partitionCount: partitions, doomed: false });
  }

  async recreate(): Promise<void> {
    const topic = this.stage.topics.get('recreated');
    if (topic === undefined || topic.doomed) return;
    topic.doomed = true;
    await this.order('deleteTopic', { name: topic.setup.name }, undefined, 'TOPIC_NOT_FOUND');
    topic.history.deleted();
    await this.create(topic.setup);
    this.stage.count('states: a topic was re-created');
  }

  async trim(random: SeededRandom): Promise<void> {
    const topic = this.stage.topics.get('trimmed');
    if (topic === undefined) return;
    const partition = random.integer(0, topic.partitionCount - 1);
    const end = this.stage.committedEnd(topic, partition);
    const before = random.integer(Math.floor(end / 2), end);
    topic.history.trimming(partition, before);
    await this.order('trimTopic', { name: topic.setup.name, partition, before });
  }

  async addPartitions(random: SeededRandom): Promise<void> {
    const topic = this.stage.pickTopic(random);
    const partitions = topic.partitionCount + 1;
    if (partitions > MAX_PARTITIONS || topic.setup.kind === 'recreated' || random.chance(0.5)) return;
    // Another order may have overtaken this one, and a topic cannot shrink.
    const altered = await this.order(
      'alterTopic',
      { name: topic.setup.name, partitions },
      topic,
      'INVALID_REQUEST',
    );
    if (altered === undefined) return;
    topic.partitionCount = Math.max(topic.partitionCount, partitions);
    this.stage.count('states: partitions were added');
  }

  changeReplicas(random: SeededRandom): Promise<void> {
    const { members, setup } = this.stage;
    const topic = this.stage.pickTopic(random);
    const replicas = random.integer(setup.victim ? 3 : 1, members.length);
    // A broker that was just added does not count until it has joined.
    return this.reshape(() =>
      this.order('alterTopic', { name: topic.setup.name, replicas }, topic, 'UNSAFE', 'INVALID_REQUEST'),
    );
  }

  addBroker(): Promise<void> {
    const { cluster, members } = this.stage;
    const broker = cluster.nodes.length + 1;
    return this.reshape(async () => {
      if (broker > MAX_NODES) return;
      await this.insist('addBroker', { broker, address: peerAddress(broker) });
      // A lone founder has to be told of peers once it has any.
      for (const node of members)
        if (node.options.peers?.size === 1) node.options = grown(node.options, broker);
      const node = cluster.addNode(broker, { join: peerAddress(this.random.pick(members).id) });
      // The node that it joins through may not have heard of it yet.
      this.supervisor.excuse(node, /is not in the cluster/);
      this.supervisor.start(node);
      this.stage.count('states: a broker was added');
    });
  }

  /** A cluster that has no broker to spare gets one first. */
  async removeBroker(random: SeededRandom): Promise<void> {
    const { stage } = this;
    if (stage.members.length === 3 && !this.reshaping) {
      await this.addBroker();
      await stage.pause(random.integer(100, 800));
    }
    await this.reshape(async () => {
      if (this.addRunsOutMs > stage.world.nowMs) await stage.pause(this.addRunsOutMs - stage.world.nowMs);
      const needed = stage.cluster.nodes.map(({ options }) => options.join);
      const spare = stage.members.filter(({ id }) => !needed.includes(peerAddress(id)));
      if (stage.members.length <= Math.max(3, stage.setup.nodeCount) || spare.length === 0) return;
      const node = random.pick(spare);
      stage.leaving.add(node);
      this.supervisor.excuse(node, /is not in the cluster|was removed from the cluster/);
      if (!(await this.order('removeBroker', { broker: node.id }, undefined, 'UNSAFE')))
        stage.leaving.delete(node);
    });
  }

  drainBroker(random: SeededRandom): Promise<void> {
    const broker = random.pick(this.stage.members).id;
    return this.reshape(async () => {
      await this.order('drainBroker', { broker }, undefined, 'UNSAFE');
      await this.stage.pause(random.integer(0, 1500));
      await this.order('undrainBroker', { broker });
    });
  }

  async insist<Name extends Exclude<Op, 'fetch'>>(op: Name, fields: object): Promise<Results[Name]> {
    return (await this.order(op, fields)) as Results[Name];
  }

  /** One at a time, so that each order is valid for the cluster that it meets. */
  private async reshape(work: () => Promise<unknown>): Promise<void> {
    if (this.reshaping) return;
    this.reshaping = true;
    await work();
    this.reshaping = false;
  }

  /** Undefined if it was refused with one of `refusals`, or its topic is gone. */
  async order(op: Op, fields: object, topic?: LiveTopic, ...refusals: ErrorCode[]): Promise<unknown> {
    const { stage } = this;
    for (;;) {
      const running = stage.members.filter((node) => node.running);
      const node = this.random.pick(running.length > 0 ? running : stage.members);
      const connection = stage.cluster.json(node, this.process);
      const answer = await connection
        .request(op, { ...fields, timeoutMs: ORDER_TIMEOUT_MS })
        .catch((error) => stage.tolerate(error, topic, ...refusals));
      connection.close();
      const error = answer instanceof FlotillaError ? answer : undefined;
      stage.tell(op, { ...fields, node: node.id, error: error?.message });
      if (error === undefined) return answer;
      if (!error.retryable && error.code !== 'CLOSED') return undefined;
      if (op === 'addBroker' && error.code === 'CLOSED')
        this.addRunsOutMs = stage.world.nowMs + ORDER_TIMEOUT_MS;
      // A delete goes by name. One whose answer was lost must run out before the name is used again.
      await stage.pause(op === 'deleteTopic' && error.code === 'CLOSED' ? ORDER_TIMEOUT_MS : 200);
    }
  }
}

function grown<Options extends object>(options: Options, broker: number): Options {
  return { ...options, peers: undefined, join: peerAddress(broker) };
}
