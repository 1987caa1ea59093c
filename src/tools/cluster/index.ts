import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Cluster, type ClusterOptions } from './cluster.ts';

export type { Cluster, ClusterOptions, PerNode } from './cluster.ts';
export type { ClusterNode, NodeExit } from './node.ts';

const DEFAULT_NODES = 3;
const MAX_NODES = 100;

/** Starts a cluster of real processes on this machine, and resolves once every node can serve. */
export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = await planCluster(options);
  try {
    await cluster.startAll();
  } catch (error) {
    await cluster.close();
    throw error;
  }
  return cluster;
}

/** Chooses ports and folders and starts nothing, for callers that need the addresses first. */
export async function planCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const { nodes = DEFAULT_NODES, data } = options;
  if (!Number.isInteger(nodes) || nodes < 1 || nodes > MAX_NODES) {
    throw new RangeError(`A cluster on one machine has 1 to ${MAX_NODES} nodes, not ${nodes}.`);
  }
  const dataPath = data === undefined ? await mkdtemp(join(tmpdir(), 'flotilla-')) : resolve(data);
  const cluster = new Cluster(dataPath, options);
  for (let count = 0; count < nodes; count++) await cluster.add();
  return cluster;
}
