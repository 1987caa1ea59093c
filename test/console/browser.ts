import type { ExecutionContext } from 'ava';
import { type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { type Client, connect } from '../../src/index.ts';
import { startCluster } from '../../src/tools/cluster/index.ts';

const WAIT_MS = 60_000;

export interface Stage {
  readonly cluster: Awaited<ReturnType<typeof startCluster>>;
  readonly page: Page;
}

/** A real cluster and a page in headless Chromium. The test fails on any page error or policy violation. */
export async function stage(
  t: ExecutionContext,
  clusterOptions: Parameters<typeof startCluster>[0],
  pageOptions: BrowserContextOptions = {},
): Promise<Stage> {
  const cluster = await startCluster(clusterOptions);
  t.teardown(() => cluster.close());
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
  t.teardown(() => browser.close());
  const page = await browser.newPage(pageOptions);
  page.setDefaultTimeout(WAIT_MS);
  page.on('pageerror', (error) => t.fail(`the page threw: ${error.stack}`));
  page.on('console', (message) => {
    if (/Content.Security.Policy/i.test(message.text())) t.fail(message.text());
  });
  page.on('request', (request) => t.is(new URL(request.url()).hostname, '127.0.0.1'));
  return { cluster, page };
}

export async function clientOf(t: ExecutionContext, { cluster }: Stage): Promise<Client> {
  const client = await connect(cluster.servers);
  t.teardown(() => client.close());
  return client;
}

export function panel(page: Page, title: string): Locator {
  return page.getByRole('region', { name: title, exact: true });
}

export function untilCount(page: Page, selector: string, count: number): Promise<unknown> {
  const counted = ([within, wanted]: readonly [string, number]): boolean =>
    document.querySelectorAll(within).length === wanted;
  // Polled from here: the page's policy forbids the `eval` that waiting inside it would need.
  const poll = async (deadlineMs: number): Promise<void> => {
    while (!(await page.evaluate(counted, [selector, count] as const))) {
      if (performance.now() > deadlineMs) throw new Error(`there were never ${count} of ${selector}`);
      await page.evaluate(() => new Promise(requestAnimationFrame));
    }
  };
  return poll(performance.now() + WAIT_MS);
}
