import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const WRITER = fileURLToPath(new URL('./ceiling-writer.ts', import.meta.url));

/** The most that a cluster which syncs three copies on this disk could take, in MB/s. */
export async function measureCeiling(seconds: number): Promise<number> {
  // A process of its own, since each file needs a thread and libuv sizes its pool only at start.
  const env = { ...process.env, UV_THREADPOOL_SIZE: '24' };
  const { stdout } = await promisify(execFile)(
    process.execPath,
    [...process.execArgv, WRITER, `${seconds}`],
    { env },
  );
  return Number(stdout);
}
