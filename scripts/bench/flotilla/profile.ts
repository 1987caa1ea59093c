// What every workload's cluster needs for `--profile`.
import type { Cluster, ClusterOptions } from '../../../src/tools/cluster/index.ts';
import type { Settings } from '../system.ts';

export function profiled(options: ClusterOptions, { profilePath }: Settings): ClusterOptions {
  if (!profilePath) return options;
  const { nodeArgs = [] } = options;
  return {
    ...options,
    nodeArgs: (id) => [
      ...(typeof nodeArgs === 'function' ? nodeArgs(id) : nodeArgs),
      '--cpu-prof',
      `--cpu-prof-dir=${profilePath}`,
    ],
  };
}

export async function closeProfiled(cluster: Cluster, { profilePath }: Settings): Promise<void> {
  // Node writes a profile only when it exits by itself.
  if (profilePath) await Promise.all(cluster.nodes.map(({ id }) => cluster.stop(id)));
  await cluster.close();
}
