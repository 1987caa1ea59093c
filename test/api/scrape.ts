import { get } from '../server/fixtures.ts';

/** A node's metrics by series, as in `flotilla_connections{door="kafka"}`. */
export async function scrape(url: string): Promise<Record<string, number>> {
  const lines = (await get(url, '/metrics')).body.split('\n').filter((line) => /^\w/.test(line));
  return Object.fromEntries(
    lines.map((line) => [line.slice(0, line.lastIndexOf(' ')), Number(line.split(' ').at(-1))]),
  );
}

export async function totalOf(urls: readonly string[], series: string): Promise<number> {
  return (await Promise.all(urls.map(scrape))).reduce((sum, metrics) => sum + (metrics[series] ?? 0), 0);
}
