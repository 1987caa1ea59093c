import { FlotillaError } from '../../wire/errors.ts';

const SCHEMES = new Map([
  ['ws:', 'ws:'],
  ['wss:', 'wss:'],
  ['http:', 'ws:'],
  ['https:', 'wss:'],
]);

/** The WebSocket URL for a `ws`, `wss`, `http` or `https` URL or a bare `host:port`. */
export function socketUrl(address: string): string | undefined {
  try {
    const url = new URL(address.includes('://') ? address : `ws://${address}`);
    const scheme = SCHEMES.get(url.protocol);
    if (scheme === undefined) return undefined;
    return `${scheme}//${url.host}${url.pathname === '/' ? '' : url.pathname}${url.search}`;
  } catch {
    return undefined;
  }
}

/** Each entry may itself be a list, separated by commas. */
export function serverUrls(servers: string | readonly string[]): string[] {
  const addresses = [servers]
    .flat()
    .flatMap((entry) => (typeof entry === 'string' ? entry.split(',') : ['']));
  const urls = addresses.map((address) => {
    const url = socketUrl(address.trim());
    if (url !== undefined) return url;
    throw new FlotillaError(
      'INVALID_REQUEST',
      `"${address}" is not a server address like ws://127.0.0.1:7400`,
    );
  });
  if (urls.length === 0) throw new FlotillaError('INVALID_REQUEST', 'servers must name at least one address');
  return [...new Set(urls)];
}
