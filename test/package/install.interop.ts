// Installs the package as a user would, outside the checkout. The git URL gives what is committed.
import { existsSync } from 'node:fs';
import { cp, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import test, { type ExecutionContext } from 'ava';
import { Job, ROOT, scratchFolder } from '../cli/shell.ts';
import { FOLDER } from '../interop/programs.ts';

const USER_PROGRAM = fileURLToPath(new URL('user-program.mts', import.meta.url));
const NODES = { 'this Node': process.execPath, 'the current LTS': join(FOLDER, 'node-lts/bin/node') };

const SOURCES: Record<string, (t: ExecutionContext) => Promise<string>> = {
  async 'a tarball'(t) {
    const folder = await scratchFolder(t);
    const packed = await new Job(t, ['npm', 'pack', '--json', '--pack-destination', folder], {
      cwd: ROOT,
    }).output();
    return join(folder, JSON.parse(packed)[0].filename);
  },
  'a git URL': async () => `git+${pathToFileURL(ROOT)}`,
};

for (const [nodeName, node] of Object.entries(NODES)) {
  for (const [sourceName, source] of Object.entries(SOURCES)) {
    test.serial(
      `from ${sourceName} on ${nodeName}, the command, library, types and .proto work`,
      async (t) => {
        t.true(existsSync(node), `${node} is missing. To install it, run scripts/install-interop.sh`);
        const cwd = await scratchFolder(t);
        const env = {
          PATH: [dirname(node), process.env.PATH].join(delimiter),
          npm_config_local_prefix: undefined,
        };
        const run = (...command: string[]): Promise<string> => new Job(t, command, { cwd, env }).output();
        t.log(await run('node', '--version'));
        await writeFile(join(cwd, 'package.json'), '{ "private": true }');
        await run('npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', await source(t));
        t.regex(await run('node_modules/.bin/flotilla', '--version'), /^\d+\.\d+\.\d+\n$/);

        await cp(USER_PROGRAM, join(cwd, 'program.mts'));
        const types = ['--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types')];
        await run(
          'node',
          join(ROOT, 'node_modules/typescript/bin/tsc'),
          '--strict',
          '--module',
          'nodenext',
          '--target',
          'es2022',
          ...types,
          'program.mts',
        );
        t.deepEqual(JSON.parse(await run('node', 'program.mjs')), {
          read: ['paid'],
          code: 'TOPIC_NOT_FOUND',
          proto: true,
          console: 200,
        });
      },
    );
  }
}
