/**
 * ReadIndex. A leader may have been deposed without knowing it, so it answers a read only after a
 * majority has echoed a sequence number that it first used after the read arrived.
 */
import type { Address, ReadId } from './environment.ts';
import { reachedByMajority } from './progress.ts';
import { Retry } from './retry.ts';
import type { Leading, Reads, State } from './state.ts';
import type { LogIndex } from './types.ts';

/** Beyond this a leader drops reads, and their askers ask again. */
const MAX_UNCONFIRMED_READS = 1024;
const TOKEN_RANGE = 2 ** 48;

export function startRead(state: State, id: ReadId): void {
  // Tokens start at random, so that an answer to a question from before a restart fits none of them.
  state.reads ??= {
    waiting: [],
    nextToken: Math.floor(state.host.random() * TOKEN_RANGE),
    due: false,
    retry: new Retry(state.options.retryTicks),
  };
  state.reads.waiting.push({ id, token: state.reads.nextToken, ticksLeft: state.options.readTicks });
  repeatReads(state);
  state.wake();
}

/** Has the next flush put one question to the leader, for all waiting reads. */
export function repeatReads(state: State): void {
  if (!state.reads) return;
  state.reads.due = true;
  state.requestFlush();
}

export function askForReads(state: State): void {
  const { reads, leading, following } = state;
  if (!reads?.due) return;
  reads.due = false;
  if (leading) onReadIndex(state, leading, leading.self, reads.nextToken++);
  else if (following) state.send(following.leader, { kind: 'readIndex', token: reads.nextToken++ });
}

export function onReadIndex(state: State, leading: Leading, asker: Address, token: number): void {
  leading.readSequence = leading.sequence + 1;
  leading.reads ??= [];
  if (leading.reads.length < MAX_UNCONFIRMED_READS)
    leading.reads.push({ asker, token, sequence: leading.readSequence });
  state.requestFlush();
  state.wake();
}

export function confirmReads(state: State, leading: Leading): void {
  // Before its no-op commits, a leader does not know how much its predecessors committed.
  if (!leading.reads || state.commitIndex < leading.startIndex) return;
  const confirmedSequence = reachedByMajority(
    leading,
    Number.MAX_SAFE_INTEGER,
    (follower) => follower.sequence,
  );
  for (const { asker, token } of takeWhile(leading.reads, (read) => read.sequence <= confirmedSequence)) {
    if (asker.replicaId === state.id) finishReads(state, token, state.commitIndex);
    else state.send(asker, { kind: 'readIndexReply', token, index: state.commitIndex });
  }
  if (leading.reads.length === 0) leading.reads = undefined;
}

export function finishReads(state: State, token: number, index: LogIndex): void {
  const { reads } = state;
  if (!reads || token >= reads.nextToken) return;
  const served = takeWhile(reads.waiting, (read) => read.token <= token);
  if (served.length > 0) reads.retry.reset();
  if (reads.waiting.length === 0) state.reads = undefined;
  for (const { id } of served) state.host.readDone(id, index);
}

export function tickReads(state: State, reads: Reads): void {
  for (const read of reads.waiting) read.ticksLeft--;
  for (const { id } of takeWhile(reads.waiting, (read) => read.ticksLeft <= 0))
    state.host.readDone(id, undefined);
  if (reads.waiting.length === 0) {
    state.reads = undefined;
    return;
  }
  if (reads.retry.tick()) repeatReads(state);
  state.wake();
}

function takeWhile<Item>(items: Item[], matches: (item: Item) => boolean): Item[] {
  const end = items.findIndex((item) => !matches(item));
  return items.splice(0, end === -1 ? items.length : end);
}
