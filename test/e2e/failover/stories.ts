/** What must hold when real processes die, told once for every kind of client. */
import test, { type ExecutionContext } from 'ava';
import { eventually } from '../../../scripts/support/eventually.ts';
import { type Cluster, startCluster } from '../../../src/tools/cluster/index.ts';
import { History, type TopicHistory } from '../../history/history.ts';
import type { OpenUser, User } from './user.ts';

const PATIENCE_MS = 60_000;
const STRIDE = 30;

/** One user for each node, each writing to and following the same partition. */
class Crowd {
  private readonly history = new History();
  private readonly seen: TopicHistory;
  private readonly users: User[] = [];
  private readonly acknowledged = [0, 0, 0];
  private readonly received = [0, 0, 0];
  private readonly followers: Promise<void>[] = [];
  private writers: Promise<void>[] = [];
  private writing = false;
  private sent = 0;

  constructor(private readonly topic: string) {
    this.seen = this.history.topic(topic);
  }

  async open({ servers }: Cluster, openUser: OpenUser): Promise<void> {
    for (const first of servers.keys()) {
      this.users.push(await openUser([...servers.slice(first), ...servers.slice(0, first)], this.topic));
    }
    await this.user(0).create();
    for (const [number, user] of this.users.entries()) {
      const reader = this.seen.reader(`follower ${number}`, 0);
      const following = user.follow((offset, value) => {
        reader.record(offset, value);
        this.received[number] = offset + 1;
      });
      this.followers.push(following);
    }
  }

  user(number: number): User {
    return this.users[number] as User;
  }

  async write(number: number, timeoutMs = PATIENCE_MS): Promise<void> {
    const id = `record ${++this.sent}`;
    const write = this.history.send({ topic: this.topic, producer: `user ${number}`, records: [{ id }] });
    try {
      write.acknowledged({ partition: 0, offset: await this.user(number).produce(id, timeoutMs) });
      this.acknowledged[number] = (this.acknowledged[number] ?? 0) + 1;
    } catch (error) {
      write.failed((error as { outcome?: string }).outcome);
      throw error;
    }
  }

  startWriting(): void {
    this.writing = true;
    this.writers = this.users.map(async (_, number) => {
      while (this.writing) await this.write(number);
    });
  }

  async stopWriting(): Promise<void> {
    this.writing = false;
    await Promise.all(this.writers);
  }

  /** Waits until every user has had some more writes acknowledged. */
  async stride(): Promise<void> {
    const goals = this.acknowledged.map((count) => count + STRIDE);
    const reached = (): boolean => goals.every((goal, number) => (this.acknowledged[number] ?? 0) >= goal);
    await Promise.race([eventually('more acknowledgements', reached), ...this.writers, ...this.followers]);
  }

  leader(): Promise<number> {
    return eventually('a leader', async () => (await this.user(0).describe()).partitions[0]?.leader);
  }

  async inSync(): Promise<void> {
    await eventually(
      'three replicas in sync',
      async () => (await this.user(0).describe()).partitions[0]?.inSync.length === 3,
    );
  }

  async verify(t: ExecutionContext): Promise<void> {
    await this.stopWriting();
    let end = 0;
    for (const [number, user] of this.users.entries()) {
      const reader = this.seen.reader(`final ${number}`, 0, { final: true });
      await user.readToEnd((offset, value) => reader.record(offset, value));
      reader.finished();
      end = Math.max(end, reader.position ?? 0);
    }
    const caughtUp = eventually('every follower at the end', () =>
      this.received.every((next) => next >= end),
    );
    await Promise.race([caughtUp, ...this.followers]);
    const { anomalies, totals } = this.history.check();
    t.deepEqual(anomalies, []);
    t.true(totals.acknowledged > 0);
  }

  async close(): Promise<void> {
    this.writing = false;
    await Promise.all(this.users.map((user) => user.close()));
  }
}

export function tellFailoverStories(openUser: OpenUser): void {
  let cluster: Cluster;
  let topics = 0;
  test.before(async () => {
    cluster = await startCluster({ nodes: 3 });
  });
  test.after.always(() => cluster?.close());

  const story = (title: string, tell: (t: ExecutionContext, crowd: Crowd) => Promise<void>): void =>
    test.serial(title, async (t) => {
      await cluster.startAll();
      const crowd = new Crowd(`story-${++topics}`);
      t.teardown(() => crowd.close());
      await crowd.open(cluster, openUser);
      await tell(t, crowd);
      await crowd.verify(t);
    });

  story(
    'a leader killed amid writes loses, repeats and reorders nothing, for writers or subscribers',
    async (_, crowd) => {
      crowd.startWriting();
      await crowd.stride();
      await cluster.kill(await crowd.leader());
      await crowd.stride();
    },
  );

  story('all three nodes killed amid writes come back with every acknowledged record', async (_, crowd) => {
    crowd.startWriting();
    await crowd.stride();
    await Promise.all(cluster.nodes.map(({ id }) => cluster.kill(id)));
    await cluster.startAll();
    await crowd.stride();
  });

  story('with two nodes down no write is acknowledged, and with one back writes go on', async (t, crowd) => {
    const leader = await crowd.leader();
    await crowd.write(leader - 1);
    const others = cluster.nodes.map(({ id }) => id).filter((id) => id !== leader);
    await Promise.all(others.map((id) => cluster.kill(id)));
    const error = await t.throwsAsync(crowd.write(leader - 1, 1500));
    t.regex(String((error as { outcome?: string }).outcome), /^(unknown|not-written)$/);

    await cluster.start(others[0] as number);
    await crowd.write(leader - 1);
  });

  story('a node that returns catches up, and can stand in for another', async (_, crowd) => {
    await crowd.inSync();
    await cluster.kill(3);
    crowd.startWriting();
    await crowd.stride();
    await crowd.stopWriting();
    await cluster.start(3);
    await crowd.inSync();

    await cluster.kill(1);
    crowd.startWriting();
    await crowd.stride();
  });
}
