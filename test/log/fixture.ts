import { makeEntry } from '../../src/log/entry-format.ts';
import { openStore } from '../../src/log/store.ts';
import type { StoreTuning } from '../../src/log/tuning.ts';
import type { LogPoint, ReplicaLog, Snapshot, Store } from '../../src/log/types.ts';
import { deferred } from '../../src/platform/deferred.ts';
import type { Entry, EntryType } from '../../src/raft/types.ts';
import { stampBatch } from '../../src/wire/batch.ts';
import { packBatch } from '../../src/wire/batch-builder.ts';
import { unpackBatch } from '../../src/wire/batch-reader.ts';
import { simulatedBytes } from '../sim/platform/bytes.ts';
import type { SimDrive } from '../sim/platform/drive.ts';
import { World } from '../sim/platform/index.ts';
import type { Machine } from '../sim/platform/machine.ts';
import type { SimProcess } from '../sim/platform/process.ts';
import { TINY_TUNING } from './tiny-tuning.ts';

export const DATA = '/data';
export const NO_CHECKPOINTS: Partial<StoreTuning> = {
  checkpointJournalBytes: 2 ** 24,
  checkpointBulkBytes: 2 ** 30,
  checkpointEntries: 2 ** 30,
  checkpointMs: 2 ** 30,
};

export interface Put {
  readonly key?: string | null;
  readonly value: string | null;
  readonly timestamp?: number;
}

export interface Row {
  readonly offset: number;
  readonly key: string | null;
  readonly value: string | null;
}

export interface Stamp {
  readonly term?: number;
  readonly timeMs?: number;
  readonly gzip?: boolean;
}

export function pointAfter({ index, term, timeMs, baseOffset, offsetCount }: Entry): LogPoint {
  return { index, term, timeMs, nextOffset: baseOffset + offsetCount };
}

export function entryAfter(last: LogPoint, content: readonly Put[] | EntryType, stamp: Stamp = {}): Entry {
  const { term = Math.max(last.term, 1), timeMs = last.timeMs + 1, gzip } = stamp;
  const place = { index: last.index + 1, term, timeMs, baseOffset: last.nextOffset, contentHash: 7 };
  if (typeof content === 'string') {
    const payload = Buffer.from(content === 'noop' ? '' : `${content} ${place.index}`);
    return makeEntry(simulatedBytes, { ...place, type: content, offsetCount: 0, payload });
  }
  const bytes = (text?: string | null): Uint8Array | null =>
    typeof text === 'string' ? Buffer.from(text) : null;
  const records = content.map((put) => ({
    ...put,
    key: bytes(put.key),
    value: bytes(put.value),
    headers: [],
  }));
  const payload = packBatch(records, { nowMs: timeMs, gzip }, simulatedBytes);
  stampBatch(payload, last.nextOffset, term);
  return makeEntry(simulatedBytes, { ...place, type: 'records', offsetCount: content.length, payload });
}

export function snapshotAt({ index, term, timeMs, nextOffset }: LogPoint): Snapshot {
  const membership = {
    voters: [{ replicaId: 1, nodeId: 1, diskId: 'a' }],
    learners: [],
    placementVersion: 3,
  };
  return { index, term, timeMs, nextOffset, membership, state: new TextEncoder().encode(`state ${index}`) };
}

export function write(log: ReplicaLog, entries: readonly Entry[]): Promise<void> {
  return new Promise((resolve) => log.write({ entries }, resolve));
}

/** Writes one batch, and resolves to its entry once that is durable. */
export async function put(log: ReplicaLog, records: readonly Put[], stamp?: Stamp): Promise<Entry> {
  const entry = entryAfter(log.last, records, stamp);
  await write(log, [entry]);
  return entry;
}

/** Writes `count` batches of one record, each in a round of its own. */
export async function fill(log: ReplicaLog, count: number, valueBytes = 100): Promise<Entry[]> {
  const entries: Entry[] = [];
  while (entries.length < count) {
    entries.push(await put(log, [{ value: `${log.last.nextOffset} `.padEnd(valueBytes, '.') }]));
  }
  return entries;
}

export function checksums(entries: readonly Entry[]): number[] {
  return entries.map((entry) => entry.checksum);
}

export async function entriesOf(log: ReplicaLog, maxBytes = 700): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (let from = log.base.index + 1; from <= log.last.index; ) {
    const page = await log.readEntries(from, log.last.index, maxBytes);
    if (page.length === 0) break;
    entries.push(...page);
    from += page.length;
  }
  return entries;
}

