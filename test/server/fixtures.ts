// Real servers inside the test's own process, on free ports and temporary folders.
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import * as http from 'node:http';
import * as https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as pause } from 'node:timers/promises';
import type { ExecutionContext } from 'ava';
import { type ClientOptions, WebSocket } from 'ws';
import { nodeClientPlatform } from '../../src/platform/node/client-platform.ts';
import type { DialOptions } from '../../src/platform/node/message-socket.ts';
import { type Grant, type Server, type ServerOptions, startServer } from '../../src/server.ts';
import { JsonClient } from '../sim/json-client.ts';
import type { SimProcess } from '../sim/platform/index.ts';

const PATIENCE_MS = 60_000;

export const FREE_PORTS = { listen: '127.0.0.1:0', peerListen: '127.0.0.1:0', logLevel: 'silent' } as const;

export const EVERYTHING: readonly Grant[] = [{ topic: '*' }, { group: '*' }, { cluster: true }].map(
  (resource) => ({
    allow: ['read', 'write', 'admin'],
    ...resource,
  }),
);

export async function temporaryFolder(t: ExecutionContext): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'flotilla-test-'));
  t.teardown(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** Asks again until the answer is truthy. */
export async function eventually<Value>(
  what: string,
  ask: () => Value | Promise<Value>,
): Promise<NonNullable<Value>> {
  for (const deadlineMs = performance.now() + PATIENCE_MS; performance.now() < deadlineMs; await pause(20)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`gave up waiting until ${what}`);
}

export interface HttpAnswer {
  readonly status: number | undefined;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: string;
}

export async function get(
  serverUrl: string,
  path: string,
  options: https.RequestOptions = {},
): Promise<HttpAnswer> {
  const url = serverUrl.replace(/^ws/, 'http');
  const request = (url.startsWith('https') ? https : http).get(url, { path, agent: false, ...options });
  const [response]: http.IncomingMessage[] = await once(request, 'response');
  return {
    status: response?.statusCode,
    headers: response?.headers ?? {},
    body: response ? await text(response) : '',
  };
}

export async function untilReady(url: string, options: https.RequestOptions = {}): Promise<void> {
  await eventually(
    `${url} is ready`,
    async () => (await get(url, '/readyz', options).catch(() => undefined))?.status === 200,
  );
}

/** Listens, but may not be ready yet. */
export async function launch(t: ExecutionContext, options: ServerOptions = {}): Promise<Server> {
  const server = await startServer({
    ...FREE_PORTS,
    dataPath: options.dataPath ?? (await temporaryFolder(t)),
    ...options,
  });
  t.teardown(() => server.stop());
  return server;
}

export async function serve(t: ExecutionContext, options: ServerOptions = {}): Promise<Server> {
  const server = await launch(t, options);
  await untilReady(server.url);
  return server;
}

export function jsonClient(t: ExecutionContext, url: string, tls?: DialOptions): JsonClient {
  const process = { platform: nodeClientPlatform(tls), soon: queueMicrotask };
  const client = new JsonClient(process as unknown as SimProcess, url);
  t.teardown(() => client.close());
  return client;
}

/** Rejects with "Unexpected server response: STATUS" if the upgrade is refused. */
export async function openSocket(
  t: ExecutionContext,
  url: string,
  protocols: string[] = [],
  options: ClientOptions = {},
): Promise<WebSocket> {
  const socket = new WebSocket(url, protocols, options);
  await once(socket, 'open');
  t.teardown(() => socket.terminate());
  return socket.on('error', () => socket.terminate());
}

export function closeCode(socket: WebSocket): Promise<number> {
  return new Promise((resolve) => socket.once('close', resolve));
}

export async function exchange(socket: WebSocket, frame: string | Uint8Array): Promise<unknown> {
  socket.send(frame);
  return JSON.parse(String((await once(socket, 'message'))[0]));
}
