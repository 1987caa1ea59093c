/**
 * A majority with an old folder in it. Of three nodes one is `behind`, and misses some records. All
 * stop, the folder of the `restored` one is put back from a copy, and those two go on alone. Then the
 * `intact` one returns. No cluster can keep both histories, so this is judged by rules of its own.
 */

import { partitionGroupId } from '../../../src/broker/core/group-ids.ts';
import { DamageError } from '../../../src/log/errors.ts';
import { openStore } from '../../../src/log/store.ts';
import type { Store } from '../../../src/log/types.ts';
import type { BrokerPlatform } from '../../../src/platform/platform.ts';
import { forgetPeers } from '../../../src/replication/cluster/disk-history.ts';
import { ClusterError } from '../../../src/replication/errors.ts';
import type { RaftReplica } from '../../../src/replication/groups/raft-replica.ts';
import { forceRecovery } from '../../../src/replication/recovery.ts';
import type { GroupId } from '../../../src/replication/types.ts';
import { FlotillaError } from '../../../src/wire/errors.ts';
import type { Op } from '../../../src/wire/requests.ts';
import type { ClusterDescription } from '../../../src/wire/results.ts';
import type { SimCluster } from '../cluster.ts';
import { Histories } from '../invariants/histories.ts';
import { asRaftReplica } from '../invariants/monitor.ts';
import { Violation } from '../invariants/violation.ts';
import type { SimNode } from '../node.ts';

export const TOPIC = 'forked';
/** Long enough for a ping, and for the frame that follows a silence. */
const QUIET_MS = 500;
const MEETING_MS = 8000;
const ORDER_ATTEMPTS = 20;

export interface Script {
  /** Whether the node that falls behind leads the partition. If so, both sides elect for one term. */
  readonly leaderFalls: boolean;
  /** A `late` copy is taken after an election and a write, and a `cold` one from a stopped node. */
  readonly copy: 'early' | 'late' | 'cold';
  /** Records written before and after the folder is put back. */
  readonly before: number;
  readonly after: number;
  /** The intact node hears of the other's progress, in another partition, before those records. */
  readonly seen: boolean;
  /** The intact node's memory of its peers is gone, as it would be out of date after a spell under 0.1.0. */
  readonly forgets: boolean;
  /** `at once`: the power fails as the last write is acknowledged. */
  readonly stop: 'gracefully' | 'after a pause' | 'at once';
  /** What else the two do: have a snapshot to send, order the intact replica out, or outgrow the memory of it. */
  readonly meanwhile?: 'trim' | 'shrink' | 'restart';
  /** The restored node is down when the intact one returns. */
  readonly hides: boolean;
}

export class Rollback {
  readonly histories: Histories;
  /** What each side has acknowledged, and not trimmed. */
  readonly acknowledged = { intact: [] as string[], behind: [] as string[] };
  behind: SimNode;
  restored: SimNode;
  intact: SimNode;
  groupId: GroupId = '';
  /** The last writes, if the intact node can neither know them to be committed nor suspect the old folder. */
  private unnoted: string[] = [];
  private recordCount = 0;

  /** Takes a cluster of three whose nodes have yet to start. */
  constructor(
    readonly cluster: SimCluster,
    private readonly script: Script,
  ) {
    [this.behind, this.restored, this.intact] = [cluster.node(3), cluster.node(1), cluster.node(2)];
    this.histories = new Histories(cluster.world);
    cluster.monitor.watch = (broker) => this.histories.watch(broker);
    for (const node of cluster.nodes) node.machine.halted.on((error) => this.halted(node, error));
  }

  /** Resolves to the status that the node that was behind gives in the end. */
  async play(): Promise<ClusterDescription> {
    await this.open();
    const { cluster, script, histories, behind, restored, intact, acknowledged } = this;
    const { diskId } = restored.broker.host;
    behind.crash();
    if (script.copy === 'late') await this.write(1, intact);
    if (script.copy === 'cold') await restored.stop();
    const copy = restored.machine.disk.backUp();
    if (script.copy === 'cold') await restored.start();
    if (script.seen) {
      acknowledged.intact.push(...(await this.write(1, intact, 1)));
      await cluster.world.sleep(QUIET_MS);
    }
    acknowledged.intact.push(...(await this.write(script.before, intact)));
    await this.stopAll();

    if (script.forgets) await this.offline(intact, async (store) => forgetPeers(store));
    restored.machine.disk.restore(copy);
    histories.part(intact.id, behind.id);
    await Promise.all([restored.start(), behind.start()]);
    await this.goOnAlone();
    histories.hold(behind.broker);
    if (script.hides) restored.crash();
    await intact.start();
    await cluster.world.sleep(MEETING_MS);

    if (script.seen && !script.forgets && restored.running?.host.diskId === diskId)
      throw new Violation('an old folder is found out by a peer that saw it further', script);
    return this.judge();
  }

