/**
 * Drives a store with random changes beside a plain model, and cuts it down at random system calls.
 * What comes back must be the model as it stood at some instant since the last acknowledged change.
 */
import assert from 'node:assert/strict';
import type { LogPoint, ReplicaLog } from '../../src/log/types.ts';
import type { Ballot, Entry } from '../../src/raft/types.ts';
import { World } from '../sim/platform/index.ts';
import {
  checksums,
  entriesOf,
  entryAfter,
  fold,
  Node,
  type Put,
  pointAfter,
  rowsIn,
  rowsOf,
  snapshotAt,
} from './fixture.ts';

interface ModelLog {
  readonly ballot: Ballot;
  /** From index 1, whatever has been released or compacted. */
  readonly entries: readonly Entry[];
  readonly committed: number;
  readonly releasedOffset: number;
}

type Model = ReadonlyMap<string, ModelLog>;

const START: LogPoint = { index: 0, term: 0, timeMs: 0, nextOffset: 0 };
const EMPTY: ModelLog = {
  ballot: { term: 0, votedFor: undefined },
  entries: [],
  committed: 0,
  releasedOffset: 0,
};

function pointAt({ entries }: ModelLog, index: number): LogPoint {
  const entry = entries[index - 1];
  return entry ? pointAfter(entry) : START;
}

export class ModelRun {
  crashes = 0;
  readonly node: Node;
  /** The model after each change since the last that is known to be durable, which comes first. */
  private history: Model[] = [new Map()];
  private forgotten = 0;
  private groupCount = 0;
  private diskId: string | undefined;
  private readonly world: World;

  constructor(seed: number) {
    this.world = new World(seed);
    this.node = new Node({ cacheBytes: this.below(2) * 4096 }, this.world);
    this.node.disk.shortWriteChance = this.below(2) * 0.1;
  }

  async run(lives: number): Promise<void> {
    for (let life = 0; life < lives; life++) {
      const disarm = this.arm(
        life === lives - 1 ? Number.POSITIVE_INFINITY : this.below(this.pick([40, 300, 900])),
      );
      const living = this.live();
      await this.world.run(
        Promise.race([living, new Promise<void>((end) => this.node.process.ended.on(end))]),
      );
      disarm();
      const { haltError } = this.node.process;
      assert.ok(!haltError || /^cannot sync/.test(haltError.message), haltError);
      this.node.machine.crash();
      if (this.below(4) === 0) this.node.disk.evictCache();
    }
  }

  /** Something goes wrong after that many system calls. */
  private arm(calls: number): () => void {
    const { disk, machine } = this.node;
    let left = calls;
    const unsubscribe = (this.below(2) ? disk.calling : disk.called).on(() => {
      if (left-- !== 0) return;
      this.crashes++;
      const fault = this.pick(['some', 'some', 'none', 'kill', 'sync'] as const);
      if (fault === 'kill') machine.crash();
      else if (fault === 'sync') disk.failNext('sync');
      else machine.losePower(fault);
    });
    return () => {
      unsubscribe();
      disk.cancelFailures();
    };
  }

  private async live(): Promise<void> {
    await this.node.start();
    const { store, process } = this.node;
    assert.equal(store.lostState?.reason, undefined);
    this.diskId ??= store.diskId;
    assert.equal(store.diskId, this.diskId);
    this.settleOnRecovered();
    for (const log of store.logs()) this.attach(log);
    await this.checkAll();
    if (this.below(4) === 0) await store.raiseVersion(2);
    for (let step = 0; step < 120; step++) {
      await this.step();
      const pauseMs = this.pick([0, 0, 0, 1, 1, 3, 10, 120]);
      if (pauseMs > 0) await new Promise<void>((resolve) => process.platform.clock.after(pauseMs, resolve));
    }
    await this.checkAll();
    await store.close();
    this.durable(this.forgotten + this.history.length - 1);
    assert.equal(this.node.disk.openFileCount, 0);
  }

