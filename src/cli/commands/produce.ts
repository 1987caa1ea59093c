import { open } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { type Command, Option } from 'commander';
import { fileFailure, usage } from '../failure.ts';
import type { LineFormat } from '../input/formats.ts';
import type { Loader } from '../input/loader.ts';
import { bar, counted, inUnits, say, withProgress } from '../output.ts';
import { pair, repeated, separator, whole } from '../parse.ts';
import { type ClientFlags, clientCommand, limits, withClient } from '../session.ts';
import { interruption } from '../signals.ts';

const READ_BYTES = 256 * 1024;

interface ProduceFlags extends ClientFlags {
  readonly key?: string;
  readonly keySeparator?: Buffer;
  readonly keyField?: string;
  readonly header?: [string, string][];
  readonly partition?: number;
  readonly file?: string;
  readonly format: 'lines' | 'records';
  readonly repartition?: boolean;
  readonly tombstone?: boolean;
  readonly gzip?: boolean;
}

interface Input {
  readonly stream: Readable;
  readonly sizeBytes?: number;
}

export function registerProduce(program: Command): void {
  clientCommand(
    program,
    'produce <topic> [value]',
    'write one value, or a record for each line of a file or standard input',
  )
    .addOption(
      new Option('-k, --key <key>', 'the key of every record').conflicts(['keySeparator', 'keyField']),
    )
    .addOption(
      new Option('-K, --key-separator <text>', 'each line is KEY, this text, VALUE')
        .argParser(separator)
        .conflicts('keyField'),
    )
    .option('--key-field <path>', 'each line is JSON, and this field, such as user.id, is its key')
    .option('-H, --header <name=value>', 'a header of every record; repeatable', repeated(pair))
    .option('-p, --partition <number>', 'write here, whatever the keys', whole())
    .option('--file <path>', 'read this file')
    .addOption(
      new Option('--format <format>', '"records" reads what `consume --json` writes')
        .choices(['lines', 'records'])
        .default('lines'),
    )
    .option('--repartition', 'with --format records: place records by key, not where they were')
    .option('--tombstone', 'write a null value for --key, which deletes it from a compacted topic')
    .option('--gzip', 'compress batches')
    .action(produce);
}

async function produce(name: string, value: string | undefined, flags: ProduceFlags): Promise<void> {
  checkFlags(value, flags);
  const format = await formatOf(flags);
  const input = value === undefined && !flags.tombstone ? await openInput(flags.file) : undefined;
  const { Loader } = await import('../input/loader.ts');
  await withClient(
    flags,
    async (client) => {
      const loader = new Loader(client, {
        topic: await client.topics.describe(name, limits(flags)),
        format,
        headers: (flags.header ?? []).map(([header, text]) => ({ name: header, value: Buffer.from(text) })),
        partition: flags.partition,
        repartition: flags.repartition ?? false,
        ...limits(flags, input === undefined ? undefined : 30_000),
      });
      if (input !== undefined) return load(loader, input, name);
      const record =
        value === undefined ? { key: flags.key ?? null, value: null } : format(Buffer.from(value));
      const { partition, offset } = await loader.write(record);
      say(`Wrote 1 record to ${name}, at offset ${offset} of partition ${partition}.`);
    },
    { compression: flags.gzip ? 'gzip' : 'none' },
  );
}

function checkFlags(value: string | undefined, flags: ProduceFlags): void {
  const { key, keySeparator, keyField, file, tombstone } = flags;
  if (value !== undefined && file !== undefined) throw usage('give a value or --file, not both');
  if (keyField === '') throw usage('--key-field cannot be empty');
  if (tombstone && (key === undefined || (value ?? file) !== undefined))
    throw usage('--tombstone takes -k KEY and no value');
  if (flags.format === 'records' && (key ?? keySeparator ?? keyField) !== undefined) {
    throw usage('with --format records, each record brings its own key');
  }
  if (flags.repartition && flags.format !== 'records') throw usage('--repartition needs --format records');
}

async function formatOf({ format, key, keySeparator, keyField }: ProduceFlags): Promise<LineFormat> {
  const formats = await import('../input/formats.ts');
  if (format === 'records') return formats.fromRecordJson;
  if (keyField !== undefined) return formats.keyedByField(keyField);
  return keySeparator === undefined ? formats.withKey(key ?? null) : formats.splitAt(keySeparator);
}

async function openInput(path: string | undefined): Promise<Input> {
  if (path === undefined || path === '-') return { stream: process.stdin };
  try {
    const file = await open(path);
    const stats = await file.stat();
    if (stats.isDirectory()) throw new Error('it is a folder');
    return {
      stream: file.createReadStream({ highWaterMark: READ_BYTES }),
      sizeBytes: stats.size || undefined,
    };
  } catch (error) {
    throw fileFailure(path, error);
  }
}

async function load(loader: Loader, { stream, sizeBytes }: Input, name: string): Promise<void> {
  const typed = stream === process.stdin && process.stdin.isTTY;
  if (typed) say('Type a record on each line, and end with Ctrl-D.');
  const progress = (): string => {
    const done = `${counted(loader.written, 'record')}, ${inUnits(loader.readBytes)}`;
    return sizeBytes === undefined
      ? done
      : `${bar(loader.readBytes / sizeBytes)} ${done} of ${inUnits(sizeBytes)}`;
  };
  const loaded = loader.load(stream, interruption());
  await (typed ? loaded : withProgress(progress, loaded));
  const blank = loader.blankLines === 0 ? '' : `, and skipped ${counted(loader.blankLines, 'blank line')}`;
  say(`Wrote ${counted(loader.written, 'record')} to ${name}${blank}.`);
}
