/** Mistakes with queues. Several are how other queues behave by design. */
import { hasQueue } from '../../run/queues-plan.ts';
import { type Bug, type Patch, patch, scenario } from '../bug.ts';

const shows = (...kinds: string[]): RegExp => new RegExp(`a queue shows no "(${kinds.join('|')})"`);
const inQueues = (file: string, find: string, replace?: string): Patch =>
  patch(`broker/queues/${file}`, find, replace);

const BUGS: readonly Bug[] = [
  {
    name: 'hand out a job past compacted ones before its turn is stored',
    patches: [inQueues('dispatch/job-source.ts', 'page.offsets.length < page.to - page.from', 'false')],
    caughtBy: scenario('broker/queues/failover', 'once compaction has hidden jobs*'),
  },
  {
    name: "answer a job's acknowledgement before it is committed",
    patches: [
      inQueues(
        'work.ts',
        'queue.takers.serve();\n  await term.sync();',
        'queue.takers.serve();\n  term.sync().catch(() => {});',
      ),
    ],
    caughtBy: shows('came-back'),
  },
  {
    name: 'forget the jobs behind a key when the leader changes',
    patches: [
      inQueues(
        'dispatch/key-queue.ts',
        'this.count = rows.cell(row, KEY_ROW.count);',
        'this.knownTo = this.last + 1;',
      ),
    ],
    caughtBy: shows('lost'),
  },
  {
    name: "let a key's next job pass one that is retried",
    patches: [
      inQueues(
        'dispatch/dispatcher.ts',
        'backlog.fail(key, dueMs, reason);',
        `if (isLast || key.count === 0) return backlog.fail(key, dueMs, reason);
        backlog.delay(key.id, key.head, dueMs);
        backlog.finish(key);`,
      ),
    ],
    caughtBy: shows('reordered'),
  },
  {
    name: "run a delayed job beside its key's others",
    patches: [
      inQueues('dispatch/feeder.ts', 'backlog.delay(keyId, ', 'backlog.delay(2 ** 40 + record.offset, '),
    ],
    caughtBy: shows('reordered', 'overlapped'),
  },
  {
    name: "stop reading at a key's long line of jobs",
    patches: [
      inQueues(
        'dispatch/feeder.ts',
        'while (at < end && ',
        'if (backlog.unknown.size > 0) throw new FlotillaError("UNAVAILABLE", "");\nwhile (at < end && backlog.unknown.size === 0 && ',
      ),
      inQueues('dispatch/feeder.ts', 'import type { FlotillaError }', 'import { FlotillaError }'),
    ],
    caughtBy: /a stuck key holds up no other/,
  },
  {
    name: "forget a job's attempts when the leader changes",
    patches: [inQueues('dispatch/key-queue.ts', 'this.attempts = rows.cell(row, KEY_ROW.attempts);')],
    caughtBy: shows('wrong-attempt', 'wrong-dead-letter'),
  },
  {
    name: 'spend no attempt of a job whose lease lapses',
    patches: [
      inQueues('dispatch/dispatcher.ts', 'this.fail(lease, `its lease', 'this.release(lease, `its lease'),
    ],
    caughtBy: /a job that kills its workers ends in the dead letters/,
  },
  {
    name: 'forget when a delayed job is due when the leader changes',
    patches: [
      inQueues(
        'dispatch/backlog.ts',
        'this.delayed.push(delayed.cell(row, order), ',
        'this.delayed.push(0, ',
      ),
    ],
    caughtBy: shows('early'),
  },
  {
    name: "take an earlier leader's receipt for another job's",
    patches: [inQueues('dispatch/leases.ts', 'name.term === this.term.number ?', 'true ?')],
    caughtBy: shows('lost', 'came-back', 'stale-commit', 'reordered'),
  },
  {
    name: 'commit a transaction whose job has gone to another worker',
    patches: [
      inQueues(
        'dispatch/staging.ts',
        "if (typeof lease === 'number') return lease;",
        "if (typeof lease === 'number') continue;",
      ),
    ],
    caughtBy: shows('duplicated-result', 'torn'),
  },
  {
    name: 'write a dead letter, and only then finish its job',
    patches: [
      inQueues(
        'dispatch/dead-letters.ts',
        'const { transactionId } = this;',
        'const { transactionId } = this;\nacks.length = 0;',
      ),
      inQueues(
        'dispatch/dead-letters.ts',
        '      return true;\n    } catch',
        `for (const lease of this.closed ? [] : taken) {
          leases.end(lease);
          this.owner.acknowledge(lease.backlog, lease.key);
        }
        return true;
        } catch`,
      ),
    ],
    caughtBy: shows('settled-twice'),
  },
  {
    name: 'redrive only the first of several dead jobs',
    patches: [inQueues('dispatch/redrive.ts', 'if (job && ', 'if (job && count === 0 && ')],
    caughtBy: shows('lost'),
  },
  {
    name: 'redrive the same dead jobs a second time',
    patches: [
      inQueues(
        'dispatch/redrive.ts',
        'while (cursor.next < end) {',
        'for (cursor.next = 0; cursor.next < end; ) {',
      ),
    ],
    caughtBy: shows('came-back'),
  },
];

export const QUEUE_BUGS: readonly Bug[] = BUGS.map((bug) => ({ ...bug, among: hasQueue }));
