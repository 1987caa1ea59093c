// Loads each test file as one bundle. Module by module, a whole broker takes over a second to load,
// and every test file has a process of its own.
import { readFile } from 'node:fs/promises';
import { register } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

// A bundle has one `import.meta.url`, but modules find their neighbours by their own.
const keepUrls = {
  name: 'keep-urls',
  setup(bundler) {
    bundler.onLoad({ filter: /\.(ts|mjs)$/ }, async ({ path }) => {
      const source = await readFile(path, 'utf8');
      if (!source.includes('import.meta.url')) return undefined;
      const contents = source.replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path).href));
      return { contents, loader: 'ts' };
    });
  },
};

export async function load(url, context, nextLoad) {
  if (!url.endsWith('.ts')) return nextLoad(url, context);
  const { build } = await import('esbuild');
  const path = fileURLToPath(url);
  const { outputFiles } = await build({
    entryPoints: [path],
    outfile: `${path}.js`,
    write: false,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20',
    sourcemap: 'inline',
    sourcesContent: false,
    plugins: [keepUrls],
  });
  return { format: 'module', source: outputFiles[0].text, shortCircuit: true };
}
