// A subscription that stays alive at a broker, with no loop behind it, would keep a member's partitions for ever.
import test from 'ava';
import { Stream } from '../../src/client/subscription/stream.ts';
import { closedError } from '../../src/client/transport/signals.ts';
import { FlotillaError } from '../../src/wire/errors.ts';
import { story } from './stories.ts';

async function joined(client): Promise<Stream> {
  const ignore = (): void => {};
  const request = () => ({ topic: 't', group: 'g', memberId: 'm', sessionTimeoutMs: 2000 });
  const owner = { request, opened: ignore, event: ignore, interrupted: ignore, failed: ignore };
  const stream = new Stream(client.pool, owner, undefined);
  await stream.open({});
  return stream;
}

async function membersLater({ client, cluster }): Promise<unknown[]> {
  await cluster.world.sleep(20_000);
  return (await client.groups.describe('g')).members;
}

test('a member that subscribes again while its unsubscribe is unanswered still leaves', (t) =>
  story({}, async (stage) => {
    const { client, cluster, tap } = stage;
    const stream = await joined(client);
    const [first, node] = [stream.live, tap.subscribedAt];
    node.process.pause();
    const left = stream.unsubscribe();
    client.pool.blame(first.connection, new FlotillaError('UNAVAILABLE', 'it is slow'));
    stream.reopen();
    await cluster.world.until(() => stream.live !== undefined);
    t.not(stream.live.connection, first.connection);
    node.process.resume();
    await left;
    stream.close(closedError('subscription'));

    t.deepEqual(await membersLater(stage), []);
  }));

test('a member that closes between two subscriptions on a sound connection leaves', (t) =>
  story({}, async (stage) => {
    const stream = await joined(stage.client);
    stream.reopen();
    stream.close(closedError('subscription'));

    t.deepEqual(await membersLater(stage), []);
  }));
