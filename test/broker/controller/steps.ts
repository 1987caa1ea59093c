// Steps that the controller's stories share.
import type { ExecutionContext } from 'ava';
import type { BrokerOptions } from '../../../src/broker/broker.ts';
import type { ClusterDescription } from '../../../src/wire/results.ts';
import { type ClusterOptions, peerAddress, type SimCluster, simulate } from '../../sim/cluster.ts';
import type { JsonClient } from '../../sim/json-client.ts';
import type { SimNode } from '../../sim/node.ts';

export const TOPIC = 'orders';

/** Spares each new data folder the megabytes that it would fill with zeros. */
export const TUNING = {
  store: { reserveBytes: 16 * 1024, firstJournalFileBytes: 64 * 1024, sectorBytes: 512 },
};

export function story<Result>(
  options: ClusterOptions,
  told: (cluster: SimCluster) => Promise<Result>,
): Promise<Result> {
  return simulate({ ...options, tuning: { ...TUNING, ...options.tuning } }, told);
}

/** A new connection to the first node that runs. */
export function admin(cluster: SimCluster): JsonClient {
  return cluster.json(cluster.nodes.find((node) => node.running));
}

export function status(cluster: SimCluster): Promise<ClusterDescription> {
  return admin(cluster).request('describeCluster');
}

/** A topic and what has been acknowledged in it. */
export class Orders {
  private readonly written: string[] = [];

  private constructor(
    private readonly cluster: SimCluster,
    private readonly partitions: number,
  ) {}

  static async create(cluster: SimCluster, partitions: number, replicas?: number): Promise<Orders> {
    const orders = new Orders(cluster, partitions);
    await admin(cluster).request('createTopic', { name: TOPIC, partitions, replicas });
    await orders.write();
    return orders;
  }

  /** One record to each partition. */
  async write(client = admin(this.cluster)): Promise<void> {
    for (let partition = 0; partition < this.partitions; partition++) {
      const value = `order ${this.written.length}`.padEnd(600, '.');
      await client.request('produce', { topic: TOPIC, partition, records: [{ value }] });
      this.written.push(value);
    }
  }

  /** Reads everything through each running node. */
  async check(t: ExecutionContext): Promise<void> {
    for (const node of this.cluster.nodes.filter(({ running }) => running)) {
      const records = await this.cluster.json(node).readAll(TOPIC);
      t.deepEqual(records.map((record) => record.value).sort(), this.written.toSorted());
    }
  }
}

export async function grow(
  cluster: SimCluster,
  id: number,
  flags: Partial<BrokerOptions> = {},
): Promise<SimNode> {
  const contact = cluster.nodes.find((node) => node.running)?.id ?? 1;
  await admin(cluster).request('addBroker', { broker: id, address: peerAddress(id) });
  const node = cluster.addNode(id, { join: peerAddress(contact), ...flags });
  await node.start();
  return node;
}

/** Removes a broker, waits until the others have forgotten it, and switches it off. */
export async function retire(cluster: SimCluster, id: number): Promise<void> {
  await admin(cluster).request('removeBroker', { broker: id });
  await untilForgotten(cluster, id);
}

export async function untilForgotten(cluster: SimCluster, id: number): Promise<void> {
  const others = cluster.others(cluster.node(id));
  await cluster.world.until(() =>
    others.every(({ running }) => !running?.catalog.brokers().some((broker) => broker.id === id)),
  );
  cluster.node(id).crash();
}

/** Waits for health, and then for leaders to be where they are preferred. */
export async function rest(cluster: SimCluster): Promise<ClusterDescription> {
  await cluster.settle();
  await cluster.world.sleep(2000);
  await cluster.settle();
  return status(cluster);
}

export function counts({ brokers }: ClusterDescription, of: 'id' | 'leaders' | 'replicas'): number[] {
  return brokers.map((broker) => broker[of]);
}

export function votersOf(cluster: SimCluster, groupId: string): number[] {
  const voters = cluster.leaderNow(groupId)?.broker.host.replica(groupId)?.membership.voters ?? [];
  return voters.map((voter) => voter.nodeId).sort();
}

export function groupsOn(node: SimNode): string[] {
  return [...node.broker.host.replicas()].map((replica) => replica.groupId);
}