  private settleOnRecovered(): void {
    const logs = [...this.node.store.logs()];
    const same = (log: ReplicaLog, model: ModelLog | undefined): boolean =>
      model !== undefined &&
      log.ballot.term === model.ballot.term &&
      log.ballot.votedFor === model.ballot.votedFor &&
      log.last.index === model.entries.length &&
      log.last.timeMs === pointAt(model, log.last.index).timeMs;
    const recovered = this.history.findLast(
      (model) =>
        model.size === logs.length && logs.every((log) => same(log, model.get(log.descriptor.groupId))),
    );
    assert.ok(recovered, 'the store came back as it never was, or lost an acknowledged change');
    this.history = [recovered];
  }

  private async step(): Promise<void> {
    const logs = [...this.node.store.logs()];
    if (logs.length < 3) return this.create();
    const log = this.pick(logs);
    const roll = this.below(100);
    if (roll < 50) this.append(log);
    else if (roll < 58) this.overwrite(log);
    else if (roll < 76) this.commit(log);
    else if (roll < 86) this.tidy(log);
    else if (roll < 88) await this.install(log);
    else if (roll < 89) this.destroy(log);
    else await this.probe(log);
  }

  private create(): void {
    const groupId = `${this.pick(['trimmed', 'compacted', 'state'])}-${++this.groupCount}`;
    this.attach(this.node.store.create({ groupId, replicaId: 1, founders: [] }));
    this.history.push(new Map([...this.model, [groupId, EMPTY]]));
  }

  private destroy(log: ReplicaLog): void {
    this.node.store.destroy(log);
    this.history.push(new Map([...this.model].filter(([groupId]) => groupId !== log.descriptor.groupId)));
  }

  private attach(log: ReplicaLog): void {
    log.captureWith(() => snapshotAt(pointAt(this.of(log), this.of(log).committed)));
    log.configure({ segmentBytes: this.pick([1024, 4096]), segmentMs: 1000 });
    if (log.descriptor.groupId.startsWith('state')) log.releaseBehindSnapshots();
  }

  private append(log: ReplicaLog): void {
    const { entries, ballot } = this.of(log);
    const added = this.invent(log.last, Math.max(ballot.term, 1), 1 + this.below(3));
    log.write({ entries: added }, this.change(log, { entries: [...entries, ...added] }));
  }

  private overwrite(log: ReplicaLog): void {
    const model = this.of(log);
    const kept = model.committed + this.below(model.entries.length - model.committed + 1);
    const ballot = {
      term: Math.max(model.ballot.term, log.last.term) + 1,
      votedFor: this.pick([undefined, 2]),
    };
    const added = this.invent(pointAt(model, kept), ballot.term, this.below(3));
    const durable = this.change(log, { ballot, entries: [...model.entries.slice(0, kept), ...added] });
    log.write({ ballot, truncateFrom: kept + 1, entries: added }, durable);
  }

  private commit(log: ReplicaLog): void {
    const { committed, entries } = this.of(log);
    this.change(log, { committed: Math.max(committed, entries.length - this.below(4)) });
  }

  private tidy(log: ReplicaLog): void {
    const model = this.of(log);
    if (log.descriptor.groupId.startsWith('compacted')) {
      void log.compact({ nowMs: Math.floor(this.world.nowMs), deleteRetentionMs: 100 });
    } else if (log.descriptor.groupId.startsWith('trimmed')) {
      const offset = pointAt(model, this.below(model.committed + 1)).nextOffset;
      this.change(log, { releasedOffset: Math.max(model.releasedOffset, offset) });
      log.releaseBeforeOffset(offset);
    }
  }

  /** From an imagined leader that has our committed entries, and either the rest or others. */
  private async install(log: ReplicaLog): Promise<void> {
    const model = this.of(log);
    const keepTail = this.below(2) === 0;
    const shared = model.entries.slice(0, model.committed + this.below(2));
    const term = Math.max(model.ballot.term, log.last.term) + 1;
    const sent = keepTail ? shared : [...shared, ...this.invent(pointAt(model, shared.length), term, 4)];
    const snapshot = snapshotAt(pointAt({ ...model, entries: sent }, sent.length));
    const writer = log.beginInstall(snapshot, START);
    await writer.append(sent);
    await writer.seal();
    if (this.below(4) === 0) return writer.abort();
    const ballot = { term, votedFor: undefined };
    log.write({ ballot }, this.change(log, { ballot }));
    writer.install(
      keepTail,
      this.change(log, { entries: keepTail ? model.entries : sent, committed: sent.length }),
    );
  }

