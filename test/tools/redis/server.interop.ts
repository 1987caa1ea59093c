import { eventually } from '../../../scripts/support/eventually.ts';
import { claimFreePort } from '../../../src/tools/cluster/ports.ts';
import { dialRedis } from '../../../src/tools/redis/index.ts';
import { flotilla, Job, scratchFolder } from '../../cli/shell.ts';
import { redisServer } from '../../interop/programs.ts';
import { tellStories } from './stories.ts';

tellStories(async (t) => {
  const port = String(await claimFreePort());
  const url = `redis://127.0.0.1:${port}`;
  const settings = {
    bind: '127.0.0.1',
    port,
    dir: await scratchFolder(t),
    appendonly: 'yes',
    appendfsync: 'always',
  };
  const start = async (): Promise<Job> => {
    const job = new Job(
      t,
      redisServer(...Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value])),
    );
    await job.says(/Ready to accept connections/);
    return job;
  };
  let server = await start();
  return {
    dial: () => eventually('Redis', () => dialRedis(url)),
    async crash() {
      await server.stop('SIGKILL');
      server = await start();
    },
    async follow(servers, direction, name) {
      const bridge = flotilla(t, servers, `bridge redis ${direction} ${name} ${name} --redis ${url}`);
      return () => bridge.stop('SIGKILL');
    },
  };
});
