import { type ChildProcess, spawn } from 'node:child_process';

/** Stops a child with SIGSTOP, and returns the function that lets it go on. Needs a POSIX system. */
export function freezeProcess(child: ChildProcess): () => void {
  // A stopped process cannot notice that its parent is gone, so a shell watches a pipe in its stead.
  const reaper = spawn('sh', ['-c', 'read -r line; kill -KILL "$0"', String(child.pid)], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  const dismiss = (): void => void reaper.kill('SIGKILL');
  child.once('exit', dismiss);
  child.kill('SIGSTOP');
  return () => {
    child.off('exit', dismiss);
    child.kill('SIGCONT');
    dismiss();
  };
}
