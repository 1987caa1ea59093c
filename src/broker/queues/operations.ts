// `take` and `settle`, on the node that was asked.
import { FlotillaError } from '../../wire/errors.ts';
import type { Requests } from '../../wire/requests.ts';
import type { Results } from '../../wire/results.ts';
import { Deadline } from '../core/deadline.ts';
import { unlessRefused } from '../core/errors.ts';
import type { Call, Need, Principal, WireOperations } from '../core/operation.ts';
import { SETTLE, TAKE } from './calls.ts';
import { checkWhole, type QueueGateway } from './gateway.ts';
import { Action, type Job, type QueueCall, Verdict } from './generated/queues.js';
import { refusalOf } from './receipts.ts';

/** A long wait is made of short ones, so that the leader soon forgets a worker that has gone. */
const POLL_MS = 5_000;
const RELEASE_MS = 5_000;
/** The share of a request's time that is kept for its answer. */
const ANSWER_SHARE = 0.2;

const ACTIONS = {
  ack: Action.ACK,
  retry: Action.RETRY,
  reject: Action.REJECT,
  extend: Action.EXTEND,
  release: Action.RELEASE,
} as const;

export type WorkerOperations = WireOperations<'take' | 'settle'>;

export function workerOperations(gateway: QueueGateway): WorkerOperations {
  const needs = ({ queue }: { readonly queue: string }): Need[] => [
    { on: 'queue', name: queue, action: 'read' },
  ];
  return {
    take: { needs, run: (request, call) => take(gateway, request, call) },
    settle: {
      needs,
      run: ({ queue, jobs }, call) =>
        gateway.asWorker(queue, call, async (address) => {
          const settlements = jobs.map((job) => ({ ...job, action: ACTIONS[job.action] }));
          const { verdicts } = await gateway.shards.call(
            queue,
            SETTLE,
            { jobs: settlements, ...address },
            call.deadline,
          );
          return { jobs: verdicts.map(resultOf) };
        }),
    },
  };
}

function resultOf(verdict: Verdict): Results['settle']['jobs'][number] {
  if (verdict === Verdict.SETTLED) return {};
  const { code, message, retryable } = refusalOf(verdict);
  return { error: { code, message, retryable } };
}

function take(gateway: QueueGateway, request: Requests['take'], call: Call): Promise<Results['take']> {
  const { queue, max = 1, waitMs = 0 } = request;
  const { session, deadline } = call;
  const { counters } = gateway.context.platform;
  const patience = deadline.within(Math.min(waitMs, deadline.remainingMs * (1 - ANSWER_SHARE)));
  return gateway.asWorker(queue, call, async (address, topic) => {
    for (;;) {
      const poll = { max, waitMs: Math.min(POLL_MS, patience.remainingMs), ...address };
      const { leaseMs, jobs } = await gateway.shards.call(queue, TAKE, poll, deadline);
      try {
        // The token may have expired or been replaced during the wait.
        session.requireSignedIn();
        if (session.principal !== call.principal) checkWorker(session.principal, queue, topic);
      } catch (error) {
        giveBack(gateway, address, jobs);
        throw error;
      }
      if (session.closed) giveBack(gateway, address, jobs.splice(0));
      if (jobs.length === 0 && !patience.passed && !session.closed) continue;
      counters.add('deliveredRecords', jobs.length);
      counters.add(
        'deliveredBytes',
        jobs.reduce((sum, { key, value }) => sum + (key?.length ?? 0) + (value?.length ?? 0), 0),
      );
      return { topic, leaseMs, jobs, leader: gateway.shards.leaderNode(address.shard) };
    }
  });
}

function checkWorker(principal: Principal, queue: string, topic: string): void {
  checkWhole(principal, topic, 'read');
  if (principal.may({ on: 'queue', name: queue, action: 'read' })) return;
  throw new FlotillaError('FORBIDDEN', `the token does not allow "read" on queue ${JSON.stringify(queue)}`);
}

/** Jobs that no worker has seen. Otherwise each would wait out its lease, and spend an attempt. */
function giveBack({ shards, context }: QueueGateway, address: QueueCall, jobs: readonly Job[]): void {
  if (jobs.length === 0) return;
  const call = { ...address, jobs: jobs.map(({ receipt }) => ({ receipt, action: Action.RELEASE })) };
  void unlessRefused(
    shards.call(address.name, SETTLE, call, new Deadline(context.platform.clock, RELEASE_MS)),
  );
}