  /** The procedure of the manual, for when no majority agrees: one node's history becomes the cluster's. */
  async keep(side: 'intact' | 'behind'): Promise<void> {
    const { cluster } = this;
    const survivor = this[side];
    const { groupId } = this;
    const forked = { id: groupId.slice(0, groupId.lastIndexOf('-')) };
    const live = survivor.running?.host;
    // The manual has a topic deleted if one of its replicas has moved away. The cluster must still recover.
    const movedAway = live && ![0, 1].every((at) => live.replica(partitionGroupId(forked, at)));
    const stopped = live
      ?.divergedReplicas()
      .some((it) => it.nodeId === survivor.id && it.groupId === groupId);
    const owed = this.acknowledged[side].filter((value) => stopped || !this.unnoted.includes(value));
    this.histories.release();
    for (const node of cluster.nodes) node.crash();
    for (const node of cluster.others(survivor)) node.wipe();
    await this.offline(survivor, (store, platform) => forceRecovery(platform, store, [survivor.id]));
    await Promise.all(cluster.nodes.map((node) => node.start()));
    await cluster.world.until(() => survivor.broker.ready);
    const { catalog, host } = survivor.broker;
    // Listed before any wait, in which the cluster may move a recovered replica to other nodes.
    const incomplete = [...catalog.topics()].filter((topic) => {
      const groupIds = Array.from({ length: topic.partitionCount }, (_, at) => partitionGroupId(topic, at));
      return !groupIds.every((groupId) => host.replica(groupId));
    });
    for (const { name } of incomplete) await this.order(survivor, 'deleteTopic', { name });
    await this.settle('a cluster recovers from the history that is chosen');
    if (movedAway) return;
    const values = (await cluster.json(survivor).readAll(TOPIC)).map(({ value }) => value);
    const lost = owed.filter((value) => !values.includes(value));
    if (lost.length > 0) throw new Violation('the history that is chosen is whole', { side, lost });
  }

  private async open(): Promise<void> {
    const { cluster, script } = this;
    await Promise.all(cluster.nodes.map((node) => node.start()));
    await this.settle('folders that were copied at one moment are all accepted');
    await this.mendOldDamage();
    const config = { 'segment.bytes': '300' };
    await this.order(this.intact, 'createTopic', { name: TOPIC, partitions: 2, replicas: 3, config });
    await this.write(1, this.intact);
    await cluster.settle();
    // A handover would begin a term that the other side lacks.
    if (script.leaderFalls)
      await this.order(this.intact, 'alterCluster', { config: { 'balance.leaders': 'false' } });
    this.groupId = cluster.groupOf(TOPIC);
    const leader = await cluster.leader(this.groupId);
    const followers = cluster.world.random.shuffled(cluster.others(leader));
    const [behind, ...rest] = script.leaderFalls ? [leader, ...followers] : [...followers, leader];
    const [restored, intact] = cluster.world.random.shuffled(rest);
    Object.assign(this, { behind, restored, intact });
  }

  /** As the scrub would in time. A recovery keeps one copy, so it must not be the one that the run has damaged. */
  private async mendOldDamage(): Promise<void> {
    const { nodes, world } = this.cluster;
    const replicas = nodes.flatMap((node) => [...node.broker.host.replicas()].map(asRaftReplica));
    const readAll = async (replica: RaftReplica): Promise<void> => {
      const { log } = replica;
      for (let next = log.base.index + 1; !replica.removed && next <= log.last.index; ) {
        const entries = await replica.tryRead(Math.max(next, log.base.index + 1), log.last.index, 1 << 20);
        next = Math.max(entries.at(-1)?.index ?? next, next) + 1;
      }
      // What compaction has left lies before the base, and is read by offset.
      for (
        let next = replica.machine?.startOffset ?? 0;
        !replica.removed && next < log.base.nextOffset;
        next++
      ) {
        await Promise.resolve(log.readRecords(next, next + 1, 0)).catch((error) => {
          if (!(error instanceof DamageError)) throw error;
        });
      }
    };
    await Promise.all(replicas.map(readAll));
    await world.until(() => replicas.every(({ log, removed }) => removed || log.damage.length === 0));
  }

