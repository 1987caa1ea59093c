import { readFile } from 'node:fs/promises';
import test from 'ava';
import { jsonClient, serve } from '../server/fixtures.ts';
import { scrape } from './scrape.ts';

const namesIn = (text: string): string[] =>
  [...new Set(text.match(/\bflotilla_\w+/g)?.map((name) => name.replace(/_(bucket|sum|count)$/, '')))].sort();

test('a scrape has no series for a partition, and the docs and the alerts name real metrics', async (t) => {
  const { url } = await serve(t);
  const before = Object.keys(await scrape(url));
  await jsonClient(t, url).request('createTopic', { name: 't', partitions: 50 });
  const after = await scrape(url);
  t.is(after.flotilla_partitions, 50);
  t.deepEqual(Object.keys(after), before);

  const sometimes = 'flotilla_group_lag_records flotilla_certificate_expiry_timestamp_seconds';
  const served = namesIn(`${before} ${sometimes}`);
  t.deepEqual(namesIn(await readFile('docs/monitoring.md', 'utf8')), served);
  for (const name of namesIn(await readFile('deploy/alerts.yml', 'utf8')))
    t.true(served.includes(name), name);
});
