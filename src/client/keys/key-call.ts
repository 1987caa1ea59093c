import type { Requests } from '../../wire/requests.ts';
import type { Results } from '../../wire/results.ts';
import { noKeysInOldRelease } from '../arguments.ts';
import { persist } from '../transport/calls.ts';
import type { Pool } from '../transport/pool.ts';
import type { Scope } from '../transport/scope.ts';

/** Asks `leader` first, which saves a hop, and then any node. The caller has checked the fields. */
export function keyCall<Which extends 'getKey' | 'readKey' | 'listKeys'>(
  { pool, scope, leader }: { pool: Pool; scope: Scope; leader: number },
  op: Which,
  fields: Requests[Which],
): Promise<Results[Which]> {
  return persist(
    pool,
    scope,
    'read',
    (connection, timeoutMs) => {
      if (connection.level === undefined) throw noKeysInOldRelease(connection.url);
      return connection.call(op, Object.assign({}, fields, { timeoutMs }));
    },
    pool.toCalmBroker(leader),
  );
}