  private async offline(
    { machine, options }: SimNode,
    work: (store: Store, platform: BrokerPlatform) => Promise<unknown>,
  ): Promise<void> {
    const { platform } = machine.boot();
    const store = await openStore(platform, options.dataPath, options.tuning?.store);
    await work(store, platform);
    await store.close();
    machine.crash();
  }

  private async settle(rule: string): Promise<void> {
    const { cluster } = this;
    await cluster.settle().catch((error) => {
      throw cluster.world.scheduler.failure ?? new Violation(rule, error.message);
    });
  }

  private async stopAll(): Promise<void> {
    const { cluster, script, restored, intact } = this;
    if (script.stop === 'after a pause') await this.awaitPause();
    // Nothing is owed by a node that had no time to note a commit, nor any way to know of the old folder.
    const unknowable =
      script.stop === 'at once' && (!script.seen || script.forgets || script.meanwhile === 'restart');
    if (unknowable) this.unnoted = this.acknowledged.intact.slice(-script.before);
    else this.histories.hold(intact.broker);
    if (script.stop === 'gracefully') await Promise.all([restored.stop(), intact.stop()]);
    for (const node of cluster.nodes) node.losePower('none');
  }

  /** Upkeep, such as retention, commits entries of its own accord, and a pause has none. */
  private async awaitPause(): Promise<void> {
    const applied = (): string => [...this.intact.broker.host.replicas()].map((it) => it.appliedIndex).join();
    for (let before = ''; before !== applied(); await this.cluster.world.sleep(QUIET_MS)) before = applied();
  }

  private async goOnAlone(): Promise<void> {
    const { cluster, script, behind, restored, acknowledged } = this;
    await cluster.leader(this.groupId);
    acknowledged.behind.push(...(await this.write(script.after, behind)));
    if (script.meanwhile === 'trim') {
      await this.order(behind, 'trimTopic', { name: TOPIC, partition: 0, before: script.after });
      acknowledged.behind = acknowledged.behind.slice(-1);
    } else if (script.meanwhile === 'shrink') {
      await this.order(behind, 'alterTopic', { name: TOPIC, replicas: 2 });
    } else if (script.meanwhile === 'restart') {
      restored.crash();
      await restored.start();
    }
    await cluster.world.sleep(script.meanwhile ? 2500 : QUIET_MS);
  }

  private async judge(): Promise<ClusterDescription> {
    const { histories, intact, behind } = this;
    const statuses = await Promise.all([intact, behind].map((node) => node.call('describeCluster', {})));
    const stopped = [intact, behind].flatMap((node) => node.broker.host.divergedReplicas());
    for (const { groupId } of behind.broker.host.replicas()) {
      if (histories.forkOf(groupId) === Number.POSITIVE_INFINITY) continue;
      // A replica that has been voted out is compared once it has had the order, and its group has a leader.
      const ordered = intact.broker.ready && this.cluster.leaderNow(groupId) !== undefined;
      const { voters = [] } = behind.broker.host.replica(groupId)?.membership ?? {};
      const compared = voters.some(({ nodeId }) => nodeId === intact.id) || ordered;
      const named =
        stopped.some((replica) => replica.groupId === groupId) &&
        statuses.every(({ diverged }) => diverged.length * 2 === stopped.length);
      if (statuses.some(({ healthy }) => healthy) || (compared && !named))
        throw new Violation('replicas that differ are named, and are not healthy', { groupId, statuses });
    }
    return statuses[1] as ClusterDescription;
  }

  private halted(node: SimNode, error: Error): void {
    const { scheduler } = this.cluster.world;
    if (node === this.restored && error instanceof ClusterError && error.code === 'STATE_LOST')
      scheduler.after(50, () => void (node.process?.alive || node.start().catch((it) => scheduler.fail(it))));
    else scheduler.fail(new Violation('a node stops only for a cause', `node ${node.id}: ${error.stack}`));
  }

  private async write(count: number, through: SimNode, partition = 0): Promise<string[]> {
    const values = Array.from({ length: count }, () => `record ${this.recordCount++}`.padEnd(100, '.'));
    for (const value of values)
      await this.order(through, 'produce', { topic: TOPIC, partition, records: [{ value }] });
    return values;
  }

  private async order(through: SimNode, op: Op, fields: object): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const connection = this.cluster.json(through);
      const answer = await connection.request(op, fields).catch((error) => error);
      connection.close();
      if (!(answer instanceof Error)) return;
      if (!(answer instanceof FlotillaError && answer.retryable) || attempt === ORDER_ATTEMPTS) throw answer;
      await this.cluster.world.sleep(QUIET_MS);
    }
  }
}
