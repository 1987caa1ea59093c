import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { DRIVER, JARS } from '../kafka/java.ts';
import { STEADY, TRICKLE, WRITE_SHAPES } from '../shapes.ts';
import type { System } from '../system.ts';
import { backup } from './backup.ts';
import { producers, topics } from './crowds.ts';
import { fairness } from './fairness.ts';
import { fanOut } from './fan-out.ts';
import { growth } from './growth.ts';
import { http } from './http.ts';
import { perfTools } from './kafka-protocol.ts';
import { keyFanOut, keyRead, keyWrite } from './keys.ts';
import { listWrites } from './lists.ts';
import { failover, idle } from './partitions.ts';
import { queue } from './queue.ts';
import { rebalance } from './rebalance.ts';
import { slowLink } from './slow-link.ts';
import { replay, steady, writes } from './throughput.ts';
import { javaTransactions, transactions } from './transactions.ts';
import { commits, compaction, retention } from './upkeep.ts';

export const flotilla: System = {
  name: 'flotilla',
  async describe() {
    const { version } = JSON.parse(await readFile(new URL('../../../package.json', import.meta.url), 'utf8'));
    return `${version}, with its defaults: every ack follows a sync on a majority`;
  },
  workloads: {
    bulk: writes(WRITE_SHAPES.bulk),
    'bulk-append': listWrites(WRITE_SHAPES.bulk, 'append'),
    small: writes(WRITE_SHAPES.small),
    'small-many': listWrites(WRITE_SHAPES.small, 'produceMany'),
    wide: writes(WRITE_SHAPES.wide),
    single: writes(WRITE_SHAPES.single),
    steady: steady(STEADY),
    trickle: steady(TRICKLE),
    replay,
    'fan-out': fanOut,
    failover,
    idle,
    growth,
    ...(existsSync(JARS) && { 'perf-tools': perfTools }),
    transactions,
    ...(existsSync(DRIVER) && { 'java-transactions': javaTransactions }),
    rebalance,
    retention,
    commits,
    compaction,
    'slow-link': slowLink,
    fairness,
    producers,
    topics,
    'key-read': keyRead,
    'key-write': keyWrite,
    'key-fan-out': keyFanOut,
    http,
    queue,
    backup,
  },
};
