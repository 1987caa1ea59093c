/** Reads that fail: for a while on any number of nodes, or for good on one. No byte is harmed, so nothing may be lost. */
import { loadImage } from '../invariants/durable-image.ts';
import type { SimNode } from '../node.ts';
import { READ_ERRNOS } from '../platform/drive.ts';
import type { DiskCall } from '../platform/index.ts';
import { isExpendable, provenFiles } from './damage.ts';
import type { Strike } from './faults.ts';

const AT_START: readonly (readonly [DiskCall, RegExp])[] = [
  ['read', /checkpoint$/],
  ['open', /checkpoint$/],
  ['read', /\.idle$/],
  ['read', /\.journal$/],
  ['open', /\.journal$/],
  ['size', /checkpoint$|\.journal$/],
  ['read', /\.segment$/],
  ['open', /lost$/],
  ['list', /journal|segments/],
];
const STARTING_MS = 1000;

/** One node or more, each of which may now stop with that errno. */
function struck({ stage, supervisor, random }: Strike, code: string): SimNode[] {
  const { nodes } = stage.cluster;
  const chosen = random.shuffled(nodes).slice(0, random.integer(1, nodes.length));
  for (const node of chosen) supervisor.excuse(node, new RegExp(code));
  return chosen;
}

export function failReadsAtStart(strike: Strike): void {
  const { supervisor, random, durationMs } = strike;
  const code = random.pick(READ_ERRNOS);
  const [call, path] = random.pick(AT_START);
  const nodes = struck(strike, code);
  strike.fired({ nodes: nodes.map(({ id }) => id), call, path: path.source, code });
  for (const node of nodes) {
    const { disk } = node.machine;
    if (node.process?.alive) supervisor.downtimesMs.set(node, durationMs);
    node.crash();
    disk.failNext(call, code, path);
    supervisor.inflict(node, durationMs + STARTING_MS, () => disk.cancelFailures());
  }
}

export function failReads(strike: Strike): void {
  const { supervisor, random, durationMs } = strike;
  const code = random.pick(READ_ERRNOS);
  const chance = random.pick([0.3, 1, 1]);
  let failed = false;
  for (const node of struck(strike, code)) {
    const { disk } = node.machine;
    const stop = disk.calling.on((call, path) => {
      if (call !== 'read' || !path.includes('/segments/') || !random.chance(chance)) return;
      if (!failed) strike.fired({ node: node.id, code, chance });
      failed = true;
      disk.failNext(call, code, /\/segments\//);
    });
    supervisor.inflict(node, 2 * durationMs + STARTING_MS, stop);
  }
}

/** Nobody heals it: the victim must mend itself from a peer, or have the entries served by one. */
export function spoilSector(strike: Strike): void {
  const { stage, random } = strike;
  const node = stage.cluster.node(stage.setup.victim ?? 0);
  const { disk } = node.machine;
  const spoil = async (): Promise<void> => {
    const folder = await loadImage(disk, 'durable');
    if (folder.kind !== 'sound' || !isExpendable(stage, node)) return;
    const proven = provenFiles(disk, folder);
    const segments = [...folder.contents.logs.values()]
      .flatMap((log) => log.segments)
      .filter(({ path, start, storedEnd }) => proven.includes(path) && start.position < storedEnd.position);
    if (segments.length === 0) return;
    const { path, start, storedEnd } = random.pick(segments);
    const position = random.integer(start.position, storedEnd.position - 1);
    strike.fired({ node: node.id, path, position });
    disk.spoilByte(path, position);
  };
  stage.spawn('a bad sector', spoil());
}
