import type { TopicDescription } from '../../../src/wire/results.ts';

export type OnRecord = (offset: number, value: string) => void;

/** An application that uses the one partition of one topic. A failed write throws an error with `outcome`. */
export interface User {
  create(): Promise<void>;
  describe(): Promise<TopicDescription>;
  produce(value: string, timeoutMs: number): Promise<number>;
  /** From the start, until `close`. Rejects if the subscription fails. */
  follow(onRecord: OnRecord): Promise<void>;
  readToEnd(onRecord: OnRecord): Promise<void>;
  close(): Promise<void>;
}

/** It talks to the first of `servers` for as long as that one answers. */
export type OpenUser = (servers: readonly string[], topic: string) => Promise<User>;
