import { errnoOf } from '../disk.ts';
import type { Closure } from '../sockets.ts';

export function closureOf(error: Error): Closure {
  // A name with several addresses fails with one error for each, and no message of its own.
  const attempts: Error[] = error instanceof AggregateError ? error.errors : [error];
  const refused = attempts.every((attempt) => errnoOf(attempt) === 'ECONNREFUSED');
  return {
    cause: refused ? 'refused' : 'failed',
    message: attempts.map(({ message }) => message).join('; '),
  };
}
