// Data goes to standard output, and everything else to standard error.
import { createInterface } from 'node:readline/promises';
import { Failure, usage } from './failure.ts';

type Cell = string | number | null | undefined;

const PROGRESS_MS = 200;
const BAR_WIDTH = 24;

export function say(text: string): void {
  process.stderr.write(`${text}\n`);
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Resolves once standard output has taken the data: to false if its reader has left or it has failed. */
export function writeOut(data: string | Uint8Array): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write(data, (error) => resolve(!error)));
}

/** Prints `result` as JSON if that was asked for, and otherwise has `show` put it in words. */
export function report<Result>(
  { json }: { json?: boolean },
  result: Result,
  show: (result: Result) => void,
): void {
  if (json) print(JSON.stringify(result));
  else show(result);
}

/** Names come from other users, and must not be able to drive the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function table(rows: readonly (readonly Cell[])[]): string {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? '-')) || '-'));
  const widths: number[] = [];
  for (const row of texts) {
    for (const [column, text] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, text.length);
  }
  return texts
    .map((row) =>
      row
        .map((text, column) => text.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

export function inUnits(sizeBytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, sizeBytes)) / 10));
  return `${(sizeBytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function bar(fraction: number): string {
  const bounded = Math.min(1, fraction);
  return `[${'#'.repeat(Math.round(bounded * BAR_WIDTH)).padEnd(BAR_WIDTH, '-')}] ${Math.floor(bounded * 100)}%`;
}

/** Keeps `describe()` on the terminal's last line while `work` runs. Does nothing without a terminal. */
export async function withProgress<Value>(describe: () => string, work: Promise<Value>): Promise<Value> {
  const { stderr } = process;
  if (!stderr.isTTY) return work;
  const draw = (text: string): boolean =>
    stderr.write(`\r${text.slice(0, (stderr.columns || 80) - 1)}\x1b[K`);
  const timer = setInterval(() => draw(describe()), PROGRESS_MS);
  try {
    return await work;
  } finally {
    clearInterval(timer);
    draw('');
  }
}

/** @param word what must be typed in place of "y", where a slip would cost too much. */
export async function confirm({ yes }: { yes?: boolean }, warning: string, word?: string): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw usage(warning, 'Add --yes to go ahead.');
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once('close', () => resolve('')));
  const asked = terminal.question(
    `${warning} ${word === undefined ? 'Go ahead? [y/N]' : `Type "${word}" to go ahead:`} `,
  );
  const answer = (await Promise.race([asked.catch(() => ''), closed])).trim();
  terminal.close();
  if (word === undefined ? !/^y(es)?$/i.test(answer) : answer !== word)
    throw new Failure('nothing was changed');
}
