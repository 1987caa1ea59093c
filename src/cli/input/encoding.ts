import { Failure } from '../failure.ts';

const LF = 0x0a;
const CR = 0x0d;
/** Enough of a file to tell its encoding. A line typed at a terminal is not held up for more. */
const SIGNATURE_BYTES = 4;
const SAMPLE_BYTES = 64 * 1024;

type Chunks = AsyncIterable<Buffer>;

const UNREADABLE: readonly [signature: string, what: string][] = [
  ['fffe0000', 'UTF-32 text: save it as UTF-8'],
  ['0000feff', 'UTF-32 text: save it as UTF-8'],
  ['1f8b08', 'a gzip file: pipe it through `gunzip -c`'],
  ['504b0304', 'a zip archive or a workbook: export the text in it'],
];

/** Text as people save it, made into UTF-8 with LF or CRLF. Bytes in any other encoding pass as they are. */
export async function* normalized(source: Chunks): AsyncGenerator<Buffer> {
  const [start, chunks] = await peek(
    source,
    (head) => head.length >= SIGNATURE_BYTES || (head.at(-1) === LF && head.length !== 3),
  );
  const signature = start.subarray(0, SIGNATURE_BYTES).toString('hex');
  const unreadable = UNREADABLE.find(([magic]) => signature.startsWith(magic));
  if (unreadable !== undefined) throw new Failure(`the input is ${unreadable[1]}`);

  const wide = utf16Of(start);
  const text =
    wide === undefined
      ? withoutStart(chunks, signature.startsWith('efbbbf') ? 3 : 0)
      : transcoded(chunks, wide);
  const [sample, all] = await peek(text, (head) => head.includes(LF) || head.length >= SAMPLE_BYTES);
  const endsLinesWithCr = !sample.includes(LF) && sample.subarray(0, -1).includes(CR);
  for await (const chunk of all)
    yield endsLinesWithCr ? Buffer.from(chunk.map((byte) => (byte === CR ? LF : byte))) : chunk;
}

/** The start of the stream, and the whole stream, whose first chunk is that start. */
async function peek(source: Chunks, enough: (head: Buffer) => boolean): Promise<[Buffer, Chunks]> {
  const iterator = source[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  while (!enough(head)) {
    const { done, value } = await iterator.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [head, whole()];
}

/** By its byte-order mark, or else by a zero byte beside each of its first characters. */
function utf16Of(start: Buffer): 'utf-16le' | 'utf-16be' | undefined {
  const mark = start.subarray(0, 2).toString('hex');
  if (mark === 'fffe') return 'utf-16le';
  if (mark === 'feff') return 'utf-16be';
  const zeros = [...start.subarray(0, SIGNATURE_BYTES)].map((byte) => (byte === 0 ? '0' : 'x')).join('');
  if (zeros === 'x0x0') return 'utf-16le';
  return zeros === '0x0x' ? 'utf-16be' : undefined;
}

async function* withoutStart(chunks: Chunks, skipBytes: number): AsyncGenerator<Buffer> {
  let first = true;
  for await (const chunk of chunks) {
    yield first ? chunk.subarray(skipBytes) : chunk;
    first = false;
  }
}

async function* transcoded(chunks: Chunks, encoding: 'utf-16le' | 'utf-16be'): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  let first = true;
  for await (const chunk of chunks) {
    const bytes = Buffer.concat([rest, chunk]);
    const units = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2)));
    let text = (encoding === 'utf-16be' ? units.swap16() : units).toString('utf16le');
    // The first half of a surrogate pair waits for its second.
    if (/[\ud800-\udbff]$/.test(text)) text = text.slice(0, -1);
    rest = bytes.subarray(text.length * 2);
    if (first) text = text.replace(/^\ufeff/, '');
    first = false;
    const damageAt = text.search(/\p{Surrogate}/u);
    yield Buffer.from(damageAt < 0 ? text : text.slice(0, damageAt));
    if (damageAt >= 0) throw new Failure('it is not valid UTF-16');
  }
  if (rest.length > 0) throw new Failure('the UTF-16 text ends in the middle of a character');
}
