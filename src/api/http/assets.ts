import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { extname, join, sep } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { errnoOf } from '../../platform/disk.ts';
import { respond } from './respond.ts';

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.map': 'application/json',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
};

// Records are strangers' text, shown beside an operator's token. Nothing inline runs, and nothing
// is loaded from elsewhere. The brokers' addresses are not known ahead, hence any WebSocket.
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self' ws: wss:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

interface Asset {
  readonly type: string;
  readonly tag: string;
  readonly plain: Buffer;
  readonly gzipped: Buffer;
}

/** The console and the browser library. A request picks from a list, and never names a file. */
export class Assets {
  private readonly folder: string;
  private loading: Promise<Map<string, Asset>> | undefined;

  constructor(folder: string) {
    this.folder = folder;
  }

  /** False if there is nothing at `path`. */
  async serve(path: string, request: IncomingMessage, response: ServerResponse): Promise<boolean> {
    this.loading ??= load(this.folder).catch((error: unknown) => {
      this.loading = undefined;
      throw error;
    });
    const asset = (await this.loading).get(path.endsWith('/') ? `${path}index.html` : path);
    if (asset === undefined) return false;
    const headers = {
      'content-type': asset.type,
      'cache-control': 'no-cache',
      etag: asset.tag,
      vary: 'accept-encoding',
      'content-security-policy': CONTENT_SECURITY_POLICY,
      'referrer-policy': 'no-referrer',
      // A page on any origin may import the library. Whether it may connect is decided at the upgrade.
      'access-control-allow-origin': '*',
    };
    if (request.headers['if-none-match'] === asset.tag) response.writeHead(304, headers).end();
    else if (!request.headers['accept-encoding']?.includes('gzip'))
      respond(response, 200, asset.plain, headers);
    else respond(response, 200, asset.gzipped, { ...headers, 'content-encoding': 'gzip' });
    return true;
  }
}

async function load(folder: string): Promise<Map<string, Asset>> {
  const names = await readdir(folder, { recursive: true }).catch((error: unknown) => {
    if (errnoOf(error) === 'ENOENT') return [];
    throw error;
  });
  const assets = new Map<string, Asset>();
  for (const name of names) {
    const type = TYPES[extname(name)];
    if (type === undefined) continue;
    const plain = await readFile(join(folder, name));
    const tag = `W/"${createHash('sha256').update(plain).digest('base64url')}"`;
    assets.set(`/${name.replaceAll(sep, '/')}`, { type, tag, plain, gzipped: await promisify(gzip)(plain) });
  }
  return assets;
}
