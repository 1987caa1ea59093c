import { startCluster } from '../../../src/tools/cluster/index.ts';
import { runPerfTools } from '../kafka/perf-tools.ts';
import type { Workload } from '../system.ts';
import { closeProfiled, profiled } from './profile.ts';

export const perfTools: Workload = async (settings) => {
  const cluster = await startCluster(profiled({ kafkaPort: true }, settings));
  try {
    return await runPerfTools(cluster.nodes.map(({ kafkaAddress }) => kafkaAddress).join(','), settings);
  } finally {
    await closeProfiled(cluster, settings);
  }
};
