import { randomUUID } from 'node:crypto';
import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify, SignJWT } from 'jose';
import type { Claims } from '../broker/access/access.ts';
import { type Grant, readGrants } from '../broker/access/grants.ts';
import type { Logger } from '../platform/observe.ts';
import { FlotillaError } from '../wire/errors.ts';
import { messageOf } from './errors.ts';
import { signingKey } from './secret.ts';

const PUBLIC_KEY_ALGORITHMS = [
  'RS256',
  'RS384',
  'RS512',
  'PS256',
  'PS384',
  'PS512',
  'ES256',
  'ES384',
  'ES512',
  'EdDSA',
  'Ed25519',
];
const JWKS_TIMEOUT_MS = 3_000;
/** For `nbf`, from a signer whose clock is ahead. Expiry is exact: the broker checks it again. */
const CLOCK_TOLERANCE_SECONDS = 30;

export interface TokenRequest {
  readonly subject?: string;
  readonly ttlSeconds: number;
  readonly grants: readonly Grant[];
}

export interface NewToken {
  readonly token: string;
  readonly id: string;
  /** In milliseconds. */
  readonly expiresAt: number;
}

/** Throws `INVALID_REQUEST` for grants that no broker would accept. */
export async function createToken(
  secret: Uint8Array,
  { subject, ttlSeconds, grants }: TokenRequest,
): Promise<NewToken> {
  const id = randomUUID();
  // To the millisecond, so that a token made just after its subject was revoked is good.
  const iat = Date.now() / 1000;
  const exp = Math.ceil(iat + ttlSeconds);
  const token = await new SignJWT({ sub: subject, jti: id, iat, exp, grants: readGrants(grants) })
    .setProtectedHeader({ alg: 'HS256', typ: 'JWT' })
    .sign(Buffer.from(signingKey(secret)));
  return { token, id, expiresAt: exp * 1000 };
}

export interface TokenSources {
  readonly secret?: Uint8Array;
  readonly jwksUrl?: string;
  /** What tokens from the JWKS must name, since its keys may also sign for other services. */
  readonly jwtIssuer?: string;
  readonly jwtAudience?: string;
}

/** HS256 goes to the secret's key and nothing else does, so a public key can never serve as a shared one. */
export function tokenVerifier(sources: TokenSources, logger: Logger): (token: string) => Promise<Claims> {
  const { secret, jwksUrl, jwtIssuer, jwtAudience } = sources;
  const shared = secret && Buffer.from(signingKey(secret));
  const published = jwksUrl === undefined ? undefined : publishedKeys(jwksUrl, logger);
  const algorithms = [...(shared ? ['HS256'] : []), ...(published ? PUBLIC_KEY_ALGORITHMS : [])];
  const keyFor: JWTVerifyGetKey = (header, token) => {
    const key = header.alg === 'HS256' ? shared : published?.(header, token);
    if (key === undefined) throw new Error('no key suits its algorithm');
    return key;
  };

  return async (token) => {
    try {
      const options = { algorithms, requiredClaims: ['exp'], clockTolerance: CLOCK_TOLERANCE_SECONDS };
      const { payload, protectedHeader } = await jwtVerify(token, keyFor, options);
      if (protectedHeader.alg !== 'HS256') {
        if (jwtIssuer !== undefined && payload.iss !== jwtIssuer) throw new Error('it has another issuer');
        if (jwtAudience !== undefined && ![payload.aud].flat().includes(jwtAudience)) {
          throw new Error('it is for another audience');
        }
      }
      return claimsOf(payload);
    } catch (error) {
      if (error instanceof FlotillaError && error.retryable) throw error;
      if (error instanceof errors.JWTExpired)
        throw new FlotillaError('UNAUTHENTICATED', 'the token has expired');
      throw new FlotillaError('UNAUTHENTICATED', `the token is not valid: ${messageOf(error)}`);
    }
  };
}

function publishedKeys(jwksUrl: string, logger: Logger): JWTVerifyGetKey {
  const keys = createRemoteJWKSet(new URL(jwksUrl), { timeoutDuration: JWKS_TIMEOUT_MS });
  return (header, token) =>
    keys(header, token).catch((error: unknown) => {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys)
        throw error;
      // The token may well be good, and a client must not give up on it.
      logger.warn({ reason: messageOf(error) }, 'cannot fetch the JWKS');
      throw new FlotillaError('UNAVAILABLE', 'this node cannot fetch the keys that sign tokens');
    });
}

function claimsOf({ jti, sub, iat, exp = 0, grants }: JWTPayload): Claims {
  if (![jti, sub].every((claim) => claim === undefined || typeof claim === 'string')) {
    throw new Error('"jti" and "sub" must be text');
  }
  return {
    id: jti,
    subject: sub,
    issuedAtMs: iat === undefined ? undefined : Math.round(iat * 1000),
    expiresAtMs: Math.min(Math.floor(exp * 1000), Number.MAX_SAFE_INTEGER),
    grants: readGrants(grants),
  };
}
