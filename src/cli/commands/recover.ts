import type { Command } from 'commander';
import { confirm, counted, say } from '../output.ts';
import { whole } from '../parse.ts';

interface RecoverFlags {
  readonly survivors: number[];
  readonly yes?: boolean;
}

export function registerRecover(program: Command): void {
  program
    .command('recover')
    .description('restart a cluster whose majority is gone for good; may lose acknowledged records')
    .argument('<dir>', "a stopped survivor's data folder")
    .requiredOption('--survivors <id,…>', 'every broker that still has its data; the same on each', (text) =>
      text.split(',').map(whole(1)),
    )
    .option('-y, --yes', 'do not ask')
    .action(recover);
}

async function recover(path: string, flags: RecoverFlags): Promise<void> {
  const list = flags.survivors.join(',');
  await confirm(
    flags,
    `This gives up every broker but ${list} for good. Whatever only the others held is LOST, even if it was acknowledged, and this cannot be undone: copy the folder first.`,
    'lose data',
  );
  const { recoverFolder } = await import('../../tools/recover/index.ts');
  const { nodeId, rewritten, emptied } = await recoverFolder(path, flags.survivors);
  say(`Broker ${nodeId} now carries ${counted(rewritten.length, 'Raft group')} that had lost a majority.`);
  if (emptied.length > 0) say(`It will copy ${counted(emptied.length, 'other')} from the other survivors.`);
  if (flags.survivors.length > 1)
    say(`Run this on every survivor, with --survivors ${list}, before starting any.`);
  say(
    'Start the survivors as usual. Then start each lost broker on an empty folder, or `flotilla cluster remove` it.',
  );
}
