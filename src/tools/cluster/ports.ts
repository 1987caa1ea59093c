import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// Below the range that systems lend to outgoing connections, one of which could otherwise take the
// port of a node that is restarting.
const FIRST_PORT = 10_000;
const END_PORT = 32_000;
const MAX_ATTEMPTS = 200;

export function isPortFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer();
    server.once('error', () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}

/** A port that is free now and not among `taken`, to which it is added. */
export async function claimFreePort(taken = new Set<number>()): Promise<number> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const port = randomInt(FIRST_PORT, END_PORT);
    if (taken.has(port)) continue;
    taken.add(port);
    if (await isPortFree(port)) return port;
  }
  throw new Error(`Found no free port on ${LOOPBACK} from ${FIRST_PORT} to ${END_PORT}.`);
}
