/** The code itself is wrong. Never caught: carrying on could destroy acknowledged records. */
export class InvariantError extends Error {
  override readonly name = 'InvariantError';

  constructor(rule: string, details: object = {}) {
    super(`invariant broken: ${rule} ${JSON.stringify(details)}`);
  }
}
