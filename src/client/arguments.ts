// Callers in plain JavaScript get the same coded errors as the protocol gives.
import { FlotillaError } from '../wire/errors.ts';
import { encodeText } from '../wire/text.ts';
import type { Limits } from './transport/scope.ts';

export function invalid(message: string): FlotillaError {
  return new FlotillaError('INVALID_REQUEST', message);
}

/** A misspelt `expectedOffset` must not pass for an unconditional write. */
export function checkNames(value: unknown, known: readonly string[], what: string): void {
  if (typeof value !== 'object' || value === null) throw invalid(`${what} must be an object`);
  for (const name in value) {
    if (!known.includes(name)) throw invalid(`${what} cannot have "${name}", only ${known.join(', ')}`);
  }
}

export function checkWhole(value: number | undefined, name: string, least = 0): void {
  if (value === undefined || (Number.isSafeInteger(value) && value >= least)) return;
  throw invalid(`${name} must be a whole number of at least ${least}, not ${String(value)}`);
}

export function checkLimits({ timeoutMs }: Limits): void {
  if (timeoutMs === undefined || (typeof timeoutMs === 'number' && timeoutMs > 0)) return;
  throw invalid(`timeoutMs must be a number above 0, not ${String(timeoutMs)}`);
}

/** Also checks `timeoutMs`, which every call takes, as it does `signal`. */
export function checkOptions(options: Limits, known: readonly string[], call: string): void {
  checkNames(options, [...known, 'timeoutMs', 'signal'], `the options of ${call}`);
  checkLimits(options);
}

export function toBytes(content: string | Uint8Array): Uint8Array {
  return typeof content === 'string' ? encodeText(content) : content;
}
