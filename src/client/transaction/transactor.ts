import { randomId } from '../../platform/random.ts';
import { FlotillaError } from '../../wire/errors.ts';
import { checkRequest } from '../../wire/proto-client.ts';
import type { Requests } from '../../wire/requests.ts';
import type { Results, TransactionWritten } from '../../wire/results.ts';
import { checkOptions, invalid } from '../arguments.ts';
import { backoffMs } from '../transport/backoff.ts';
import {
  asCause,
  attemptMs,
  call,
  DEFAULT_CALL_TIMEOUT_MS,
  leavesDoubt,
  worthRetrying,
} from '../transport/calls.ts';
import type { Connection } from '../transport/connection.ts';
import { explainOldRelease } from '../transport/old-release.ts';
import type { Pool } from '../transport/pool.ts';
import type { Limits, Scope } from '../transport/scope.ts';
import { closedError } from '../transport/signals.ts';
import type { Subject } from '../transport/tokens.ts';
import { type Transaction, TransactionParts } from './transaction.ts';

/** Half of the time for which brokers remember an outcome. After that a retry might be written again. */
const MAX_DOUBT_MS = 300_000;
/** Even the first attempt gets as long as an ordinary call's fifth, so that it outlasts the brokers' own limit. */
const PATIENCE = 4;

export interface TransactionOptions extends Limits {
  /** For ten minutes, another call with this id and the same content gives the first result and writes nothing. */
  readonly transactionId?: string;
}

export interface TransactionReceipt {
  /** One for each `append` and `produce`, in the order of the calls. */
  readonly writes: readonly TransactionWritten[];
}

/** An id serves one transaction after another, so that brokers remember only as many as run at once. */
interface TransactionId {
  readonly transactionId: string;
  sequence: number;
  /** The broker that coordinates it, if known. */
  leader: number | undefined;
}

interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

interface Sent extends Moment {
  readonly subject: Subject | undefined;
}

/** Sends a client's transactions, each until its outcome is known. */
export class Transactor {
  private readonly pool: Pool;
  private readonly idleIds: TransactionId[] = [];
  private readonly unsettled = new Set<Promise<unknown>>();
  private accepting = true;
  private locatedAtMs = Number.NEGATIVE_INFINITY;

  constructor(pool: Pool) {
    this.pool = pool;
  }

  run(gather: (tx: Transaction) => unknown, options: TransactionOptions): Promise<TransactionReceipt> {
    const { platform, events, tracing } = this.pool;
    if (tracing === undefined)
      return this.settle(new TransactionParts(platform.clock, events.warn), gather, options);
    // A second call with the same id must have the same content, and would have another span.
    const repeatable = options?.transactionId !== undefined;
    return tracing.transaction((stamp) =>
      this.settle(
        new TransactionParts(platform.clock, events.warn, repeatable ? undefined : stamp),
        gather,
        options,
      ),
    );
  }

  private async settle(
    parts: TransactionParts,
    gather: (tx: Transaction) => unknown,
    options: TransactionOptions,
  ): Promise<TransactionReceipt> {
    const running = this.gatherAndSend(parts, gather, options);
    this.unsettled.add(running);
    let failure: { readonly error: unknown } | undefined;
    try {
      return await running;
    } catch (error) {
      failure = { error };
      throw error;
    } finally {
      this.unsettled.delete(running);
      for (const lease of parts.leases) lease.transactionEnded(failure);
    }
  }

  async flush(): Promise<void> {
    await Promise.allSettled(this.unsettled);
  }

  refuseMore(): void {
    this.accepting = false;
  }

  private async gatherAndSend(
    parts: TransactionParts,
    gather: (tx: Transaction) => unknown,
    options: TransactionOptions,
  ): Promise<TransactionReceipt> {
    try {
      checkOptions(options, ['transactionId'], 'transaction');
      if (typeof gather !== 'function') throw invalid('transaction takes a function');
      if (!this.accepting) throw closedError('client');
      await gather(parts);
      const { transactionId = 'any' } = options;
      checkRequest({ id: 1, op: 'transact', transactionId, writes: parts.writes, commits: [] });
    } catch (error) {
      // One that has an outcome is about another write, which the callback made.
      throw error instanceof FlotillaError && !error.outcome ? error.withOutcome('not-written') : error;
    } finally {
      parts.seal();
    }
    if (parts.count === 0) return { writes: [] };

    const { writes } = await this.send(parts, options).catch((error: unknown) => {
      const [only, ...others] = parts.positions.keys();
      const position = error instanceof FlotillaError && error.code === 'FENCED' ? error.actual : undefined;
      if (position !== undefined && others.length === 0) only?.foundAt(position);
      throw error;
    });
    for (const [assignment, next] of parts.positions) assignment.committedThrough(next);
    return { writes };
  }

  private async send(parts: TransactionParts, options: TransactionOptions): Promise<Results['transact']> {
    const { clock, random } = this.pool.platform;
    const { transactionId, timeoutMs, signal } = options;
    const named = transactionId !== undefined;
    const reused = named ? undefined : this.idleIds.pop();
    const id = reused ?? { transactionId: transactionId ?? randomId(random), sequence: 0, leader: undefined };
    // An earlier call may have failed under a given id, and this one is to be judged afresh.
    const firstAttempt = named ? Math.max(1, clock.wallMs()) : 1;
    const giveUpAtMs = clock.monotonicMs() + (timeoutMs ?? DEFAULT_CALL_TIMEOUT_MS);
    try {
      return await this.pool.scope.within({ timeoutMs, signal }, (scope) =>
        this.persist(scope, parts, id, firstAttempt, giveUpAtMs),
      );
    } finally {
      if (!named) this.idleIds.push({ ...id, sequence: id.sequence + 1 });
    }
  }

