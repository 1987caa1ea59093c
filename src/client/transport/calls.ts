import { FlotillaError } from '../../wire/errors.ts';
import { MAX_TIMEOUT_MS } from '../../wire/limits.ts';
import { checkRequest } from '../../wire/proto-client.ts';
import type { Op, Request, Requests } from '../../wire/requests.ts';
import type { Results } from '../../wire/results.ts';
import { backoffMs } from './backoff.ts';
import type { Connection } from './connection.ts';
import type { Pool } from './pool.ts';
import type { Limits, Scope } from './scope.ts';

export const DEFAULT_CALL_TIMEOUT_MS = 30_000;
const FIRST_ATTEMPT_MS = 2000;
const LONGEST_ATTEMPT_MS = 16_000;
const MAX_MARGIN_MS = 250;

/**
 * A `read` changes nothing. An `idempotent` change may be sent again after a doubtful attempt, and a
 * `once` may not: a second delete could hit a new topic of the same name.
 */
export type Effect = 'read' | 'idempotent' | 'once';

/** Whether the request that failed like this may have been carried out all the same. */
export function leavesDoubt({ outcome, code }: FlotillaError): boolean {
  if (outcome !== undefined) return outcome === 'unknown';
  return code === 'TIMEOUT' || code === 'UNAVAILABLE' || code === 'INTERNAL';
}

/**
 * The `timeoutMs` for one attempt. The first is short, in case this node is the trouble, and each
 * ends a little before the caller gives up, so that the broker's verdict arrives in time.
 */
export function attemptMs(failures: number, remainingMs: number): number {
  const usableMs = remainingMs - Math.min(MAX_MARGIN_MS, remainingMs / 5);
  const wantedMs = Math.min(LONGEST_ATTEMPT_MS, FIRST_ATTEMPT_MS * 2 ** Math.floor(failures / 2));
  return Math.max(1, Math.floor(Math.min(usableMs, wantedMs)));
}

/** After a failure, an attempt this close to the deadline could only turn a refusal into a doubt. */
export function worthRetrying(remainingMs: number): boolean {
  return remainingMs > MAX_MARGIN_MS / 2;
}

/** What a timeout may be blamed on. Not on a token that is being renewed: if that fails, `Pool.failure` says so. */
export function asCause(retryable: FlotillaError): FlotillaError | undefined {
  return retryable.code === 'UNAUTHENTICATED' ? undefined : retryable;
}

/**
 * Tries on one node after another until there is a final answer or `scope` ends.
 * @param first the connection for the first attempt.
 */
export async function persist<Value>(
  pool: Pool,
  scope: Scope,
  effect: Effect,
  attempt: (connection: Connection, timeoutMs: number) => Promise<Value>,
  first?: Connection,
): Promise<Value> {
  let doubtful = false;
  let cause: FlotillaError | undefined;
  for (let failures = 0; ; failures++) {
    let connection: Connection | undefined;
    try {
      connection = (failures === 0 && scope.reason === undefined && first) || (await pool.acquire(scope));
      const { remainingMs } = scope;
      // A change may take long, and cutting it short would only leave it in doubt.
      const patientMs = Math.floor(Math.min(MAX_TIMEOUT_MS, remainingMs - MAX_MARGIN_MS));
      const timeoutMs = Math.max(attemptMs(failures, remainingMs), effect === 'once' ? patientMs : 0);
      return await scope.race(attempt(connection, timeoutMs));
    } catch (error) {
      if (!(error instanceof FlotillaError)) throw error;
      const ended = error === scope.reason;
      if (connection !== undefined) {
        doubtful ||= ended || leavesDoubt(error);
        if (!ended) pool.blame(connection, error);
      }
      if (ended || !error.retryable || (doubtful && effect === 'once')) {
        const final = ended && error.code === 'TIMEOUT' ? (pool.failure ?? cause ?? error) : error;
        if (effect !== 'read') throw final.withOutcome(doubtful ? 'unknown' : 'not-written');
        throw new FlotillaError(final.code, final.message, { ...final, outcome: undefined });
      }
      cause = asCause(error);
      pool.events.retry('request', error);
    }
    await scope.sleep(backoffMs(failures + 1, pool.platform.random));
    if (!worthRetrying(scope.remainingMs)) await scope.sleep(MAX_MARGIN_MS);
  }
}

export async function call<Which extends Op>(
  pool: Pool,
  op: Which,
  fields: Requests[Which],
  effect: Effect,
  { timeoutMs = DEFAULT_CALL_TIMEOUT_MS, signal }: Limits = {},
): Promise<Results[Which]> {
  checkRequest({ id: 1, op, ...fields } as Request);
  return pool.scope.within({ timeoutMs, signal }, (scope) =>
    persist(pool, scope, effect, (connection, attemptTimeoutMs) =>
      connection.call(op, Object.assign({}, fields, { timeoutMs: attemptTimeoutMs })),
    ),
  );
}