  private invent(after: LogPoint, term: number, count: number): Entry[] {
    const record = (): Put => ({
      key: this.below(10) === 0 ? null : `key ${this.below(60)}`,
      value: this.below(5) === 0 ? null : `${this.below(1e6)}`.padEnd(this.pick([1, 1, 60, 700]), '.'),
      timestamp: this.below(10_000),
    });
    const entries: Entry[] = [];
    for (let last = after; entries.length < count; ) {
      const records = Array.from({ length: 1 + this.below(3) }, record);
      const content = this.below(5) === 0 ? this.pick(['noop', 'membership', 'command'] as const) : records;
      const timeMs = Math.max(last.timeMs + 1, Math.floor(this.world.nowMs));
      const entry = entryAfter(last, content, { term: Math.max(term, last.term), timeMs });
      entries.push(entry);
      last = pointAfter(entry);
    }
    return entries;
  }

  private async probe(log: ReplicaLog): Promise<void> {
    const { entries } = this.of(log);
    const from = 1 + this.below(entries.length);
    const through = from + this.below(8);
    const page = await log.readEntries(from, through, this.pick([1, 500, 5000]));
    const expected = from <= log.base.index ? [] : entries.slice(from - 1, through);
    assert.deepEqual(checksums(page), checksums(expected.slice(0, Math.max(1, page.length))));
  }

  private async checkAll(): Promise<void> {
    for (const log of this.node.store.logs()) {
      const model = this.of(log);
      // A transfer's pin keeps background work from changing the log between the reads below.
      const pin = model.committed > 0 ? await log.openTransfer() : undefined;
      await this.check(log, model);
      pin?.close();
    }
  }

  private async check(log: ReplicaLog, model: ModelLog): Promise<void> {
    const { base, snapshot } = log;
    const covered = snapshot?.index ?? 0;
    assert.ok(base.index <= covered && covered <= model.committed);
    if (snapshot) assert.deepEqual(snapshot, snapshotAt(pointAt(model, covered)));
    const memberships = model.entries.slice(covered).filter(({ type }) => type === 'membership');
    assert.deepEqual(checksums(log.membershipEntries), checksums(memberships));
    assert.deepEqual(checksums(await entriesOf(log)), checksums(model.entries.slice(base.index)));
    for (let index = base.index; index <= log.last.index; index++) {
      assert.equal(log.termAt(index), pointAt(model, index).term);
    }
    const rows = await rowsOf(log);
    const all = rowsIn(model.entries);
    assert.deepEqual(
      rows,
      all.filter(({ offset }) => rows.some((row) => row.offset === offset)),
    );
    if (log.descriptor.groupId.startsWith('compacted')) assert.deepEqual(fold(rows), fold(all));
    if (log.descriptor.groupId.startsWith('trimmed')) assert.ok(base.nextOffset <= model.releasedOffset);
    assert.deepEqual(log.damage, []);
  }

  private get model(): Model {
    return this.history.at(-1) ?? new Map();
  }

  private of(log: ReplicaLog): ModelLog {
    return this.model.get(log.descriptor.groupId) ?? EMPTY;
  }

  /** Returns what to call when the change is durable. */
  private change(log: ReplicaLog, fields: Partial<ModelLog>): () => void {
    this.history.push(new Map([...this.model, [log.descriptor.groupId, { ...this.of(log), ...fields }]]));
    const version = this.forgotten + this.history.length - 1;
    return () => this.durable(version);
  }

  private durable(version: number): void {
    assert.ok(version >= this.forgotten, 'changes become durable in order');
    this.history = this.history.slice(version - this.forgotten);
    this.forgotten = version;
  }

  private below(limit: number): number {
    return Math.floor(this.world.random.fraction() * limit);
  }

  private pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }
}
