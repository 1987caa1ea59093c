import { availableParallelism, cpus, release, totalmem, type } from 'node:os';
import type { Results } from './results.ts';
import { judge } from './targets.ts';

export function describeMachine(): string {
  const memoryGiB = Math.round(totalmem() / 2 ** 30);
  return `${availableParallelism()} x ${cpus()[0]?.model}, ${memoryGiB} GiB, ${type()} ${release()}, Node ${process.version}`;
}

export function formatNumber(value: number): string {
  return value.toLocaleString(
    'en-US',
    value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );
}

/** In Markdown, so that it can be pasted. */
export function formatReport(results: Results): string {
  const figureRows = Object.entries(results.runs).flatMap(([workload, bySystem]) =>
    Object.entries(bySystem).flatMap(([system, runs]) =>
      Object.keys(runs[0] ?? {}).flatMap((figure) => {
        const spread = results.spread(workload, system, figure);
        if (!spread) return [];
        const range = runs.length > 1 ? `${formatNumber(spread.min)} to ${formatNumber(spread.max)}` : '';
        return [[workload, system, figure, formatNumber(spread.median), range]];
      }),
    ),
  );
  const targetRows = judge(results).map(({ name, value, goal, met }) => [
    name,
    formatNumber(value),
    goal,
    met ? 'met' : 'MISSED',
  ]);
  const tables = [table(['Workload', 'System', 'Figure', 'Median', 'Range'], figureRows)];
  if (targetRows.length > 0) tables.push(table(['Target', 'Measured', 'Goal', 'Result'], targetRows));
  return tables.join('\n\n');
}

function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}
