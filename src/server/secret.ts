// One secret makes two keys, and neither can be turned into the other or back into the secret. So
// a back end that is given the signing key can make any token, but cannot pose as a broker.
import { createHmac, randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { errnoOf } from '../platform/disk.ts';
import { messageOf, StartupError } from './errors.ts';

const MIN_SECRET_BYTES = 32;

export async function createSecretFile(path: string): Promise<void> {
  try {
    await writeFile(path, `${randomBytes(MIN_SECRET_BYTES).toString('hex')}\n`, { flag: 'wx', mode: 0o600 });
  } catch (error) {
    const problem =
      errnoOf(error) === 'EEXIST' ? 'it exists, and a cluster may depend on it' : messageOf(error);
    throw new StartupError(`cannot create the secret file ${path}: ${problem}`);
  }
}

/** White space at either end does not count, since editors and secret stores add and drop it. */
export async function readSecretFile(path: string): Promise<Uint8Array> {
  const content = await readFile(path, 'latin1').catch((error: unknown) => {
    throw new StartupError(`cannot read the secret file ${path}: ${messageOf(error)}`);
  });
  const secret = Buffer.from(content.trim(), 'latin1');
  if (secret.length >= MIN_SECRET_BYTES) return secret;
  throw new StartupError(
    `the secret in ${path} has ${secret.length} bytes and needs ${MIN_SECRET_BYTES}: make one with "flotilla token secret FILE"`,
  );
}

function derive(secret: Uint8Array, purpose: string): Buffer {
  return createHmac('sha256', secret).update(purpose).digest();
}

export function peerKey(secret: Uint8Array): Uint8Array {
  return derive(secret, 'flotilla peer key 1');
}

/** The HS256 key is this text itself, so that any JWT library takes it as it is. */
export function signingKey(secret: Uint8Array): string {
  return derive(secret, 'flotilla token key 1').toString('hex');
}
