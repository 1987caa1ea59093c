/** Mistakes in the journal, checkpoints and recovery. */
import { type Bug, patch, scenario } from '../bug.ts';

const NOT_DURABLE = /durable/;
const NOT_DURABLE_OR_DAMAGED = /durable|nobody harmed/;

export const STORAGE_BUGS: readonly Bug[] = [
  {
    name: 'acknowledge before the sync',
    patches: [
      patch('log/journal.ts', 'await syncFile(platform, this.handle', 'void syncFile(platform, this.handle'),
    ],
    caughtBy: NOT_DURABLE,
  },
  {
    name: 'take a direct write that was turned down for durable',
    patches: [patch('log/files.ts', 'writing?.catch(', 'writing?.then(() => true).catch(')],
    caughtBy: NOT_DURABLE,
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
    caughtBy: /never taken for a torn write/,
  },
  {
    name: 'do not sync the last round at recovery',
    patches: [patch('log/recovery.ts', 'if (doubtful) await', 'if (false) await')],
    caughtBy: NOT_DURABLE_OR_DAMAGED,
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
    caughtBy: /replaces the whole log|resurrected/,
  },
  {
    name: "take any sound entry for a torn round's own",
    patches: [
      patch(
        'log/load.ts',
        'decodeEntry(platform.bytes, bytes, position)?.checksum !== reference.checksum',
        '!decodeEntry(platform.bytes, bytes, position)',
      ),
    ],
    caughtBy: /what one recovery dropped/,
  },
  {
    name: 'leave a lone vote out of the next checkpoint',
    patches: [
      patch(
        'log/log-state.ts',
        'this.ballot = ballot;\n    this.encoded = undefined;',
        'this.ballot = ballot;',
      ),
    ],
    caughtBy: /a vote outlasts a checkpoint/,
  },
  {
    name: 'trust the idle file for a replica that has changed',
    patches: [patch('log/idle-file.ts', 'if (log.encoded === block) continue;', 'continue;')],
    caughtBy: NOT_DURABLE_OR_DAMAGED,
  },
  {
    name: 'do not sync the idle file that a checkpoint names',
    patches: [
      patch(
        'log/files.ts',
        'await syncFile(platform, file, draft);',
        "if (!path.endsWith('.idle')) await syncFile(platform, file, draft);",
      ),
    ],
    caughtBy: NOT_DURABLE_OR_DAMAGED,
  },
  {
    name: 'compact what came after the settings were confirmed',
    patches: [patch('log/compaction.ts', ' && end.nextOffset <= limitOffset')],
    caughtBy: scenario('broker/partition/maintenance', 'a broker that hears late*'),
  },
  {
    name: 'count on a reserve that an earlier run has spent',
    patches: [patch('log/space.ts', '??= await this.findReserve()', '??= true')],
    caughtBy: scenario('log/full-disk', 'a restart on a full disk offers*'),
  },
];
