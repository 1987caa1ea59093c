import { createHmac } from 'node:crypto';
import { noCounters, silentLogger } from '../observe.ts';
import type { BrokerPlatform } from '../platform.ts';
import { nodeByteTools } from './bytes.ts';
import { nodeClock } from './clock.ts';
import { nodeDisk } from './disk.ts';
import { nodeNetwork } from './network.ts';
import { nodeRandom } from './random.ts';

/** Unless replaced, it logs and counts nothing, and `halt` is an uncaught exception. */
export function nodeBrokerPlatform(replacements: Partial<BrokerPlatform> = {}): BrokerPlatform {
  return {
    clock: nodeClock,
    random: nodeRandom,
    bytes: nodeByteTools,
    disk: nodeDisk,
    network: nodeNetwork(),
    logger: silentLogger,
    counters: noCounters,
    hmac: (key, message) => createHmac('sha256', key).update(message).digest(),
    halt: (error) =>
      process.nextTick(() => {
        throw error;
      }),
    ...replacements,
  };
}
