import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import fc from 'fast-check';
import { fromRecordJson, keyedByField, splitAt } from '../../src/cli/input/formats.ts';
import { isBlank, readLines } from '../../src/cli/input/lines.ts';

const LINES = ['{"id":1}', ' é 😀 ਊĊ\t', 'last'];

const utf16 = (text: string): Buffer => Buffer.from(text, 'utf16le');
const FORMS: Record<string, Buffer> = {
  plain: Buffer.from(`${LINES.join('\n')}\n`),
  'no final newline': Buffer.from(LINES.join('\n')),
  CRLF: Buffer.from(`${LINES.join('\r\n')}\r\n`),
  'doubled CR': Buffer.from(LINES.join('\r\r\n')),
  'CR alone': Buffer.from(`${LINES.join('\r')}\r`),
  'blank lines': Buffer.from(`\n${LINES.join('\n\r\n \t\n')}\n\n`),
  'byte-order mark': Buffer.from(`\ufeff${LINES.join('\n')}`),
  'UTF-16LE': utf16(`\ufeff${LINES.join('\r\n')}\r\n`),
  'UTF-16BE': utf16(`\ufeff${LINES.join('\n')}`).swap16(),
  'UTF-16LE without a mark': utf16(LINES.join('\r\n')),
  'UTF-16BE without a mark': utf16(LINES.join('\r\n')).swap16(),
};

async function linesOf(chunks: readonly Buffer[], maxLineBytes = 1000): Promise<Buffer[]> {
  const lines: Buffer[] = [];
  for await (const some of readLines(Readable.from(chunks), maxLineBytes)) lines.push(...some);
  return lines.filter((line) => !isBlank(line));
}

for (const [form, bytes] of Object.entries(FORMS)) {
  test(`a file saved as ${form} gives the same lines, wherever its reads end`, async (t) => {
    const property = fc.asyncProperty(
      fc.uniqueArray(fc.integer({ min: 1, max: bytes.length - 1 }), { maxLength: 20 }),
      async (cuts) => {
        const ends = [...cuts.sort((left, right) => left - right), bytes.length];
        const lines = await linesOf(ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end)));
        return lines.join('|') === LINES.join('|');
      },
    );
    await t.notThrowsAsync(fc.assert(property, { seed: 1, numRuns: 40 }));
  });
}

test('bytes that are not UTF-8, and a CR inside a line, pass as they are', async (t) => {
  const line = Buffer.from('caf\xe9\r\x00!', 'latin1');
  t.deepEqual(await linesOf([Buffer.concat([line, Buffer.from('\n'), line])]), [line, line]);
  t.deepEqual(await linesOf([]), []);
});

test('what is not text, is cut short or has no line ends is refused with its cause', async (t) => {
  await t.throwsAsync(linesOf([gzipSync('a\n')]), { message: /gunzip/ });
  await t.throwsAsync(linesOf([Buffer.from('fffe000061000000', 'hex')]), { message: /UTF-32/ });
  await t.throwsAsync(linesOf([utf16('\ufeffa\nb').subarray(0, -1)]), { message: /middle of a character/ });
  await t.throwsAsync(linesOf([utf16('\ufeffa\n\ud800b')]), { message: /not valid UTF-16/ });
  await t.throwsAsync(linesOf([Buffer.from('a\n'), Buffer.alloc(2000, 'x')]), { message: /longer than/ });
});

test("a key field's text is taken exactly as written", (t) => {
  const keyOf = (path: string, json: string): unknown => keyedByField(path)(Buffer.from(json)).key;
  for (const written of ['9007199254740993', '1.50', '-0', '1E+400', 'true']) {
    t.is(keyOf('a.b', `{"x":"1 \\" 2","a":{"c":[3],"b": ${written}}}`), written);
  }
  t.is(keyOf('a', '{"a":"007 \\u00e9"}'), '007 é');
  t.is(keyOf('a.1', '{"a":["x","y"]}'), 'y');
  t.is(keyOf('a\\.b', '{"a.b":""}'), '');
  t.is(keyOf('a', '{"a":null}'), null);
  for (const path of ['b', 'constructor', 'a.length', 'a.0.x'])
    t.throws(() => keyOf(path, '{"a":[1]}'), { message: /no field/ });
  t.throws(() => keyOf('a', '{"a":{}}'), { message: /cannot be a key/ });
  t.throws(() => keyOf('a', '{"a":1'), { message: /not JSON/ });
});

test('a separator splits at its first place, and a record line must be whole', (t) => {
  const split = splitAt(Buffer.from('::'));
  t.deepEqual(split(Buffer.from('k::v::w')), { key: Buffer.from('k'), value: Buffer.from('v::w') });
  t.throws(() => split(Buffer.from('k:v')), { message: /no key separator/ });
  t.throws(() => fromRecordJson(Buffer.from('{"vaule":"x"}')), { message: /vaule/ });
  t.throws(() => fromRecordJson(Buffer.from('{"value":"x","partition":-1}')), { message: /partition/ });
  t.throws(() => fromRecordJson(Buffer.from('[]')), { message: /not a JSON object/ });
});
