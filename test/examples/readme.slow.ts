import { readFile, symlink } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import test from 'ava';
import { BIN, Job, ROOT, scratchFolder } from '../cli/shell.ts';
import { clusterFor } from '../e2e/membership/operator.ts';

async function block(page: string, language: string, start: string): Promise<string> {
  const text = await readFile(join(ROOT, page), 'utf8');
  const found = new RegExp(`^\`\`\`${language}\\n(${start}[^]*?)^\`\`\``, 'm').exec(text)?.[1];
  if (found === undefined) throw new Error(`${page} has no ${language} block that starts with ${start}`);
  return found;
}

test("the README's commands and code work as they are printed, and so does the library page's", async (t) => {
  const [server = ''] = (await clusterFor(t, { nodes: 1 })).servers;
  const folder = await scratchFolder(t);
  await symlink(BIN, join(folder, 'flotilla'));
  const options = {
    cwd: ROOT,
    env: { FLOTILLA_SERVERS: server, PATH: [folder, process.env.PATH].join(delimiter) },
  };
  const runCode = async (page: string): Promise<string[]> => {
    const code = await block(page, 'js', 'import');
    const [before, after, ...more] = code.split('ws://127.0.0.1:7400');
    if (after === undefined || more.length > 0)
      throw new Error(`the code in ${page} must name the default server once`);
    const job = new Job(
      t,
      [process.execPath, '--input-type=module', '--eval', before + server + after],
      options,
    );
    return (await job.output()).trim().split('\n').sort();
  };

  t.is(
    await new Job(t, ['sh', '-ec', await block('README.md', 'sh', 'flotilla ')], options).output(),
    'paid\n',
  );
  t.deepEqual(await runCode('README.md'), ['order-17 paid', 'order-18 shipped']);
  t.deepEqual(await runCode('docs/library.md'), ['0 paid', '1 a', '2 b']);
});