  /** Any attempt is safe after any other: the coordinator takes them in turn, and commits at most one. */
  private async persist(
    scope: Scope,
    parts: TransactionParts,
    id: TransactionId,
    firstAttempt: number,
    giveUpAtMs: number,
  ): Promise<Results['transact']> {
    const { pool } = this;
    const { clock, random } = pool.platform;
    let doubtSince: Sent | undefined;
    let cause: FlotillaError | undefined;
    const leftMs = (): number =>
      Math.min(
        scope.remainingMs,
        doubtSince === undefined ? giveUpAtMs - clock.monotonicMs() : MAX_DOUBT_MS - this.sinceMs(doubtSince),
      );
    const final = (error: FlotillaError): FlotillaError =>
      error.withOutcome(doubtSince === undefined ? 'not-written' : 'unknown');

    for (let failures = 0, attempt = firstAttempt; ; failures++, attempt++) {
      const connection = await this.connect(scope, id, leftMs()).catch((error: unknown) => {
        if (!(error instanceof FlotillaError)) throw error;
        throw final(error.code === 'TIMEOUT' ? (pool.failure ?? cause ?? error) : error);
      });
      const subject = pool.tokens?.subjectOn(connection);
      // An id belongs to a subject. Under another, the brokers would not know a retry for one.
      if (doubtSince !== undefined && subject !== doubtSince.subject) {
        const [then, now] = await scope.race(Promise.all([doubtSince.subject, subject])).catch((error) => {
          throw error instanceof FlotillaError ? final(error) : error;
        });
        if (then !== now) throw final(subjectChanged());
        if (subject !== pool.tokens?.subjectOn(connection)) continue;
      }
      if (cause !== undefined && !worthRetrying(leftMs())) throw final(cause);
      const sentAt = { monotonicMs: clock.monotonicMs(), wallMs: clock.wallMs(), subject };
      const timeoutMs = attemptMs(PATIENCE + failures, leftMs());
      try {
        const request = { ...requestFor(parts, id, attempt), timeoutMs };
        const result = await scope.race(connection.call('transact', request));
        this.follow(id, result.leader ?? connection.brokerId, parts);
        return result;
      } catch (error) {
        if (!(error instanceof FlotillaError)) throw error;
        const ended = error === scope.reason;
        const failedThrough = error.attempt ?? 0;
        if (failedThrough >= attempt) doubtSince = undefined;
        else if (ended || leavesDoubt(error)) doubtSince ??= sentAt;
        if (!ended && failedThrough === 0 && error.retryable) {
          pool.blame(connection, error);
          id.leader = undefined;
        }
        // A failure beyond this attempt was an earlier call's.
        if (ended || (!error.retryable && failedThrough <= attempt))
          throw final(explainOldRelease(error, connection, 'transactions'));
        attempt = Math.max(attempt, failedThrough);
        cause = asCause(error);
        pool.events.retry('transaction', error);
      }
      await scope.sleep(Math.min(leftMs(), backoffMs(failures + 1, random)));
      if (!worthRetrying(leftMs()))
        throw final(
          cause ?? pool.failure ?? new FlotillaError('TIMEOUT', 'the token was not renewed in time'),
        );
    }
  }

  private async connect(scope: Scope, { leader }: TransactionId, timeoutMs: number): Promise<Connection> {
    const { pool } = this;
    if (scope.reason !== undefined) throw scope.reason;
    const ready = (leader === undefined ? undefined : pool.toCalmBroker(leader)) ?? pool.any();
    return ready ?? scope.within({ timeoutMs }, (waiting) => pool.acquire(waiting));
  }

  /** The brokers' addresses let the id's next transaction save a hop, and go on when this node dies. */
  private follow(id: TransactionId, leader: number | undefined, { writes }: TransactionParts): void {
    const { pool } = this;
    const nowMs = pool.platform.clock.monotonicMs();
    id.leader = leader;
    if (writes[0] === undefined || nowMs - this.locatedAtMs < MAX_DOUBT_MS) return;
    this.locatedAtMs = nowMs;
    call(pool, 'locateTopic', { name: writes[0].topic }, 'read').then(
      ({ brokers }) => pool.learn(brokers),
      () => undefined,
    );
  }

  /** The monotonic clock may stand still while a laptop sleeps. */
  private sinceMs({ monotonicMs, wallMs }: Moment): number {
    const { clock } = this.pool.platform;
    return Math.max(clock.monotonicMs() - monotonicMs, clock.wallMs() - wallMs);
  }
}

function subjectChanged(): FlotillaError {
  const message =
    "the token's subject changed while the transaction was in doubt, so it cannot be sent again";
  return new FlotillaError('FORBIDDEN', message);
}

function requestFor(parts: TransactionParts, id: TransactionId, attempt: number): Requests['transact'] {
  const commits = [...parts.positions].map(([assignment, next]) => assignment.commitFor(next));
  const acks = [...parts.leases].map(({ queue, receipt }) => ({ queue, receipt }));
  const { transactionId, sequence } = id;
  return { transactionId, sequence, attempt, writes: parts.writes, commits, acks };
}
