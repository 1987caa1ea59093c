// What workers ask of a queue, on its shard's leader.
import type { NodeId } from '../../replication/types.ts';
import type { Deadline } from '../core/deadline.ts';
import { backedUp } from '../core/errors.ts';
import { catchUp } from './describe.ts';
import type { Dispatcher } from './dispatch/dispatcher.ts';
import {
  Action,
  type Settlement,
  type TakeCall,
  type TakeReply,
  type TransactionReference,
  Verdict,
} from './generated/queues.js';
import { readReceipt, refusalOf } from './receipts.ts';
import { DEAD } from './state/rows.ts';

/** The share of a request's time that is kept for its answer. */
const ANSWER_SHARE = 0.1;

export async function take(
  queue: Dispatcher,
  call: TakeCall,
  deadline: Deadline,
  from: NodeId,
): Promise<TakeReply> {
  const { term, leases } = queue;
  const { host } = term.context;
  const linkEpoch = host.linkEpoch(from);
  const isGone = (): boolean => from !== host.nodeId && host.linkEpoch(from) !== linkEpoch;
  // One who does not wait should still get a job whose write was acknowledged before.
  if (call.waitMs === 0 && queue.available === 0) await catchUp(queue, deadline, () => queue.available > 0);
  checkOpen(queue);
  const waitMs = Math.min(call.waitMs, deadline.remainingMs * (1 - ANSWER_SHARE));
  const jobs = waitMs === 0 ? queue.lease(call.max) : await queue.takers.wait(call.max, waitMs, isGone);
  const { leaseMs } = queue.definition;
  let delivered = false;
  try {
    // Unless a job's turn is stored, a new leader could run after it an older one that this leader never saw.
    if (jobs.some(({ partition }) => queue.feeders[partition]?.source.sawHoles)) await term.sync();
    // A deposed leader would hand out jobs that have been acknowledged to its successor.
    else await term.confirm();
    // The router would drop the answer, and each job in it would spend an attempt unseen.
    if (jobs.length > 0 && host.isBackedUp(from)) throw backedUp(from).withOutcome('not-written');
    delivered = !isGone() && !deadline.passed;
  } finally {
    for (const { receipt } of delivered ? [] : jobs) {
      const lease = leases.find(receipt);
      if (typeof lease !== 'number') queue.release(lease);
    }
  }
  return { leaseMs, jobs: delivered ? jobs : [] };
}

export async function settle(queue: Dispatcher, settlements: readonly Settlement[]): Promise<Verdict[]> {
  const { term, definition } = queue;
  checkOpen(queue);
  const verdicts = settlements.map((settlement) => settleOne(queue, settlement));
  queue.takers.serve();
  await term.sync();
  // Only now does the state have a first copy that was still under way.
  return verdicts.map((verdict, at) => {
    if (verdict !== Verdict.STALE) return verdict;
    const { receipt, action } = settlements[at] as Settlement;
    const lease = readReceipt(definition.id, receipt);
    const isRepeat = typeof lease !== 'number' && term.state.settled.has(lease.term, lease.serial, action);
    return isRepeat ? Verdict.SETTLED : verdict;
  });
}

export async function stage(
  queue: Dispatcher,
  transaction: TransactionReference,
  receipts: readonly string[],
): Promise<void> {
  checkOpen(queue);
  const verdict = queue.staging.stage(transaction, receipts);
  await queue.term.sync();
  if (verdict !== Verdict.SETTLED) throw refusalOf(verdict);
}

function checkOpen({ term, ending }: Dispatcher): void {
  term.checkWritable();
  if (ending !== undefined) throw ending;
}

function settleOne(queue: Dispatcher, { receipt, action, reason, delayMs }: Settlement): Verdict {
  const { leases, term } = queue;
  const lease = leases.find(receipt);
  if (typeof lease === 'number') return lease;
  // That of a dead letter was given to no worker.
  if (lease.key.dueMs === DEAD) return Verdict.STALE;
  if (action === Action.EXTEND) {
    leases.extend(lease);
    return Verdict.SETTLED;
  }
  if (lease.staged) return Verdict.STAGED;
  term.noteSettled(term.number, lease.serial, action);
  switch (action) {
    case Action.ACK:
      leases.end(lease);
      queue.acknowledge(lease.backlog, lease.key);
      break;
    case Action.RETRY:
      queue.fail(lease, reason || 'its last attempt failed', delayMs);
      break;
    case Action.REJECT:
      queue.fail(lease, reason || 'it was rejected', DEAD);
      break;
    case Action.RELEASE:
      queue.release(lease);
  }
  return Verdict.SETTLED;
}
