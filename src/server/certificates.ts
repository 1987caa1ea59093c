import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { Emitter } from '../platform/emitter.ts';
import type { Certificates } from '../platform/node/network.ts';
import type { Logger } from '../platform/observe.ts';
import { messageOf, StartupError } from './errors.ts';

// Files are read again and compared. A watch misses the swapped links that secret stores use.
const RELOAD_MS = 2_000;

export interface CertificatePaths {
  readonly tlsCert: string;
  readonly tlsKey: string;
  readonly tlsCa?: string;
}

type Pem = Certificates['current'];

/** Follows the files on disk. Until they form a valid pair again, the last valid one stays in use. */
export class CertificateFiles implements Certificates {
  current: Pem;
  readonly changed = new Emitter();
  private readonly timer: NodeJS.Timeout;
  private lastProblem: string | undefined;

  static async open(paths: CertificatePaths, logger: Logger): Promise<CertificateFiles> {
    try {
      return new CertificateFiles(paths, logger, checked(await readPem(paths)));
    } catch (error) {
      throw new StartupError(
        `cannot use the TLS files ${paths.tlsCert} and ${paths.tlsKey}: ${messageOf(error)}`,
      );
    }
  }

  private constructor(paths: CertificatePaths, logger: Logger, current: Pem) {
    this.current = current;
    this.timer = setInterval(() => void this.reload(paths, logger), RELOAD_MS).unref();
  }

  get expiresAtMs(): number {
    return Date.parse(new X509Certificate(this.current.cert).validTo);
  }

  close(): void {
    clearInterval(this.timer);
  }

  private async reload(paths: CertificatePaths, logger: Logger): Promise<void> {
    try {
      const pem = await readPem(paths);
      if (!isDeepStrictEqual(pem, this.current)) {
        this.current = checked(pem);
        this.changed.emit();
        logger.info({ expiresAt: new Date(this.expiresAtMs).toISOString() }, 'loaded new TLS certificates');
      }
      this.lastProblem = undefined;
    } catch (error) {
      const reason = messageOf(error);
      if (reason !== this.lastProblem) logger.warn({ reason }, 'keeping the old TLS certificates');
      this.lastProblem = reason;
    }
  }
}

async function readPem({ tlsCert, tlsKey, tlsCa }: CertificatePaths): Promise<Pem> {
  const [cert, key] = await Promise.all([readFile(tlsCert), readFile(tlsKey)]);
  return tlsCa === undefined ? { cert, key } : { cert, key, ca: await readFile(tlsCa) };
}

function checked(pem: Pem): Pem {
  // OpenSSL takes a file with no certificate in it for an authority that has signed nothing.
  if (pem.ca !== undefined && !pem.ca.includes('-----END CERTIFICATE-----')) {
    throw new Error('the --tls-ca file holds no certificate');
  }
  createSecureContext(pem);
  return pem;
}
