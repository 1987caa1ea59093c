import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'node:tls';
import test, { type ExecutionContext } from 'ava';
import { parseAddress } from '../../src/platform/address.ts';
import { type Logger, silentLogger } from '../../src/platform/observe.ts';
import { CertificateFiles } from '../../src/server/certificates.ts';
import { NodeServer } from '../../src/server/node-server.ts';
import { settle } from '../../src/server/options.ts';
import { createSecretFile, readSecretFile, type ServerOptions, signingKey } from '../../src/server.ts';
import { claimFreePort } from '../../src/tools/cluster/ports.ts';
import { Authority } from './authority.ts';
import { eventually, FREE_PORTS, jsonClient, launch, temporaryFolder, untilReady } from './fixtures.ts';

const freeAddress = async (): Promise<string> => `127.0.0.1:${await claimFreePort()}`;

async function nameAt(address: string, ca: string): Promise<unknown> {
  const socket = connect({ ...parseAddress(address), ca });
  await once(socket, 'secureConnect');
  const { subject } = socket.getPeerCertificate();
  socket.destroy();
  return subject.CN;
}

test('every listener speaks TLS, and takes a new certificate without closing a connection', async (t) => {
  const authority = new Authority();
  const ca = authority.certificate;
  const folder = await temporaryFolder(t);
  const peerListen = await freeAddress();
  const server = await launch(t, {
    ...(await authority.issue(folder, 'first')),
    peerListen,
    kafkaListen: '127.0.0.1:0',
  });
  await untilReady(server.url, { ca });
  const names = (): Promise<unknown[]> =>
    Promise.all(
      [new URL(server.url).host, peerListen, String(server.kafkaAddress)].map((address) =>
        nameAt(address, ca),
      ),
    );
  t.regex(server.url, /^wss:/);
  t.deepEqual(await names(), ['first', 'first', 'first']);
  const client = jsonClient(t, server.url, { ca });
  await client.request('ping');

  await authority.issue(folder, 'second');
  await eventually('all have the new certificate', async () =>
    (await names()).every((name) => name === 'second'),
  );
  await t.notThrowsAsync(client.request('ping'));
});

test('files that do not form a pair leave the old certificate in use', async (t) => {
  const paths = await new Authority().issue(await temporaryFolder(t), 'good');
  const warnings: string[] = [];
  const files = await CertificateFiles.open(paths, {
    ...silentLogger,
    warn: (_, message) => warnings.push(message),
  });
  t.teardown(() => files.close());
  const before = files.current;
  await writeFile(paths.tlsKey, 'half written');
  t.is(await eventually('it notices', () => warnings[0]), 'keeping the old TLS certificates');
  t.is(files.current, before);
});

interface Candidate extends ServerOptions {
  readonly secret?: Uint8Array;
}

/** Whether two founders with these credentials form a cluster, or one of them turns the other away. */
async function found(t: ExecutionContext, ...candidates: Candidate[]): Promise<'founded' | 'refused'> {
  const peers = new Map([
    [1, await freeAddress()],
    [2, await freeAddress()],
  ]);
  let refused = false;
  const note = (fields: object): void => {
    refused ||= /secret|certificate|prove|signature/i.test(JSON.stringify(fields));
  };
  const logger: Logger = { ...silentLogger, info: note, warn: note, error: note };
  const servers: NodeServer[] = [];
  for (const [at, { secret, ...options }] of candidates.entries()) {
    const { tlsCert, tlsKey, tlsCa } = options;
    const certificates =
      tlsCert && tlsKey ? await CertificateFiles.open({ tlsCert, tlsKey, tlsCa }, logger) : undefined;
    const place = {
      nodeId: at + 1,
      peers,
      peerListen: peers.get(at + 1),
      dataPath: await temporaryFolder(t),
    };
    const server = new NodeServer(
      settle({ ...FREE_PORTS, ...place, ...options }),
      { secret, certificates },
      logger,
    );
    await server.start();
    t.teardown(() => server.stop());
    servers.push(server);
  }
  const founded = (): boolean => servers.some(({ broker }) => broker?.host.clusterId !== undefined);
  await eventually('the two have met', () => refused || founded());
  return founded() ? 'founded' : 'refused';
}

test('the secret admits a peer, and the key that signs tokens does not', async (t) => {
  const path = join(await temporaryFolder(t), 'secret');
  await createSecretFile(path);
  await t.throwsAsync(createSecretFile(path), { message: /it exists/ });
  const secret = await readSecretFile(path);
  t.is(await found(t, { secret }, { secret }), 'founded');
  t.is(await found(t, { secret }, { secret: Buffer.from(signingKey(secret)) }), 'refused');
  t.is(await found(t, { secret }, {}), 'refused');
});

test("the authority's certificate admits a peer, and another's does not", async (t) => {
  const [ours, theirs] = [new Authority(), new Authority()];
  const issue = async (authority: Authority) => authority.issue(await temporaryFolder(t), 'node');
  const member = await issue(ours);
  t.is(await found(t, member, await issue(ours)), 'founded');
  t.is(await found(t, member, { ...(await issue(theirs)), tlsCa: member.tlsCa }), 'refused');
});
