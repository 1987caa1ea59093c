/** A member of a consumer group, in a process of its own so that it can be killed and frozen. */
import { once } from 'node:events';
import { connect, FlotillaError } from '../../src/index.ts';
import { idOfConsumed } from './records.ts';

export interface MemberOrders {
  readonly servers: string[];
  readonly topic: string;
  readonly group: string;
  readonly sessionTimeoutMs: number;
}

interface Hold {
  readonly partition: number;
  readonly epoch: number;
}

export type MemberReport =
  | (Hold & { readonly kind: 'assigned'; readonly offset: number })
  /** It waits for an answer and then commits them, so that the history knows of a commit before it is sent. */
  | (Hold & {
      readonly kind: 'handled';
      readonly records: readonly (readonly [offset: number, id: string])[];
    })
  | { readonly kind: 'committed' | 'fenced' };

const REFUSALS = ['FENCED', 'UNAVAILABLE', 'TIMEOUT'];

function report(message: MemberReport): void {
  process.send?.(message);
}

process.once('disconnect', () => process.exit(1));
const { servers, topic, group, sessionTimeoutMs }: MemberOrders = JSON.parse(process.argv[2] ?? '');
const timeoutMs = 600_000;
const client = await connect({ servers, timeoutMs });
const subscription = await client.subscribe(topic, {
  group,
  sessionTimeoutMs,
  timeoutMs,
  autoCommit: false,
  onAssign: ({ partition, epoch, offset }) => report({ kind: 'assigned', partition, epoch, offset }),
});

for await (const records of subscription.batches()) {
  const last = records.at(-1);
  if (!last) continue;
  const handled = records.map((record) => [record.offset, idOfConsumed(record)] as const);
  report({ kind: 'handled', partition: last.partition, epoch: last.epoch ?? 0, records: handled });
  await once(process, 'message');
  try {
    await subscription.commit(last);
    report({ kind: 'committed' });
  } catch (error) {
    if (!(error instanceof FlotillaError && REFUSALS.includes(error.code))) throw error;
    if (error.code === 'FENCED') report({ kind: 'fenced' });
  }
}
