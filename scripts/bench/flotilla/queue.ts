import type { Job, JobOutcome } from '../../../dist/index.js';
import { JobRun } from '../jobs.ts';
import { QUEUE } from '../shapes.ts';
import { type Figures, type Settings, scaled, type Workload } from '../system.ts';
import { onRig, PATIENCE_MS, type Rig, TOPIC } from './rig.ts';

const NAME = 'bench';
const STUCK_KEY = 'stuck';
const HOUR_MS = 3_600_000;
const FILL_RECORDS_AT_ONCE = 20_000;

/** The backlog's jobs, those behind the stuck key and the delayed ones, lie evenly between the others. */
async function fill({ client }: Rig, run: JobRun, backlog: number): Promise<void> {
  const now = { timeoutMs: PATIENCE_MS };
  const later = { ...now, delayMs: HOUR_MS };
  const idle = run.textOf(run.count);
  let earlier: Promise<unknown> | undefined;
  for (let number = 0, behind = 0; number < run.count; ) {
    const writes: Promise<unknown>[] = [];
    for (; number < run.count && writes.length < FILL_RECORDS_AT_ONCE; number++) {
      for (; behind * run.count < backlog * (number + 1); behind++) {
        writes.push(client.produce(TOPIC, { key: STUCK_KEY, value: idle }, now));
        writes.push(client.produce(TOPIC, { key: run.keyOf(behind), value: idle }, later));
      }
      writes.push(client.produce(TOPIC, { key: run.keyOf(number), value: run.textOf(number) }, now));
    }
    await earlier;
    earlier = Promise.all(writes);
  }
  await earlier;
}

function drainWith(backlog: number): Workload {
  return onRig(async (rig) => {
    const { client, settings } = rig;
    const run = new JobRun(settings);
    await rig.createTopic(QUEUE.partitions);
    await fill(rig, run, backlog);
    // The stuck key's first job fails, and is not tried again within the run.
    const backoff = { backoffMs: HOUR_MS, maxBackoffMs: HOUR_MS };
    await client.queues.create(NAME, { topic: TOPIC, ...backoff, timeoutMs: PATIENCE_MS });
    const handle = (job: Job): void => {
      if (job.keyText() === STUCK_KEY) throw new Error('it is stuck');
      run.handle(job.text() ?? '', true);
    };
    const onSettled = (_: Job, { action, error }: JobOutcome): void => {
      if (error) run.fail(error);
      else if (action === 'ack') run.confirm();
    };
    const start = async (): Promise<void> => {
      const worker = await client.work(NAME, handle, { concurrency: QUEUE.inHand, onSettled });
      worker.closed.catch((error) => run.fail(error));
    };
    const figures = await run.measure(start, () => rig.usage().cpuSeconds);
    const { waiting, delayed, retrying } = await client.queues.describe(NAME);
    if ((waiting ?? 0) + (delayed ?? 0) + (retrying ?? 0) !== 2 * backlog)
      throw new Error(`The queue is left with ${JSON.stringify({ waiting, delayed, retrying })}.`);
    return { ...figures, peakMemoryMiB: rig.usage().peakMemoryMiB };
  });
}

export async function queue(settings: Settings): Promise<Figures> {
  const plain = await drainWith(0)(settings);
  const behind = await drainWith(scaled(QUEUE.backlog, settings))(settings);
  return {
    ...plain,
    backlogJobsPerSecond: Number(behind.jobsPerSecond),
    backlogRatio: Number(behind.jobsPerSecond) / Number(plain.jobsPerSecond),
    backlogPeakMemoryMiB: Number(behind.peakMemoryMiB),
  };
}
