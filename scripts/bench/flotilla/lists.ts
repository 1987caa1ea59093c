/** Full-speed writes with one call for many records. */
import type { Client, RecordInput } from '../../../dist/index.js';
import { defaultInFlight } from '../../../src/tools/load/index.ts';
import { Payloads } from '../../../src/tools/load/payloads.ts';
import { checkReadBack, readTopic } from '../../../src/tools/load/topic-load.ts';
import type { WriteShape } from '../shapes.ts';
import type { Workload } from '../system.ts';
import { onRig, TOPIC } from './rig.ts';

const RECORDS_PER_CALL = 256;

/** As many records are in flight as with a `produce` for each, and the calls go to the partitions in turn. */
export function listWrites(shape: WriteShape, call: keyof Pick<Client, 'append' | 'produceMany'>): Workload {
  return onRig(async (rig) => {
    const { partitions, recordBytes } = shape;
    const { warmUpSeconds, seconds } = rig.settings;
    await rig.createTopic(partitions);
    const payloads = new Payloads(recordBytes);
    const before = rig.usage();
    const fromMs = performance.now() + warmUpSeconds * 1000;
    const untilMs = fromMs + seconds * 1000;
    let calls = 0;
    let counted = 0;
    const write = async (): Promise<void> => {
      for (let nowMs = performance.now(); nowMs < untilMs; ) {
        const records: RecordInput[] = [];
        while (records.length < RECORDS_PER_CALL) records.push({ value: payloads.next() });
        await rig.client[call](TOPIC, records, { partition: calls++ % partitions });
        nowMs = performance.now();
        if (nowMs >= fromMs && nowMs < untilMs) counted += RECORDS_PER_CALL;
      }
    };
    await Promise.all(Array.from({ length: defaultInFlight(recordBytes) / RECORDS_PER_CALL }, write));
    const { cpuSeconds, peakMemoryMiB } = rig.usage();
    checkReadBack(payloads.tally, await readTopic(rig.client, TOPIC));
    return {
      recordsPerSecond: counted / seconds,
      megabytesPerSecond: (counted * recordBytes) / 1e6 / seconds,
      brokerCpuSeconds: cpuSeconds - before.cpuSeconds,
      peakMemoryMiB,
    };
  });
}
