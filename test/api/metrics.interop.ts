// Needs `promtool`, which Debian ships in its prometheus package.
import { spawnSync } from 'node:child_process';
import test from 'ava';
import { Authority } from '../server/authority.ts';
import { get, jsonClient, launch, temporaryFolder, untilReady } from '../server/fixtures.ts';

function promtool(command: readonly string[], input = ''): string {
  const { status, stdout, stderr, error } = spawnSync('promtool', command, { input, encoding: 'utf8' });
  return status === 0 ? 'accepted' : `${error ?? ''}${stdout}${stderr}`;
}

test("promtool accepts a node's metrics, whatever a consumer group is called", async (t) => {
  const authority = new Authority();
  const tls = { ca: authority.certificate };
  const { url } = await launch(t, await authority.issue(await temporaryFolder(t), 'node'));
  await untilReady(url, tls);
  const client = jsonClient(t, url, tls);
  await client.request('createTopic', { name: 't' });
  await client.request('seekGroup', { name: 'a "b"\\\n{c}', topic: 't', to: 'start' });
  const { body } = await get(url, '/metrics', tls);
  t.regex(body, /^flotilla_certificate_expiry_timestamp_seconds \d+$/m);
  t.is(promtool(['check', 'metrics'], body), 'accepted');
});

test('promtool accepts the alert rules', (t) => {
  t.is(promtool(['check', 'rules', 'deploy/alerts.yml']), 'accepted');
});
