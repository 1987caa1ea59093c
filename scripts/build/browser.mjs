// Bundles what every node serves: the library for browsers, the console and the example page.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { root } from './files.mjs';

const source = join(root, 'src', 'console');
const outdir = join(root, 'dist', 'public');
const COPIED = ['index.html', 'icon.svg', 'example/example.html', 'example/example.js'];

// The console loads the very module that users' pages load.
const servedLibrary = {
  name: 'served-library',
  setup(bundler) {
    bundler.onResolve({ filter: /\/browser\.ts$/ }, () => ({ path: './flotilla.js', external: true }));
  },
};

export async function bundleBrowser() {
  const common = { outdir, bundle: true, minify: true, format: 'esm', target: 'es2022', logLevel: 'warning' };
  const page = ['main.tsx', 'styles/console.css'].map((path) => ({ in: join(source, path), out: 'console' }));
  await Promise.all([
    build({ ...common, entryPoints: { flotilla: join(root, 'src', 'browser.ts') } }),
    build({ ...common, entryPoints: page, plugins: [servedLibrary] }),
  ]);
  for (const path of COPIED) cpSync(join(source, path), join(outdir, path.split('/').at(-1)));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await bundleBrowser();
