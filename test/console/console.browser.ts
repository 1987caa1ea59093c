import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { clientOf, panel, stage, untilCount } from './browser.ts';

const HTML = '<img src=x onerror="document.title=1"><script>document.title=2</script>  {"a": 1.0}\n\tb';

test.serial('the console shows the cluster heal when the very node that served it is killed', async (t) => {
  const staged = await stage(t, { nodes: 3 });
  const { cluster, page } = staged;
  const client = await clientOf(t, staged);
  await client.topics.create('orders', { partitions: 6 });
  await client.topics.create('wide', { partitions: 100 });
  await page.goto(cluster.node(1).httpUrl);
  const cells = (selector: string): string => `[data-topic=orders] ${selector}`;
  await untilCount(page, cells('[data-broker="1"] .leader'), 2);
  await page.locator('[data-topic=wide] canvas').waitFor();

  await cluster.kill(1);
  await untilCount(page, cells('[data-broker="1"] .down'), 6);
  await untilCount(page, cells('.leader'), 6);
  await page.getByText('1 broker down, still serving').waitFor();
  await page.getByText('Broker 1 stopped answering.').waitFor();

  await cluster.start(1);
  await page.getByText('Every replica is in sync again.').first().waitFor();
  await untilCount(page, cells(':is(.leader, .follower)'), 18);
  t.regex(await panel(page, 'Broker 1').innerText(), /\bup\b/);
});

test.serial(
  'a topic is created, written, tailed, searched and consumed, and records stay text',
  async (t) => {
    const staged = await stage(t, { nodes: 1 });
    const { cluster, page } = staged;
    const client = await clientOf(t, staged);
    await page.goto(`${cluster.node(1).httpUrl}/#/topics`);
    await page.getByLabel('Name').fill('no spaces');
    await page.getByRole('button', { name: 'Create' }).click();
    t.regex(await page.getByRole('alert').innerText(), /name/);
    await page.getByLabel('Name').fill('notes');
    await page.getByRole('button', { name: 'Create' }).click();

    await page.getByLabel('Value').fill(HTML);
    await page.getByRole('button', { name: 'Write' }).click();
    await page.getByText('Written to partition 0 at offset 0.').waitFor();
    t.is(await page.locator('.value .content').textContent(), HTML);
    t.is(await page.locator('.records :is(img, script)').count(), 0);
    t.is(await page.title(), 'Flotilla');
    await client.produce('notes', { key: '', value: Uint8Array.of(0xff, 0) });
    await untilCount(page, '.records tbody tr', 2);
    t.deepEqual(await page.locator('.records :is(.key, .value)').allTextContents(), [
      'empty',
      'hexff 00',
      'null',
      HTML,
    ]);

    const numbers = Array.from({ length: 150 }, (_, number) => number);
    await client.append(
      'notes',
      numbers.map((number) => ({ key: `k${number % 10}`, value: `n${number}` })),
      { partition: 0 },
    );
    const records = panel(page, 'Records');
    await records.getByLabel('From').selectOption('offset');
    await records.getByRole('spinbutton', { name: 'Offset' }).fill('12');
    await records.getByRole('button', { name: 'Show', exact: true }).click();
    await records.getByRole('button', { name: 'Next records' }).click();
    await untilCount(page, '.records tbody tr', 40);
    t.is(await page.locator('.value').first().textContent(), 'n110');
    await records.getByLabel('Key starts with').fill('k3');
    await records.getByRole('button', { name: 'Show', exact: true }).click();
    await untilCount(page, '.records tbody tr', 14);

    const billing = await client.subscribe('notes', { group: 'bill/ing', autoCommit: false });
    for await (const record of billing) {
      await billing.commit(record);
      break;
    }
    await page.getByRole('link', { name: 'Consumer groups' }).click();
    await page.getByRole('cell', { name: '151' }).waitFor();
    await page.getByRole('link', { name: 'bill/ing' }).click();
    await page.getByText('lag 151').waitFor();
  },
);

test.serial('a flood of records is sampled, and shows in the charts', async (t) => {
  const staged = await stage(t, { nodes: 1 });
  const { cluster, page } = staged;
  const client = await clientOf(t, staged);
  await client.topics.create('flood');
  await page.goto(`${cluster.node(1).httpUrl}/#/topics/flood`);
  let flooding = true;
  const batch = Array.from({ length: 5000 }, () => ({ value: 'x' }));
  const flood = async (): Promise<void> => {
    while (flooding) await client.append('flood', batch);
  };
  const flooded = flood();
  await page.getByText('too fast to show all').waitFor();
  await untilCount(page, '.records tbody tr', 100);
  await page.getByRole('link', { name: 'Cluster' }).click();
  await panel(page, 'Records a second')
    .getByText(/\d[KM]$/)
    .first()
    .waitFor();
  flooding = false;
  await t.notThrowsAsync(flooded);
});

test.serial(
  'a cluster with a secret asks for a token, refuses a wrong one and remembers a right one',
  async (t) => {
    const folder = mkdtempSync(join(tmpdir(), 'flotilla-console-'));
    t.teardown(() => rmSync(folder, { recursive: true }));
    const secretFile = join(folder, 'secret');
    const token = (...args: string[]): string =>
      execFileSync(process.execPath, ['bin/flotilla.cjs', 'token', ...args], {
        encoding: 'utf8',
        stdio: 'pipe',
      }).trim();
    token('secret', secretFile);
    const { cluster, page } = await stage(t, { nodes: 1, args: ['--secret-file', secretFile] });
    const signIn = async (text: string): Promise<void> => {
      await page.getByLabel('Token').fill(text);
      await page.getByRole('button', { name: 'Sign in' }).click();
    };
    await page.goto(cluster.node(1).httpUrl);
    await signIn('wrong');
    await page.getByRole('alert').waitFor();
    await signIn(token('create', '--admin', '--subject', 'ada', '--secret-file', secretFile));
    await page.getByText('Healthy').waitFor();
    await page.reload();
    await page.getByRole('button', { name: 'Sign out' }).click();
    await page.getByLabel('Token').waitFor();
    t.is(await page.evaluate(() => sessionStorage.length), 0);
  },
);
