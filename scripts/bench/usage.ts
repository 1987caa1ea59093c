/** What processes and folders use. Processes are read from Linux's `/proc`. */
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const MIB = 1024 * 1024;
/** `/proc` counts CPU time in hundredths of a second on every architecture that Node supports. */
const TICKS_PER_SECOND = 100;

export interface Usage {
  readonly cpuSeconds: number;
  readonly memoryMiB: number;
  readonly peakMemoryMiB: number;
  readonly openFiles: number;
}

export function usageOf(pid: number): Usage {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [userTicks, systemTicks] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 13);
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const mebibytes = (name: string): number =>
    Number(new RegExp(`${name}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
  return {
    cpuSeconds: (Number(userTicks) + Number(systemTicks)) / TICKS_PER_SECOND,
    memoryMiB: mebibytes('VmRSS'),
    peakMemoryMiB: mebibytes('VmHWM'),
    openFiles: readdirSync(`/proc/${pid}/fd`).length,
  };
}

/** CPU time of all the processes together; the rest of the one that uses most. */
export function usageOfAll(pids: readonly number[]): Usage {
  const usages = pids.map(usageOf);
  const highest = (name: keyof Usage): number => Math.max(...usages.map((usage) => usage[name]));
  return {
    cpuSeconds: usages.reduce((sum, usage) => sum + usage.cpuSeconds, 0),
    memoryMiB: highest('memoryMiB'),
    peakMemoryMiB: highest('peakMemoryMiB'),
    openFiles: highest('openFiles'),
  };
}

export function folderMiB(path: string): number {
  const names = readdirSync(path, { recursive: true, encoding: 'utf8' });
  const sizes = names.map((name) => statSync(join(path, name), { throwIfNoEntry: false })?.size ?? 0);
  return sizes.reduce((sum, size) => sum + size, 0) / MIB;
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}
