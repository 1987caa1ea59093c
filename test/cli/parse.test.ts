import test from 'ava';
import { asFailure } from '../../src/cli/failure.ts';
import { table } from '../../src/cli/output.ts';
import { place, setting, whole } from '../../src/cli/parse.ts';
import { FlotillaError } from '../../src/wire/errors.ts';

test('settings take durations and sizes with units, and leave other values alone', (t) => {
  const values = [
    'retention.ms=7d',
    'segment.ms=1.5h',
    'retention.bytes=10GiB',
    'segment.bytes=5MB',
    'retention.ms=-1',
    'a=b=c',
    'retention.ms=',
  ];
  t.deepEqual(
    values.map((text) => setting(text)[1]),
    ['604800000', '5400000', '10737418240', '5000000', '-1', 'b=c', null],
  );
  for (const bad of [
    'retention.ms=7x',
    'retention.ms=1M',
    'retention.ms=10GiB',
    'retention.bytes=7d',
    'retention.ms',
  ]) {
    t.throws(() => setting(bad), { message: /must be/ });
  }
});

test('positions are start, end, offsets, the last few, or times, and nothing ambiguous', (t) => {
  t.deepEqual(['start', 'end', '5', '-5', '@1798185600000'].map(place), [
    'start',
    'end',
    { offset: 5 },
    { last: 5 },
    { time: 1798185600000 },
  ]);
  for (const time of [
    '2026-03-01',
    '2026-03-01T00:00',
    '2026-03-01 00:00:00.000Z',
    '2026-03-01T02:00:00+02:00',
  ]) {
    t.deepEqual(place(`@${time}`), { time: Date.UTC(2026, 2, 1) });
  }
  t.true((place('@-1h') as { time: number }).time <= Date.now() - 3_600_000);
  for (const bad of ['1.5', 'earliest', '@', '@1798185600', '@01/02/2026', '@2026-02-30', '9007199254740993'])
    t.throws(() => place(bad));
  for (const bad of ['', '0x10', '1e3', '-1', '0']) t.throws(() => whole(1)(bad));
});

test('the exit status tells a failure from an outage and from an unknown outcome', (t) => {
  const errors = [
    new FlotillaError('TOPIC_NOT_FOUND', ''),
    new FlotillaError('UNAVAILABLE', '', { outcome: 'not-written' }),
    new FlotillaError('TIMEOUT', '', { outcome: 'unknown' }),
  ];
  t.deepEqual(
    errors.map((error) => asFailure(error).status),
    [1, 3, 4],
  );
});

test('a table shows control characters in names instead of obeying them', (t) => {
  t.is(
    table([
      ['A', 'B'],
      ['\x1b[2J', null],
    ]),
    'A        B\n\\x1b[2J  -',
  );
});
