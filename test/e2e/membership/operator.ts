// What an operator does, with the commands that the operations page gives.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { ExecutionContext } from 'ava';
import { eventually } from '../../../scripts/support/eventually.ts';
import type { Client } from '../../../src/index.ts';
import { type Cluster, type ClusterOptions, startCluster } from '../../../src/tools/cluster/index.ts';
import type { ClusterDescription } from '../../../src/wire/results.ts';

export async function clusterFor(t: ExecutionContext, options?: ClusterOptions): Promise<Cluster> {
  const cluster = await startCluster(options);
  t.teardown(() => cluster.close());
  return cluster;
}

/** Rejects unless the command exits with 0. */
export async function flotilla(cluster: Cluster, ...args: (string | number)[]): Promise<string> {
  const servers = cluster.nodes.filter((node) => node.running).map((node) => node.url);
  const env = { ...process.env, FLOTILLA_SERVERS: servers.join(',') };
  const { stdout } = await promisify(execFile)(process.execPath, ['bin/flotilla.cjs', ...args.map(String)], {
    env,
  });
  return stdout;
}

export async function addBroker(cluster: Cluster): Promise<number> {
  const { id, peerAddress } = await cluster.add();
  await flotilla(cluster, 'cluster', 'add', id, peerAddress);
  await cluster.start(id);
  return id;
}

export function spread(counts: readonly number[]): number {
  return Math.max(...counts) - Math.min(...counts);
}

/** Waits until the cluster is exactly these brokers, healthy, with nothing left to move or hand over. */
export function atRest(client: Client, brokerIds: readonly number[]): Promise<ClusterDescription> {
  return eventually(`brokers ${brokerIds} to come to rest`, async () => {
    const status = await client.cluster.describe();
    const { healthy, moving, brokers } = status;
    const isEven = spread(brokers.map((broker) => broker.leaders)) <= 1;
    if (healthy && moving === 0 && isEven && brokers.map((broker) => broker.id).join() === brokerIds.join())
      return status;
    throw new Error(JSON.stringify(status));
  });
}
