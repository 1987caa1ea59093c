import { formatNumber } from './report.ts';
import type { Results } from './results.ts';

const PANELS = [
  ['bulk', 'megabytesPerSecond', 'MB/s, more is better'],
  ['small', 'recordsPerSecond', 'records/s, more is better'],
  ['wide', 'megabytesPerSecond', 'MB/s, more is better'],
  ['replay', 'megabytesPerSecond', 'MB/s, more is better'],
  ['fan-out', 'deliveriesPerSecond', 'deliveries/s, more is better'],
  ['perf-tools', 'megabytesPerSecond', "MB/s from Kafka's own producer, more is better"],
  ['single', 'medianMs', 'median ms, less is better'],
  ['steady', 'p99Ms', '99th percentile ms, less is better'],
  ['failover', 'killedSeconds', 'seconds after a kill, less is better'],
] as const;

const WIDTH = 680;
const ROW = 20;
const BAR_LEFT = 120;
const BAR_WIDTH = 470;

/** A bar for each system's median, in a panel for each workload that was run. */
export function drawChart(results: Results): string {
  const shapes: string[] = [];
  let y = 0;
  for (const [workload, figure, unit] of PANELS) {
    const bars = Object.keys(results.runs[workload] ?? {}).map((system) => ({
      system,
      median: results.median(workload, system, figure) ?? 0,
    }));
    if (bars.length === 0) continue;
    y += 1.5 * ROW;
    shapes.push(`<text x="12" y="${y}"><tspan font-weight="bold">${workload}</tspan>: ${unit}</text>`);
    const longest = Math.max(...bars.map(({ median }) => median));
    for (const { system, median } of bars) {
      y += ROW;
      const width = Math.max(1, Math.round((BAR_WIDTH * median) / longest));
      shapes.push(
        `<text x="${BAR_LEFT - 8}" y="${y}" text-anchor="end">${system}</text>`,
        `<rect x="${BAR_LEFT}" y="${y - 12}" width="${width}" height="15" fill="${system === 'flotilla' ? '#1565c0' : '#9aa5b1'}"/>`,
        `<text x="${BAR_LEFT + width + 6}" y="${y}">${formatNumber(median)}</text>`,
      );
    }
  }
  const frame = `width="${WIDTH}" height="${y + ROW}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${frame} font-family="sans-serif" font-size="13">
<title>Benchmark medians by workload and system</title>
<rect ${frame} fill="white"/>
${shapes.join('\n')}
</svg>
`;
}
