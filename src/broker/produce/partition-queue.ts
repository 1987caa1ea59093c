// One session's writes to one partition, kept in order wherever the leader is. Writes are pipelined
// to one leader in one term. One that comes back unwritten is sent again only when all that were
// behind it have come back too, and only if none of those may have been written.
import type { Timer } from '../../platform/clock.ts';
import type { Unsubscribe } from '../../platform/emitter.ts';
import type { GroupId, Leadership, NodeId } from '../../replication/types.ts';
import { FlotillaError } from '../../wire/errors.ts';
import type { Deadline } from '../core/deadline.ts';
import { leaderless, slowRefusal, topicDeleted } from '../core/errors.ts';
import { partitionGroupId } from '../core/group-ids.ts';
import { RETRY_MS } from '../core/router.ts';
import type { CatalogContext, Topic } from '../core/services.ts';
import { APPEND_CALL } from '../partition/calls.ts';
import type { Append } from '../partition/context.ts';
import type { Partitions } from '../partition/partitions.ts';

export interface WriteContext extends CatalogContext {
  readonly partitions: Partitions;
}

export interface Written {
  readonly offset: number;
  readonly leader: NodeId;
}

type Route = Pick<Leadership, 'nodeId' | 'term'>;

interface Write {
  readonly turn: number;
  readonly append: Omit<Append, 'term'>;
  readonly deadline: Deadline;
  /** Why a leader last sent it back, if it named a cause that is the partition's own. */
  refusal?: FlotillaError;
  resolve(written: Written): void;
  reject(error: unknown): void;
}

export class PartitionQueue {
  private readonly context: WriteContext;
  private readonly topic: Topic;
  private readonly partition: number;
  private readonly groupId: GroupId;
  private readonly idle: () => void;
  private waiting: Write[] = [];
  private returned: Write[] = [];
  private inFlight = 0;
  private route: Route | undefined;
  private nextTurn = 0;
  /** The last write that was, or may have been, written. */
  private lastTakenTurn = -1;
  private pause:
    | { readonly timer: Timer; readonly unwatch: Unsubscribe; readonly untilMs: number }
    | undefined;

  constructor(context: WriteContext, topic: Topic, partition: number, idle: () => void) {
    this.context = context;
    this.topic = topic;
    this.partition = partition;
    this.groupId = partitionGroupId(topic, partition);
    this.idle = idle;
  }

  send(append: Omit<Append, 'term'>, deadline: Deadline): Promise<Written> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ turn: this.nextTurn++, append, deadline, resolve, reject });
      const nowMs = this.context.platform.clock.monotonicMs();
      if (this.pause === undefined || nowMs + deadline.remainingMs < this.pause.untilMs) this.advance();
    });
  }

  private advance(): void {
    this.pause?.timer.cancel();
    this.pause?.unwatch();
    this.pause = undefined;
    this.failHopeless();
    const route = this.findRoute();
    const sameRoute = route?.nodeId === this.route?.nodeId && route?.term === this.route?.term;
    if (route !== undefined && this.returned.length === 0 && (this.inFlight === 0 || sameRoute)) {
      this.route = route;
      for (const write of this.waiting.splice(0)) this.dispatch(write, route);
    }
    if (this.waiting.length > 0) this.wait();
    else if (this.inFlight === 0) this.idle();
  }

  private wait(): void {
    if (this.pause !== undefined) return;
    const { platform, router } = this.context;
    const waitMs = this.waiting.reduce(
      (soonest, write) => Math.min(soonest, write.deadline.remainingMs),
      RETRY_MS,
    );
    const timer = platform.clock.after(waitMs, () => this.advance());
    // The news comes from inside Raft, where nothing may be proposed.
    const unwatch = router.leaderChanged(this.groupId).on(() => platform.clock.defer(() => this.wake(timer)));
    this.pause = { timer, unwatch, untilMs: platform.clock.monotonicMs() + waitMs };
  }

  private wake(timer: Timer): void {
    if (this.pause?.timer === timer) this.advance();
  }

  private failHopeless(): void {
    const { catalog, host } = this.context;
    const deleted = catalog.topicById(this.topic.id) === undefined;
    const tooSlow = host.replica(this.groupId)?.leading ? undefined : slowRefusal(host);
    this.waiting = this.waiting.filter((write) => {
      if (deleted) write.reject(topicDeleted(this.topic.name).withOutcome('not-written'));
      else if (tooSlow) write.reject(tooSlow);
      else if (write.deadline.passed || this.context.router.stopped)
        write.reject(write.refusal ?? this.unavailable());
      else return true;
      return false;
    });
  }

  private findRoute(): Route | undefined {
    const { host } = this.context;
    const replica = host.replica(this.groupId);
    return replica?.leading ? { nodeId: host.nodeId, term: replica.term } : host.leadership(this.groupId);
  }

  private dispatch(write: Write, { nodeId, term }: Route): void {
    const { host, router, partitions } = this.context;
    // In Node 20 a spread that is followed by new fields makes a new hidden class each time, which slows all its users.
    const call = Object.assign({}, write.append, { term, groupId: this.groupId });
    const local = nodeId === host.nodeId ? partitions.get(this.groupId) : undefined;
    const appended =
      local?.append(call, write.deadline) ??
      router.call(nodeId, APPEND_CALL, call, write.deadline).then(({ offset }) => offset);
    this.inFlight++;
    appended.then(
      (offset) => {
        this.lastTakenTurn = Math.max(this.lastTakenTurn, write.turn);
        write.resolve({ offset, leader: nodeId });
        this.landed();
      },
      (error: unknown) => {
        const unwritten = error instanceof FlotillaError && error.outcome === 'not-written';
        if (!unwritten) this.lastTakenTurn = Math.max(this.lastTakenTurn, write.turn);
        write.refusal = unwritten && error.partition !== undefined ? error : undefined;
        if (unwritten && error.code === 'UNAVAILABLE') this.returned.push(write);
        else write.reject(error);
        this.landed();
      },
    );
  }

  private landed(): void {
    if (--this.inFlight > 0) return;
    const returned = this.returned.splice(0).sort((a, b) => a.turn - b.turn);
    for (const write of returned)
      if (write.turn < this.lastTakenTurn) write.reject(write.refusal ?? this.unavailable());
    const again = returned.filter((write) => write.turn > this.lastTakenTurn);
    this.waiting = [...again, ...this.waiting];
    // The leader that has just refused would only refuse again.
    if (again.length > 0 && this.findRoute()?.term === this.route?.term) this.wait();
    else this.advance();
  }

  private unavailable(): FlotillaError {
    return leaderless(this.topic, this.partition).withOutcome('not-written');
  }
}
