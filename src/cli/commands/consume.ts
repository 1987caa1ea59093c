import { fstatSync } from 'node:fs';
import { type Command, Option } from 'commander';
import type {
  Client,
  ConsumedRecord,
  SubscribeOptions,
  Subscription,
  TopicPosition,
} from '../../client/api.ts';
import { counted, say, withProgress, writeOut } from '../output.ts';
import { PLACES, type Place, pair, place, repeated, separator, whole } from '../parse.ts';
import { type ClientFlags, clientCommand, limits, withClient } from '../session.ts';
import { interruption, whenAborted } from '../signals.ts';
import { startPosition } from '../start-position.ts';

const NEWLINE = Buffer.from('\n');
const NOTHING = Buffer.alloc(0);

interface ConsumeFlags extends ClientFlags {
  readonly group?: string;
  readonly offset: Place;
  readonly partition?: number;
  readonly count?: number;
  readonly exit?: boolean;
  readonly json?: boolean;
  readonly keySeparator?: Buffer;
  readonly key?: string;
  readonly keyPrefix?: string;
  readonly header?: [string, string][];
  readonly skipGaps?: boolean;
}

type Render = (records: readonly ConsumedRecord[]) => string | Uint8Array;

export function registerConsume(program: Command): void {
  clientCommand(program, 'consume <topics...>', 'print records, one value a line')
    .addOption(
      new Option('-g, --group <name>', 'share the work in this consumer group, and commit').conflicts(
        'partition',
      ),
    )
    .option(
      '-o, --offset <position>',
      `${PLACES}; in a group, only where nothing is committed`,
      place,
      'start',
    )
    .option('-p, --partition <number>', 'only this partition', whole())
    .option('-n, --count <count>', 'stop after so many records', whole())
    .option('-e, --exit', 'stop at the end as it stands now')
    .addOption(new Option('--json', 'print each whole record as JSON').conflicts('keySeparator'))
    .option('-K, --key-separator <text>', 'print the key and this text before each value', separator)
    .option('-k, --key <key>', 'only records with this key')
    .option('--key-prefix <prefix>', 'only records whose key starts so')
    .option('-H, --header <name=value>', 'only records with this header; repeatable', repeated(pair))
    .option('--skip-gaps', 'read on, with a warning, where retention has removed records')
    .action((topics: string[], flags: ConsumeFlags) =>
      withClient(flags, (client) => consume(client, topics, flags)),
    );
}

async function consume(client: Client, topics: string[], flags: ConsumeFlags): Promise<void> {
  const render = await rendererOf(flags);
  const subscription = await client.subscribe(topics, await subscribeOptions(client, topics, flags));
  void whenAborted(interruption()).then(() => subscription.close());
  for (const { topic, partition } of subscription.scanLimited) {
    say(`warning: the search for the last records of ${topic} partition ${partition} stopped at its limit`);
  }
  const tally = { printed: 0 };
  const copied = copy(subscription, render, flags, tally);
  // In a pipeline the terminal belongs to the other program, which may show progress of its own.
  const toFile = fstatSync(process.stdout.fd).isFile();
  await (toFile ? withProgress(() => counted(tally.printed, 'record'), copied) : copied);
}

async function copy(
  subscription: Subscription,
  render: Render,
  flags: ConsumeFlags,
  tally: { printed: number },
): Promise<void> {
  const { count = Number.POSITIVE_INFINITY } = flags;
  if (count === 0) return;
  // A group commits a list when the loop asks for the next, by which time it has been written out.
  for await (const batch of subscription.batches()) {
    const records = batch.slice(0, count - tally.printed);
    if (!(await writeOut(render(records)))) return;
    tally.printed += records.length;
    if (tally.printed < count) continue;
    if (flags.group !== undefined) await subscription.commit(records.at(-1) as ConsumedRecord, limits(flags));
    return;
  }
}

async function subscribeOptions(
  client: Client,
  topics: string[],
  flags: ConsumeFlags,
): Promise<SubscribeOptions> {
  const { group, partition, key, keyPrefix, header } = flags;
  const starts = await Promise.all(topics.map((topic) => startPosition(client, topic, flags)));
  const byTopic = Object.fromEntries(topics.map((topic, at) => [topic, starts[at] as TopicPosition]));
  const filtered = (key ?? keyPrefix ?? header) !== undefined;
  return {
    group,
    from: typeof flags.offset === 'object' && 'offset' in flags.offset ? { topics: byTopic } : flags.offset,
    until: flags.exit ? 'end' : undefined,
    partitions: partition === undefined ? undefined : [partition],
    filter: filtered ? { key, keyPrefix, headers: header && Object.fromEntries(header) } : undefined,
    onGap: flags.skipGaps
      ? (gap) =>
          say(
            `warning: offsets ${gap.from} to ${gap.to - 1} of ${gap.topic} partition ${gap.partition} are gone`,
          )
      : 'fail',
    ...limits(flags),
    // A run that is meant to end does not wait for ever.
    resumeTimeoutMs: flags.timeout ?? (flags.exit ? 30_000 : undefined),
  };
}

async function rendererOf({ json, keySeparator }: ConsumeFlags): Promise<Render> {
  if (json) {
    const { recordToJson } = await import('../../wire/json-records.ts');
    const line = (record: ConsumedRecord): string =>
      `${JSON.stringify({ topic: record.topic, partition: record.partition, ...recordToJson(record) })}\n`;
    return (records) => records.map(line).join('');
  }
  return (records) => {
    const parts: Uint8Array[] = [];
    for (const { key, value } of records) {
      if (keySeparator !== undefined) parts.push(key ?? NOTHING, keySeparator);
      parts.push(value ?? NOTHING, NEWLINE);
    }
    return Buffer.concat(parts);
  };
}
