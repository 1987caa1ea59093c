import type { FollowerStatus, RaftOptions } from './environment.ts';
import { Retry } from './retry.ts';
import type { Leading } from './state.ts';
import type { LogIndex, Member } from './types.ts';

/**
 * - `probing`: where the logs agree is unknown, or the follower has no room. Only empty appends go out.
 * - `streaming`: entries go out as they come, without waiting for answers, as far as the window allows.
 * - `snapshot`: the host is carrying a snapshot over, and nothing else is sent until that ends.
 */
export type Flow = 'probing' | 'streaming' | 'snapshot';

/** A leader's picture of one follower. */
export class Progress implements FollowerStatus {
  votes = false;
  linked = false;
  flow: Flow = 'probing';
  /** Never falls. */
  matchIndex: LogIndex = 0;
  /** What the follower last said it knows to be committed. */
  commitIndex: LogIndex = 0;
  sentCommitIndex: LogIndex = 0;

  /** The highest that it has echoed. */
  sequence = 0;
  /** Answers to appends before this one describe a past that has been dealt with. */
  freshFromSequence = 0;
  /** Of the last urgent append. */
  urgentSequence = 0;
  probeDue = false;
  /** The host is reading entries for it from disk. */
  loading = false;

  unconfirmedBytes = 0;
  private unconfirmed: { readonly lastIndex: LogIndex; readonly sizeBytes: number }[] | undefined;

  readonly retry: Retry;
  /** How long it has owed an answer. */
  silentTicks = 0;
  inSync = false;
  /** It is in sync for as long as it reaches each commit index, taken in turn as a target, in good time. */
  targetIndex: LogIndex = 0;
  lagTicks = 0;

  constructor(
    readonly member: Member,
    public nextIndex: LogIndex,
    options: RaftOptions,
  ) {
    this.retry = new Retry(options.retryTicks);
  }

  /** Gives up on all that is under way. `sequence` is the leader's last. */
  restart(flow: Flow, nextIndex: LogIndex, sequence: number): void {
    this.flow = flow;
    this.nextIndex = Math.max(nextIndex, this.matchIndex + 1);
    this.freshFromSequence = sequence + 1;
    this.unconfirmed = undefined;
    this.unconfirmedBytes = 0;
  }

  sent(lastIndex: LogIndex, sizeBytes: number): void {
    this.nextIndex = lastIndex + 1;
    this.unconfirmedBytes += sizeBytes;
    this.unconfirmed ??= [];
    this.unconfirmed.push({ lastIndex, sizeBytes });
  }

  confirmed(matchIndex: LogIndex): void {
    this.matchIndex = matchIndex;
    this.nextIndex = Math.max(this.nextIndex, matchIndex + 1);
    this.retry.reset();
    const { unconfirmed } = this;
    while (unconfirmed?.[0] && unconfirmed[0].lastIndex <= matchIndex) {
      this.unconfirmedBytes -= unconfirmed[0].sizeBytes;
      unconfirmed.shift();
    }
    if (unconfirmed?.length === 0) this.unconfirmed = undefined;
  }
}

/** The highest value that a majority of voters has reached, where the leader itself has `own`. */
export function reachedByMajority(
  leading: Leading,
  own: number,
  reachedBy: (follower: Progress) => number,
): number {
  const values = leading.votes ? [own] : [];
  for (const follower of leading.followers) if (follower.votes) values.push(reachedBy(follower));
  // Voters are few, and this costs far less than a sort.
  let reached = 0;
  for (const value of values) {
    let count = 0;
    for (const other of values) if (other >= value) count++;
    if (count > values.length >> 1) reached = Math.max(reached, value);
  }
  return reached;
}
