import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

export const PROJECT_ROOT = fileURLToPath(new URL('../../..', import.meta.url));

/**
 * Builds the worker of the project at `root` into one file in `folder`. Workers then start at once, and
 * run without the wrapper that tsx puts around every closure to keep its name.
 */
export async function bundleWorker(root: string, folder: string): Promise<string> {
  const outfile = join(folder, 'worker.mjs');
  await build({
    entryPoints: [join(root, 'test/sim/search/worker.ts')],
    outfile,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20',
    sourcemap: true,
    logLevel: 'error',
  });
  return outfile;
}

/** Inside the project, so that what is built there finds its packages. */
export async function inScratchFolder<Result>(use: (folder: string) => Promise<Result>): Promise<Result> {
  await mkdir(join(PROJECT_ROOT, '.cache'), { recursive: true });
  const folder = await mkdtemp(join(PROJECT_ROOT, '.cache', 'sim-'));
  return use(folder).finally(() => rm(folder, { recursive: true }));
}
