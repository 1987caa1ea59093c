import type { Command } from 'commander';
import type { LatencySummary } from '../../tools/load/latency.ts';
import { bar, counted, print, report, table, withProgress } from '../output.ts';
import { duration, size, whole } from '../parse.ts';
import { type AdminFlags, adminCommand, withClient } from '../session.ts';
import { interruption } from '../signals.ts';

interface BenchFlags extends AdminFlags {
  readonly partitions: number;
  readonly replicas?: number;
  readonly size?: number;
  readonly duration?: number;
  readonly count?: number;
  readonly rate?: number;
  readonly inFlight?: number;
  readonly keyed?: boolean;
}

export function registerBench(program: Command): void {
  adminCommand(program, 'bench', 'measure the cluster on a topic of its own, which it reads back and deletes')
    .option('-p, --partitions <count>', 'of the topic', whole(1), 6)
    .option('-r, --replicas <count>', 'default: 3, or as many as there are brokers', whole(1))
    .option('--size <bytes>', 'of each record (default: 1KiB)', size)
    .option('-d, --duration <duration>', 'how long to write (default: 10s)', duration)
    .option('-n, --count <records>', 'stop after so many records, if that is sooner', whole(1))
    .option('--rate <records>', 'a second; default: as many as the cluster takes', whole(1))
    .option('--in-flight <records>', 'unacknowledged at a time; 1 measures latency', whole(1))
    .option('--keyed', 'give the records keys')
    .action(bench);
}

async function bench(flags: BenchFlags): Promise<void> {
  const { benchCluster } = await import('../../tools/load/index.ts');
  const seconds = (flags.duration ?? 10_000) / 1000;
  const warmUpSeconds = flags.count === undefined ? Math.min(1, seconds / 5) : 0;
  let progress = 'Creating a topic…';
  const result = await withClient(flags, (client) =>
    withProgress(
      () => progress,
      benchCluster(client, {
        partitions: flags.partitions,
        replicas: flags.replicas,
        keyed: flags.keyed,
        recordBytes: flags.size ?? 1024,
        seconds,
        warmUpSeconds,
        inFlight: flags.inFlight,
        recordsPerSecond: flags.rate,
        maxRecords: flags.count,
        signal: interruption(),
        onProgress: ({ elapsedSeconds, acknowledged }) => {
          progress = `${bar(elapsedSeconds / (seconds + warmUpSeconds))} ${counted(acknowledged, 'record')}`;
        },
      }),
    ),
  );
  report(
    flags,
    result,
    ({ recordsPerSecond, megabytesPerSecond, latency, written, readMegabytesPerSecond }) => {
      print(
        table([
          ['written', `${counted(written.count, 'record')}, all read back`],
          [
            'write',
            `${counted(Math.round(recordsPerSecond), 'record')} a second, ${megabytesPerSecond.toFixed(1)} MB/s`,
          ],
          ['latency', describeLatency(latency)],
          ['read', `${readMegabytesPerSecond.toFixed(1)} MB/s`],
        ]),
      );
    },
  );
}

function describeLatency(latency: LatencySummary | null): string {
  if (!latency) return 'not measured: the run was too short';
  const { medianMs, p99Ms, maxMs } = latency;
  return `median ${medianMs.toFixed(2)} ms, p99 ${p99Ms.toFixed(2)} ms, max ${maxMs.toFixed(2)} ms`;
}
