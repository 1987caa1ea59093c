/** One HTML file, with no script and nothing to fetch, that sets faults against throughput and latency. */
import type { Journal, Slice } from './journal.ts';

const LEFT = 130;
const LANE_HEIGHT = 16;
const CHART_HEIGHT = 150;
const GAP = 44;
const MAX_LATENCY_POWER = 5;

const STYLE = `
  :root { color-scheme: light dark; font: 14px system-ui, sans-serif; }
  body { margin: 2em; } figure { margin: 0; overflow-x: auto; } pre { white-space: pre-wrap; }
  text { fill: currentColor; font-size: 11px; } .label { text-anchor: end; }
  line { stroke: #8884; } polyline { fill: none; stroke-width: 1.2; }
  .fault { fill: #d9822b; } .shade { fill: #d9822b22; }
  .good { stroke: #2b7bd9; } .bad { stroke: #d93b4b; }`;

function escapeText(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function renderTimeline(journal: Journal, title: string, summary: string): string {
  const { faults, slices, sliceSeconds } = journal;
  const seconds = Math.max(1, slices.length * sliceSeconds);
  const width = Math.max(1000, Math.min(6000, seconds * 4));
  const xOf = (atSeconds: number): string => (LEFT + (atSeconds / seconds) * width).toFixed(1);
  const kinds = [...new Set(faults.map(({ kind }) => kind))].sort();
  const rateTop = kinds.length * LANE_HEIGHT + GAP;
  const latencyTop = rateTop + CHART_HEIGHT + GAP;
  const bottom = latencyTop + CHART_HEIGHT;

  const label = (y: number, text: string): string =>
    `<text class="label" x="${LEFT - 8}" y="${y + 4}">${text}</text>`;
  const rule = (y: number, text: string): string =>
    `${label(y, text)}<line x1="${LEFT}" x2="${LEFT + width}" y1="${y}" y2="${y}"/>`;
  const chart = (top: number, heading: string, scale: readonly string[]): string[] => [
    `<text x="${LEFT}" y="${top - 10}">${heading}</text>`,
    ...scale.map((text, step) => rule(top + CHART_HEIGHT * (1 - step / (scale.length - 1)), text)),
  ];
  const curve = (top: number, style: string, share: (slice: Slice) => number | undefined): string => {
    const points = slices.flatMap((slice, position) => {
      const height = share(slice);
      if (height === undefined) return [];
      return `${xOf(position * sliceSeconds)},${(top + CHART_HEIGHT * (1 - Math.min(1, height))).toFixed(1)}`;
    });
    return `<polyline class="${style}" points="${points.join(' ')}"/>`;
  };

  const peak = Math.max(1, ...slices.map(({ acknowledged, failed }) => Math.max(acknowledged, failed)));
  const latencyShare = (slice: Slice, latencyMs: number): number | undefined =>
    slice.acknowledged === 0 ? undefined : Math.log10(Math.max(1, latencyMs)) / MAX_LATENCY_POWER;
  const marks = faults.flatMap(({ kind, detail, fromSeconds, toSeconds }) => {
    const place = `x="${xOf(fromSeconds)}" width="${Math.max(2, ((toSeconds - fromSeconds) / seconds) * width).toFixed(1)}"`;
    const hint = `<title>${fromSeconds.toFixed(1)} s, ${kind}: ${escapeText(detail)}</title>`;
    return [
      `<rect class="shade" ${place} y="${rateTop}" height="${bottom - rateTop}">${hint}</rect>`,
      `<rect class="fault" ${place} y="${kinds.indexOf(kind) * LANE_HEIGHT + 3}" height="${LANE_HEIGHT - 6}">${hint}</rect>`,
    ];
  });
  const stepSeconds = Math.ceil((seconds * 16) / width) * 5;
  const times = Array.from(
    { length: Math.floor(seconds / stepSeconds) + 1 },
    (_, step) => step * stepSeconds,
  );

  const drawing = [
    ...kinds.map((kind, lane) => rule((lane + 0.5) * LANE_HEIGHT, kind)),
    ...marks,
    ...chart(
      rateTop,
      'Writes a second: acknowledged (blue), failed (red)',
      [0, 0.5, 1].map((share) => ((share * peak) / sliceSeconds).toFixed(0)),
    ),
    curve(rateTop, 'bad', ({ failed }) => failed / peak),
    curve(rateTop, 'good', ({ acknowledged }) => acknowledged / peak),
    ...chart(latencyTop, 'Time to acknowledgement: mean (blue), longest (red)', [
      '1 ms',
      '10 ms',
      '100 ms',
      '1 s',
      '10 s',
      '100 s',
    ]),
    curve(latencyTop, 'bad', (slice) => latencyShare(slice, slice.maxLatencyMs)),
    curve(latencyTop, 'good', (slice) => latencyShare(slice, slice.totalLatencyMs / slice.acknowledged)),
    ...times.map((time) => `<text x="${xOf(time)}" y="${bottom + 18}">${time} s</text>`),
  ];
  return `<!doctype html>
<html lang="en"><meta charset="utf-8"><title>${escapeText(title)}</title><style>${STYLE}</style>
<h1>${escapeText(title)}</h1>
<figure><svg width="${LEFT + width + 50}" height="${bottom + 30}">
${drawing.join('\n')}
</svg></figure>
<pre>${escapeText(summary)}</pre></html>
`;
}
