import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Client } from '../../client/api.ts';
import type * as RedisBridge from '../../tools/redis/index.ts';
import { usage } from '../failure.ts';
import { counted, say, withProgress } from '../output.ts';
import { whole } from '../parse.ts';
import { type ClientFlags, clientCommand, withClient } from '../session.ts';
import { interruption } from '../signals.ts';

interface BridgeFlags extends ClientFlags {
  readonly redis: string;
  readonly exit?: boolean;
}

interface ImportFlags extends BridgeFlags {
  readonly partition?: number;
  readonly keyField?: string;
  readonly valueField?: string;
  readonly after?: string;
}

type Direction = (
  bridge: typeof RedisBridge,
  client: Client,
  options: RedisBridge.BridgeOptions,
) => Promise<void>;

export function registerBridge(program: Command): void {
  const redis = program
    .command('bridge')
    .description('copy records from and to other systems')
    .command('redis')
    .description('copy from and to Redis, resuming exactly after any failure');
  const bridgeCommand = (name: string, description: string): Command =>
    clientCommand(redis, name, description)
      .addOption(
        new Option('--redis <url>', 'redis:// or rediss://')
          .env('FLOTILLA_REDIS')
          .default('redis://127.0.0.1:6379'),
      )
      .option('-e, --exit', 'stop on reaching the end');

  bridgeCommand('import <stream> <topic>', 'copy a Redis Stream into a topic, and follow it')
    .option('-p, --partition <number>', 'where the entries go (default: 0)', whole())
    .option('--key-field <name>', 'the field that is the key')
    .option(
      '--value-field <name>',
      'the field that is the value; the rest become headers (default: all, as JSON)',
    )
    .option('--after <id>', 'where to begin if the partition holds nothing of the stream', streamId)
    .action((stream: string, topic: string, flags: ImportFlags) => {
      const { partition, keyField, valueField, after } = flags;
      const plan = { stream, topic, partition, keyField, valueField, after };
      return run(flags, (bridge, client, options) => bridge.importStream(client, { ...options, ...plan }));
    });
  bridgeCommand('export <topic> <hash>', "keep a Redis hash of each key's latest value").action(
    (topic: string, hash: string, flags: BridgeFlags) =>
      run(flags, (bridge, client, options) => bridge.exportTopic(client, { ...options, topic, hash })),
  );
}

function streamId(text: string): string {
  if (!/^\d+(-\d+)?$/.test(text))
    throw new InvalidArgumentError('It must be a stream id such as 1700000000000-0.');
  return text.includes('-') ? text : `${text}-0`;
}

async function run(flags: BridgeFlags, direction: Direction): Promise<void> {
  const url = flags.redis.includes('://') ? flags.redis : `redis://${flags.redis}`;
  // The URL is not repeated, as it may hold a password.
  if (!/^rediss?:/.test(url) || !URL.canParse(url)) throw usage('--redis must be like redis://HOST:PORT');
  const bridge = await import('../../tools/redis/index.ts');
  let count = 0;
  await withClient(flags, (client) => {
    const copying = direction(bridge, client, {
      dial: () => bridge.dialRedis(url),
      untilEnd: flags.exit,
      signal: interruption(),
      warn: (message) => say(`warning: ${message}`),
      copied: (more) => {
        count += more;
      },
    });
    return withProgress(() => `Copied ${counted(count, 'record')}`, copying);
  });
  say(`Copied ${counted(count, 'record')}.`);
}
