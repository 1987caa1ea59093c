import { Failure } from '../failure.ts';
import { inUnits } from '../output.ts';
import { normalized } from './encoding.ts';

const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const TAB = 0x09;

/** Every line without its line end, blank ones too, in lists of those that arrived together. */
export async function* readLines(
  source: AsyncIterable<Buffer>,
  maxLineBytes: number,
): AsyncGenerator<Buffer[]> {
  let pieces: Buffer[] = [];
  let piecesBytes = 0;
  for await (const chunk of normalized(source)) {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, start)) {
      const line = chunk.subarray(start, end);
      lines.push(withoutCr(piecesBytes === 0 ? line : Buffer.concat([...pieces, line])));
      pieces = [];
      piecesBytes = 0;
      start = end + 1;
    }
    pieces.push(chunk.subarray(start));
    piecesBytes += chunk.length - start;
    if (lines.length > 0) yield lines;
    if (piecesBytes > maxLineBytes) {
      throw new Failure(
        `it is longer than ${inUnits(maxLineBytes)}, more than any record may hold (RECORD_TOO_LARGE)`,
      );
    }
  }
  if (piecesBytes > 0) yield [withoutCr(Buffer.concat(pieces))];
}

export function isBlank(line: Buffer): boolean {
  for (const byte of line) {
    if (byte !== SPACE && byte !== TAB) return false;
  }
  return true;
}

/** Text that passed through two Windows programs may end its lines with CR CR LF. */
function withoutCr(line: Buffer): Buffer {
  let end = line.length;
  while (line[end - 1] === CR) end--;
  return end === line.length ? line : line.subarray(0, end);
}
