import test from 'ava';
import { SASL_AUTHENTICATE, SASL_HANDSHAKE } from '../../../src/api/kafka/tables/cluster.ts';
import type { Claims } from '../../../src/broker/access/access.ts';
import { batchOf, produce, utf8 } from '../../api/kafka/requests.ts';
import { simulateKafka } from '../../api/kafka/sim.ts';
import { values, write } from '../stories.ts';

async function verify(token: string): Promise<Claims> {
  const pinned = { allow: ['write'], topic: 't', key: 'u1' } as const;
  const whole = { allow: ['read', 'write', 'admin'], topic: 't' } as const;
  return { expiresAtMs: Number.MAX_SAFE_INTEGER, grants: [token === 'pinned' ? pinned : whole] };
}

test("a pinned writer can neither take another producer's sequence nor fence it, and its own retries count once", (t) =>
  simulateKafka({ nodes: 1, access: { verify } }, async (cluster) => {
    const [admin, tab, backEnd] = [cluster.json(), cluster.json(), cluster.kafka()];
    await admin.request('auth', { token: 'whole' });
    await admin.request('createTopic', { name: 't' });
    await tab.request('auth', { token: 'pinned' });
    await backEnd.request(SASL_HANDSHAKE, { mechanism: 'PLAIN' });
    await backEnd.request(SASL_AUTHENTICATE, { message: utf8('\0me\0whole') });
    const send = (value: string, sequence: number) =>
      produce(backEnd, batchOf([value], { producerId: 7, epoch: 0, sequence }));
    const pose = (value: string, epoch: number, sequence: number) =>
      write(tab, { key: 'u1', value }, { producerId: 7, epoch, sequence });

    await send('a', 0);
    for (const _ of ['first try', 'retry']) await pose('same sequence', 0, 1);
    await send('b', 1);
    await pose('later epoch', 9, 0);
    await send('c', 2);
    t.deepEqual(values(await admin.readAll('t')), ['a', 'same sequence', 'b', 'later epoch', 'c']);
  }));
