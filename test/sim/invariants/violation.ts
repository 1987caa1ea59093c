/** A rule that the simulator holds the cluster to was broken. Failures with one `rule` count as alike. */
export class Violation extends Error {
  override readonly name = 'Violation';

  constructor(
    readonly rule: string,
    details: object | string,
  ) {
    super(`${rule}: ${typeof details === 'string' ? details : JSON.stringify(details)}`);
  }
}
