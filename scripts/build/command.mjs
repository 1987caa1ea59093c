// Bundles the command. Finding and linking hundreds of modules would take half of a node's start.
import { join } from 'node:path';
import { build } from 'esbuild';
import { root } from './files.mjs';

export async function bundleCommand() {
  await build({
    entryPoints: [join(root, 'dist', 'cli', 'main.js')],
    // As deep as the modules that find the package's files from their own place.
    outdir: join(root, 'dist', 'command'),
    bundle: true,
    splitting: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    logLevel: 'warning',
  });
}
