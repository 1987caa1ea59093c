import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ExecutionContext } from 'ava';
import { eventually } from '../../scripts/support/eventually.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const BIN = join(ROOT, 'bin/flotilla.cjs');

export interface Ended {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface RunOptions {
  /** Null leaves standard input open. */
  readonly input?: string | Uint8Array | null;
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

/** A program as a user runs it, with none of the developer's own `FLOTILLA_` settings. */
export class Job {
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<Ended>;
  stdout = '';
  stderr = '';

  constructor(
    t: ExecutionContext,
    [program = '', ...args]: readonly string[],
    { input = '', env, cwd }: RunOptions = {},
  ) {
    const inherited = Object.entries(process.env).filter(([name]) => !/^(FLOTILLA_|npm_command$)/.test(name));
    this.child = spawn(program, args, { cwd, env: { ...Object.fromEntries(inherited), ...env } });
    for (const stream of ['stdout', 'stderr'] as const) {
      this.child[stream].setEncoding('utf8').on('data', (text) => {
        this[stream] += text;
      });
    }
    // A command that refuses its flags never reads.
    this.child.stdin.on('error', () => undefined);
    if (input !== null) this.child.stdin.end(input);
    this.ended = new Promise((resolve, reject) => {
      this.child
        .on('close', (status) => resolve({ status, stdout: this.stdout, stderr: this.stderr }))
        .on('error', reject);
    });
    t.teardown(() => this.stop('SIGKILL').then(() => undefined));
  }

  /** Standard output, provided that the program ends well. */
  async output(): Promise<string> {
    const { status, stdout, stderr } = await this.ended;
    if (status !== 0)
      throw new Error(`${this.child.spawnargs.join(' ')} exited with ${status}:\n${stdout}${stderr}`);
    return stdout;
  }

  async says(pattern: RegExp): Promise<void> {
    const found = (): boolean => pattern.test(this.stdout + this.stderr);
    await eventually(`${pattern}`, () => found() || this.child.exitCode !== null);
    if (!found()) throw new Error(`it ended without saying ${pattern}:\n${this.stdout}${this.stderr}`);
  }

  stop(signal: NodeJS.Signals): Promise<Ended> {
    this.child.kill(signal);
    return this.ended;
  }
}

/** `words` are split at spaces, unless they come as a list. */
export function flotilla(
  t: ExecutionContext,
  servers: readonly string[],
  words: string | readonly string[],
  options: RunOptions = {},
): Job {
  const args = typeof words === 'string' ? words.split(' ') : words;
  return new Job(t, [process.execPath, BIN, ...args], {
    ...options,
    env: { FLOTILLA_SERVERS: servers.join(), ...options.env },
  });
}

export async function scratchFolder(t: ExecutionContext): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'flotilla-test-'));
  t.teardown(() => rm(folder, { recursive: true, force: true }));
  return folder;
}