export function rowsIn(entries: readonly Entry[]): Row[] {
  const text = (bytes: Uint8Array | null): string | null => bytes && Buffer.from(bytes).toString();
  return entries
    .filter((entry) => entry.type === 'records')
    .flatMap((entry) => unpackBatch(entry.payload, simulatedBytes))
    .map(({ offset, key, value }) => ({ offset, key: text(key), value: text(value) }));
}

export async function rowsOf(log: ReplicaLog, maxBytes = 700): Promise<Row[]> {
  const rows: Row[] = [];
  for (let offset = 0; ; ) {
    const page = await log.readRecords(offset, log.last.nextOffset, maxBytes);
    const last = page.at(-1);
    if (!last) return rows;
    rows.push(...rowsIn(page));
    offset = pointAfter(last).nextOffset;
  }
}

/** What a consumer that keeps the last value of each key ends up with. */
export function fold(rows: readonly Row[]): Map<string, string> {
  const values = new Map<string, string>();
  for (const { key, value } of rows) {
    if (key !== null && value === null) values.delete(key);
    else if (key !== null && value !== null) values.set(key, value);
  }
  return new Map([...values].sort());
}

/** Copies a log's transfer to another log, up to the moment before the switch. */
export async function receive(
  from: ReplicaLog,
  to: ReplicaLog,
): Promise<(keepTail: boolean) => Promise<void>> {
  const reader = await from.openTransfer();
  const writer = to.beginInstall(reader.snapshot, reader.base);
  for (let page = await reader.next(500); page.length > 0; page = await reader.next(500))
    await writer.append(page);
  reader.close();
  await writer.seal();
  return (keepTail) => new Promise((resolve) => writer.install(keepTail, resolve));
}

/** One simulated machine and the store that is open on it. */
export class Node {
  readonly world: World;
  readonly machine: Machine;
  readonly disk: SimDrive;
  process!: SimProcess;
  store!: Store;

  constructor(
    readonly tuning: Partial<StoreTuning> = {},
    world = new World(),
    name = 'n1',
  ) {
    this.world = world;
    this.machine = world.machine(name);
    this.disk = this.machine.disk;
  }

  async start(): Promise<void> {
    this.process = this.machine.boot();
    this.store = await openStore(this.process.platform, DATA, { ...TINY_TUNING, ...this.tuning });
  }

  async restart(): Promise<void> {
    await this.store.close();
    await this.start();
  }

  /** The group's log, made if need be. Its state machine has always applied everything. */
  log(groupId = 'g'): ReplicaLog {
    const known = [...this.store.logs()].find((log) => log.descriptor.groupId === groupId);
    const log = known ?? this.store.create({ groupId, replicaId: 1, founders: [] });
    log.captureWith(() => snapshotAt(log.last));
    return log;
  }

  files(pattern: RegExp): string[] {
    return this.disk
      .files()
      .filter((path) => pattern.test(path))
      .sort((one, other) => one.localeCompare(other, 'en', { numeric: true }));
  }

  file(pattern: RegExp, position = 0): string {
    const path = this.files(pattern).at(position);
    if (path === undefined) throw new Error(`no file like ${pattern} among ${this.disk.files()}`);
    return path;
  }
}

/** Runs `story` in simulated time on a node that has just started. */
export function withNode(
  tuning: Partial<StoreTuning>,
  story: (node: Node) => Promise<void>,
  seed = 1,
): Promise<void> {
  const node = new Node(tuning, new World(seed));
  return node.world.run(async () => {
    await node.start();
    await story(node);
  });
}

/**
 * Runs `story` again and again, and cuts the power at each of its system calls in turn. `check` gets
 * the restarted node and whatever `prepare` made. Resolves to the number of calls.
 */
export async function atEveryStep<Context>(
  tuning: Partial<StoreTuning>,
  prepare: (node: Node) => Promise<Context>,
  story: (node: Node, context: Context) => Promise<void>,
  check: (node: Node, context: Context) => Promise<void>,
): Promise<number> {
  for (let step = 0; ; step++) {
    let finished = false;
    await withNode(
      tuning,
      async (node) => {
        const context = await prepare(node);
        let calls = 0;
        const cut = deferred();
        const disarm = node.disk.called.on(() => {
          if (calls++ !== step) return;
          node.machine.losePower();
          cut.resolve();
        });
        finished = await Promise.race([story(node, context).then(() => true), cut.promise.then(() => false)]);
        disarm();
        node.machine.losePower();
        await node.start();
        await check(node, context);
      },
      step,
    );
    if (finished) return step;
  }
}
