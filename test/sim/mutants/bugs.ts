/** Mistakes that other replicated logs have made, as edits to a scratch copy of this one. */

export interface Patch {
  readonly file: string;
  /** Must occur in the file exactly once. */
  readonly find: string;
  readonly replace: string;
}

/** A test, by its file and a pattern for `ava --match`. */
export interface Scenario {
  readonly file: string;
  readonly title: string;
}

export interface Bug {
  readonly name: string;
  readonly patches: readonly Patch[];
  /** The simulator's rule that must catch it, or a test that aims at it. */
  readonly caughtBy: RegExp | Scenario;
}

const patch = (file: string, find: string, replace = ''): Patch => ({ file: `src/${file}`, find, replace });
const scenario = (file: string, title: string): Scenario => ({ file: `test/${file}.test.ts`, title });

const NOT_DURABLE = /durable/;
const NOT_DURABLE_OR_DAMAGED = /durable|nobody harmed/;

export const BUGS: readonly Bug[] = [
  {
    name: 'acknowledge before the sync',
    patches: [
      patch(
        'log/journal.ts',
        'await syncFile(this.shelf.platform, this.handle',
        'void syncFile(this.shelf.platform, this.handle',
      ),
    ],
    caughtBy: NOT_DURABLE,
  },
  {
    name: 'do not persist the vote',
    patches: [
      patch('raft/writes.ts', '{ ballot: { term, votedFor } }', '{ ballot: { term, votedFor: undefined } }'),
    ],
    caughtBy: /a vote is durable/,
  },
  {
    name: 'commit an entry of an old term by counting',
    patches: [patch('raft/leading.ts', 'if (majorityIndex < leading.startIndex) return;')],
    caughtBy: scenario(
      'raft/replication',
      'an entry of an earlier term does not commit by being on a majority',
    ),
  },
  {
    name: 'vote without comparing logs',
    patches: [
      patch('raft/terms.ts', 'return lastTerm - log.last.term || lastIndex - log.last.index;', 'return 0;'),
    ],
    caughtBy: /a new leader holds every committed entry/,
  },
  {
    name: 'truncate on a stale append',
    patches: [
      patch('raft/following.ts', ' && state.log.termAt(entry.index) !== entry.term'),
      patch('raft/following.ts', 'entry.index > following.acceptedIndex', 'entry.index > state.commitIndex'),
    ],
    caughtBy: scenario('raft/fuzz', 'under random loss, replay, crashes*'),
  },
  {
    name: 'trust the completion of an overwritten write',
    patches: [patch('raft/writes.ts', 'write.lastIndex = Math.min(write.lastIndex, index - 1);', ';')],
    caughtBy: scenario('raft/replication', 'a write that completes after its entries were overwritten*'),
  },
  {
    name: 'do not sync directories',
    patches: [patch('log/files.ts', 'platform.disk.syncDirectory(path)', 'Promise.resolve()')],
    caughtBy: NOT_DURABLE,
  },
  {
    name: 'drop the journal before the segments are synced',
    patches: [patch('log/checkpoint.ts', 'segment.save()', 'segment.write()')],
    caughtBy: NOT_DURABLE_OR_DAMAGED,
  },
  {
    name: 'retry a failed sync',
    patches: [patch('log/files.ts', 'file.sync().catch(', 'file.sync().catch(() => file.sync()).catch(')],
    caughtBy: NOT_DURABLE_OR_DAMAGED,
  },
  {
    name: 'take corruption for a torn tail',
    patches: [patch('log/load.ts', 'if (round <= end.round) continue;', 'continue;')],
    caughtBy: scenario('log/corruption', 'when *, the node sets its files aside*'),
  },
  {
    name: 'do not sync the last round at recovery',
    patches: [patch('log/recovery.ts', 'if (doubtful) await', 'if (false) await')],
    caughtBy: scenario('log/durability', 'a failed sync of an entry written *'),
  },
  {
    name: 'leave producers out of snapshots',
    patches: [patch('broker/partition/state.ts', '[...this.producers.values()]', '[]')],
    caughtBy: /a repeated batch gets its first offset|duplicated/,
  },
  {
    name: 'acknowledge a duplicate before it commits',
    patches: [patch('broker/partition/writer.ts', 'if (offset >= this.state.end && ', 'if (false && ')],
    caughtBy: /only committed records are acknowledged/,
  },
  {
    name: 'change membership before a commit in the own term',
    patches: [
      patch(
        'raft/leading.ts',
        'commitIndex >= leading.startIndex && commitIndex >= membershipIndex',
        'commitIndex >= membershipIndex',
      ),
    ],
    caughtBy: scenario('raft/membership', 'membership changes only after a commit in the own term*'),
  },
  {
    name: 'let a wiped node vote as its former self',
    patches: [
      patch(
        'replication/cluster/cluster.ts',
        'some(({ diskId }) => diskId === store.diskId)',
        'some(({ nodeId }) => nodeId === this.nodeId)',
      ),
      patch(
        'replication/cluster/cluster.ts',
        '({ diskId }) => diskId === this.context.store.diskId',
        '({ nodeId }) => nodeId === this.nodeId',
      ),
      patch('replication/cluster/cluster.ts', '?.diskId === store.diskId;', '?.nodeId === this.nodeId;'),
      patch('replication/groups/node.ts', 'hello.diskId !== diskId', 'false'),
    ],
    caughtBy: scenario('replication/cluster', 'a wiped node neither votes nor founds*'),
  },
  {
    name: "key a topic's Raft groups by its name",
    patches: [
      patch(
        'broker/controller/topic-operations.ts',
        'randomId(this.desk.context.platform.random)',
        "Buffer.from(request.name.padEnd(16)).toString('hex', 0, 16)",
      ),
      patch('broker/controller/decisions/topics.ts', ' || state.deletedTopics.has(call.id)'),
      patch(
        'broker/controller/state/cluster-state.ts',
        'for (const id of change.deletedTopics',
        'for (const { id } of change.topics ?? []) this.deletedTopics.delete(id);\nfor (const id of change.deletedTopics',
      ),
    ],
    caughtBy: scenario('sim/scenarios', 'a node that was down while its topic was replaced*'),
  },
  {
    name: "ignore a peer's restart while asleep",
    patches: [
      patch('replication/links/mesh.ts', '++this.lastEpoch', '1'),
      patch(
        'raft/liveness.ts',
        'return state.host.linkEpoch(following.leader.nodeId) === following.linkEpoch;',
        'return (state.host.linkEpoch(following.leader.nodeId) ?? following.linkEpoch) === following.linkEpoch;',
      ),
    ],
    caughtBy: /a healthy majority/,
  },
  {
    name: 'read without a quorum round',
    patches: [patch('raft/reads.ts', 'read.sequence <= confirmedSequence', 'true')],
    caughtBy: /stale-read/,
  },
  {
    name: 'merge a compacted prefix instead of replacing it',
    patches: [
      patch(
        'log/log-state.ts',
        'this.splice(0, this.segments.length, segments);',
        'const own = this.segments.at(-1)?.end.index ?? 0;\nthis.splice(this.segments.length, this.segments.length, segments.filter(({ end }) => end.index > own));',
      ),
    ],
    caughtBy: scenario(
      'broker/partition/maintenance',
      'a key that was deleted and cleaned while a replica was away*',
    ),
  },
  {
    name: 'deliver uncommitted records',
    patches: [
      patch(
        'broker/partition/partition.ts',
        'Math.min(limit, this.state.end)',
        'Math.min(limit, this.replica.log.last.nextOffset)',
      ),
    ],
    caughtBy: /only committed records are delivered/,
  },
];

export function applyPatch(source: string, { file, find, replace }: Patch): string {
  const pieces = source.split(find);
  if (pieces.length === 2) return pieces.join(replace);
  throw new Error(`${file} holds ${JSON.stringify(find)} ${pieces.length - 1} times, not once`);
}

/** Throws if a patch no longer applies, or the scenario has been renamed. */
export function requireApplicable({ patches, caughtBy }: Bug, read: (file: string) => string): void {
  for (const one of patches) applyPatch(read(one.file), one);
  if (caughtBy instanceof RegExp) return;
  const source = read(caughtBy.file);
  if (caughtBy.title.split('*').every((piece) => source.includes(piece))) return;
  throw new Error(`${caughtBy.file} has no test "${caughtBy.title}"`);
}
