import { once } from 'node:events';
import { createServer } from 'node:http';
import test from 'ava';
import { WebSocket, WebSocketServer } from 'ws';
import { acceptedSocket } from '../../src/platform/node/message-socket.ts';
import { listenOn, nodeNetwork } from '../../src/platform/node/network.ts';

const ignore = (): void => {};
/** More than the operating system buffers, so that all later writes wait. */
const PLUG_BYTES = 32 << 20;

async function pluggedPair(t) {
  const sockets = new WebSocketServer({ noServer: true, autoPong: false });
  const server = createServer();
  const client = new WebSocket(`ws://${await listenOn(server, '127.0.0.1:0')}`);
  t.teardown(() => server.close(client.terminate()));
  const opened = once(client, 'open');
  const [request, transport, head] = await once(server, 'upgrade');
  const webSocket = await new Promise((accept) => sockets.handleUpgrade(request, transport, head, accept));
  const socket = acceptedSocket(webSocket, transport);
  await opened;
  client.pause();
  socket.send([new Uint8Array(PLUG_BYTES)]);
  return { client, socket };
}

test('short frames that wait count for the memory that they hold, until they are read', async (t) => {
  const { client, socket } = await pluggedPair(t);
  const drained = new Promise((drain) => socket.listen({ message: ignore, close: ignore, drain }));
  const before = socket.bufferedBytes;
  for (let count = 0; count < 500; count++) {
    socket.send('é');
    socket.send([new Uint8Array(2)]);
  }
  t.is(socket.bufferedBytes - before, 1_000 * (4 + 512));
  client.resume();
  await drained;
  t.is(socket.bufferedBytes, 0);
});

test('pongs do not pile up for a client that does not read, and its latest ping is answered', async (t) => {
  const { client, socket } = await pluggedPair(t);
  const arrived = new Promise((message) => socket.listen({ message, close: ignore }));
  for (let count = 1; count <= 5_000; count++) client.ping(String(count));
  client.send('that was all');
  await arrived;
  let pongs = 0;
  client.resume();
  await new Promise((done) =>
    client.on('pong', (data) => {
      pongs++;
      if (String(data) === '5000') done();
    }),
  );
  t.is(pongs, 17);
});

test('short writes that wait on a byte socket count for the memory that they hold', async (t) => {
  const network = nodeNetwork();
  const listener = await network.listen('127.0.0.1:0', (accepted) => t.teardown(() => accepted.close()));
  t.teardown(() => listener.close());
  const socket = network.dial(listener.address);
  socket.write([new Uint8Array(PLUG_BYTES)]);
  const before = socket.bufferedBytes;
  for (let count = 0; count < 1_000; count++) socket.write([new Uint8Array(4)]);
  t.is(socket.bufferedBytes - before, 1_000 * (4 + 256));
  socket.close();
});
