import type { Command } from 'commander';
import type { GroupDescription } from '../../client/api.ts';
import { confirm, print, report, say, table } from '../output.ts';
import { PLACES, type Place, place, whole } from '../parse.ts';
import { type AdminFlags, adminCommand, limits, withClient } from '../session.ts';
import { startPosition } from '../start-position.ts';

interface SeekFlags extends AdminFlags {
  readonly topic: string;
  readonly partition?: number;
  readonly offset: Place;
}

export function registerGroup(program: Command): void {
  const group = program.command('group').description('inspect, rewind and delete consumer groups');
  adminCommand(group, 'list', 'list the consumer groups').action(list);
  adminCommand(group, 'describe <name>', "show a group's members, and its lag in each partition").action(
    async (name: string, flags: AdminFlags) =>
      report(flags, await withClient(flags, (client) => client.groups.describe(name, limits(flags))), show),
  );
  adminCommand(group, 'seek <name>', 'move the offsets of a group that has no members')
    .requiredOption('--topic <topic>', 'the topic')
    .option('-p, --partition <number>', 'only this partition', whole())
    .requiredOption('-o, --offset <position>', PLACES, place)
    .option('-y, --yes', 'accepted for scripts: no record is destroyed, so nothing is asked')
    .action(seek);
  adminCommand(group, 'delete <name>', "forget a group's offsets")
    .option('-y, --yes', 'do not ask')
    .action(remove);
}

async function list(flags: AdminFlags): Promise<void> {
  const groups = await withClient(flags, (client) => client.groups.list(limits(flags)));
  report(flags, { groups }, () => {
    if (groups.length === 0)
      return say('There are no consumer groups. `flotilla consume TOPIC -g NAME` starts one.');
    print(
      table([['NAME', 'KIND', 'MEMBERS'], ...groups.map(({ name, kind, members }) => [name, kind, members])]),
    );
  });
}

function show({ name, kind, members, partitions }: GroupDescription): void {
  const lag = partitions.reduce<number | null>(
    (sum, one) => (sum === null || one.end === null ? null : sum + (one.lag ?? 0)),
    0,
  );
  print(`${table(Object.entries({ name, kind, members: members.length, lag }))}\n`);
  if (members.length > 0)
    print(`${table([['MEMBER', 'TOPICS'], ...members.map(({ id, topics }) => [id, topics.join()])])}\n`);
  const rows = partitions.map((one) => [
    one.topic,
    one.partition,
    one.committed,
    one.end,
    one.lag,
    one.member,
  ]);
  print(table([['TOPIC', 'PARTITION', 'COMMITTED', 'END', 'LAG', 'MEMBER'], ...rows]));
}

async function seek(name: string, flags: SeekFlags): Promise<void> {
  const { topic, partition } = flags;
  const result = await withClient(flags, async (client) => {
    const to = await startPosition(client, topic, flags);
    return client.groups.seek(name, {
      topic,
      partitions: partition === undefined ? undefined : [partition],
      to,
      ...limits(flags),
    });
  });
  report(flags, result, ({ offsets }) =>
    print(table([['PARTITION', 'COMMITTED'], ...Object.entries(offsets)])),
  );
}

async function remove(name: string, flags: AdminFlags): Promise<void> {
  await withClient(flags, async (client) => {
    await confirm(flags, `This deletes consumer group ${name} and its offsets.`);
    await client.groups.delete(name, limits(flags));
    report(flags, {}, () => say(`Deleted consumer group ${name}.`));
  });
}
