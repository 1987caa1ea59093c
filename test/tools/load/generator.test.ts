import { setImmediate as nextTurn } from 'node:timers/promises';
import test from 'ava';
import { generateLoad } from '../../../src/tools/load/generator.ts';
import { Tally } from '../../../src/tools/load/payloads.ts';
import { checkReadBack } from '../../../src/tools/load/topic-load.ts';

const SHAPE = { recordBytes: 100, inFlight: 10, warmUpSeconds: 0, seconds: 600, maxRecords: 500 };

test('a run keeps to its window, and its tally matches what was sent and nothing else', async (t) => {
  const values: Uint8Array[] = [];
  let inFlight = 0;
  let mostInFlight = 0;
  const { written } = await generateLoad(async (_, value) => {
    mostInFlight = Math.max(mostInFlight, ++inFlight);
    await nextTurn();
    values.push(value);
    inFlight--;
  }, SHAPE);
  t.is(mostInFlight, SHAPE.inFlight);
  t.is(written.count, SHAPE.maxRecords);

  const tallyOf = (read: Uint8Array[]): Tally => {
    const tally = new Tally();
    for (const value of read) tally.add(value);
    return tally;
  };
  t.notThrows(() => checkReadBack(written, tallyOf(values.toReversed())));
  t.throws(() => checkReadBack(written, tallyOf(values.slice(1))), { message: /read back 499 records/ });
  t.throws(() => checkReadBack(written, tallyOf(values.with(0, values[1] as Uint8Array))));
});

test('one failed write fails the run', async (t) => {
  const send = async (sequence: number): Promise<void> => {
    if (sequence === 42) throw new Error('refused');
  };
  await t.throwsAsync(generateLoad(send, SHAPE), { message: 'refused' });
});

test('an aborted run still waits for what it has sent', async (t) => {
  const abort = new AbortController();
  let acknowledged = 0;
  const send = async (): Promise<void> => {
    abort.abort();
    await nextTurn();
    acknowledged++;
  };
  const { written } = await generateLoad(send, { ...SHAPE, maxRecords: undefined }, { signal: abort.signal });
  t.is(written.count, acknowledged);
});

test('a run that ends within its warm-up reports no latency, not one of zero', async (t) => {
  const send = (): Promise<void> => nextTurn();
  const untimed = await generateLoad(send, { ...SHAPE, warmUpSeconds: 600 });
  t.is(untimed.written.count, SHAPE.maxRecords);
  t.is(untimed.latency, null);

  const { latency } = await generateLoad(send, SHAPE);
  t.true(latency !== null && latency.medianMs > 0);
});
