import type { Timer } from '../../platform/clock.ts';
import type { FlotillaError } from '../../wire/errors.ts';
import type { SubscriptionEvent } from '../../wire/events.ts';
import type { SubscribeRequest } from '../../wire/requests.ts';
import type { SubscribeResult } from '../../wire/results.ts';
import type { Scope } from '../transport/scope.ts';
import { Assignment, type AssignmentOwner } from './assignment.ts';
import type { PartitionBuffer } from './partition-buffer.ts';
import { TopicConsumer } from './topic-consumer.ts';

/** Each commit is a replicated write, so a busy member makes them no more often than this. */
const COMMIT_GAP_MS = 100;

/** A topic read as a member of a consumer group. It resumes by its member id. */
export class GroupConsumer extends TopicConsumer implements AssignmentOwner {
  readonly assignments = new Map<number, Assignment>();
  readonly stranded: AssignmentOwner['stranded'] = new Map();
  private readonly uncommitted = new Set<Assignment>();
  private readonly releasing = new WeakSet<Assignment>();
  private commitTimer: Timer | undefined;
  private commitDeferred = false;
  private committedAtMs = Number.NEGATIVE_INFINITY;
  private leaving = false;
  private failing = false;

  override opened(result: SubscribeResult, request: SubscribeRequest): void {
    super.opened(result, request);
    for (const [partition, assignment] of this.assignments) {
      if (result.offsets[partition] === undefined) this.lose(assignment);
    }
  }

  override event(event: SubscriptionEvent): void {
    if (event.event === 'assigned') this.assigned(event.partition, event.epoch, event.offset);
    else if (event.event === 'revoked') this.revoked(event.partition, event.epoch, event.lost);
    else super.event(event);
    // The timer may be a hidden tab's, a minute late.
    if (this.uncommitted.size > 0) this.planCommit();
  }

  override interrupted(): void {
    super.interrupted();
    for (const assignment of this.assignments.values()) assignment.setConnected(false);
  }

  survives(error: FlotillaError): boolean {
    // Nobody else knows an id that we made up: it was taken by a late copy of our own request.
    return error.code === 'FENCED' && this.context.options.memberId === undefined;
  }

  override failed(error: FlotillaError): void {
    this.failing = true;
    if (this.stream.live === undefined)
      for (const assignment of this.assignments.values()) this.lose(assignment);
    super.failed(error);
  }

  override seek(buffer: PartitionBuffer, offset: number): void {
    super.seek(buffer, offset);
    this.assignments.get(buffer.partition)?.moved();
  }

  commitSoon(assignment: Assignment): void {
    this.uncommitted.add(assignment);
    this.planCommit();
  }

  lost({ buffer: { topic, partition }, epoch }: Assignment): void {
    const { events } = this.context.pool;
    const { group = '', onRevoke } = this.context.options;
    events.emit({ type: 'lost', group, topic, partition, epoch });
    // A failure is thrown from the loop.
    if (onRevoke !== undefined || this.failing) return;
    events.warn(
      `consumer group "${group}" took partitions of "${topic}" from this member without waiting for it, so records may be handled twice. ` +
        'If a handler blocks the event loop, raise sessionTimeoutMs; if one is slow, releaseTimeoutMs',
    );
  }

  override async close(scope: Scope, graceMs: number): Promise<void> {
    this.leaving = true;
    this.commitTimer?.cancel();
    const held = [...this.assignments.values()];
    const revoked = Promise.all(held.map((assignment) => assignment.end()));
    // The loop may itself be waiting for this call, with a record in hand that it will never finish.
    await scope.allow(graceMs, revoked);
    for (const assignment of held) assignment.buffer.abandon();
    // So may a callback, which must not keep what is done from being committed.
    await scope.allow(scope.remainingMs / 2, revoked);
    const leave = async (): Promise<void> => {
      await Promise.allSettled(held.map((assignment) => assignment.commit()));
      if (this.topicId !== undefined) await this.stream.unsubscribe();
    };
    await scope.allow(scope.remainingMs, leave());
    await super.close(scope, 0);
  }

  private assigned(partition: number, epoch: number, offset: number): void {
    const held = this.assignments.get(partition);
    if (held?.epoch === epoch) {
      // Kept across a reconnect. The broker begins again at the last commit, and we are further on.
      if (held.buffer.state !== 'stopped' && held.buffer.received !== offset) this.realign(held.buffer);
      held.setConnected(true);
      return;
    }
    if (held !== undefined) this.lose(held);
    if (this.leaving) return;
    const buffer = this.addBuffer(partition, offset, epoch);
    this.assignments.set(partition, new Assignment(this, buffer, held?.end() ?? this.context.returned));
  }

  private revoked(partition: number, epoch: number, lost: boolean): void {
    const held = this.assignments.get(partition);
    if (held?.epoch !== epoch) {
      if (!lost) void this.release(partition, epoch);
    } else if (lost) {
      this.lose(held);
    } else if (!this.releasing.has(held)) {
      this.releasing.add(held);
      void this.handOver(held);
    }
  }

  private async handOver(assignment: Assignment): Promise<void> {
    await assignment.end();
    if (!assignment.lost) await this.release(assignment.buffer.partition, assignment.epoch);
    this.drop(assignment);
  }

  private lose(assignment: Assignment): void {
    assignment.lose();
    void assignment.end().then(() => this.drop(assignment));
  }

  private drop(assignment: Assignment): void {
    const { partition } = assignment.buffer;
    if (this.assignments.get(partition) !== assignment) return;
    this.assignments.delete(partition);
    this.buffers.delete(partition);
  }

  private async release(partition: number, epoch: number): Promise<void> {
    await this.stream.call('release', { partition, epoch }).catch((error) => this.refused(error));
  }

  private planCommit(): void {
    if (this.commitDeferred || this.leaving) return;
    const { clock } = this.context.pool.platform;
    const delayMs = Math.ceil(this.committedAtMs + COMMIT_GAP_MS - clock.monotonicMs());
    if (delayMs > 0) {
      this.commitTimer ??= clock.after(delayMs, () => this.commitAll());
    } else {
      this.commitDeferred = true;
      clock.defer(() => this.commitAll());
    }
  }

  private commitAll(): void {
    this.commitTimer?.cancel();
    this.commitTimer = undefined;
    this.commitDeferred = false;
    this.committedAtMs = this.context.pool.platform.clock.monotonicMs();
    for (const assignment of this.uncommitted) assignment.commit().catch((error) => this.refused(error));
    this.uncommitted.clear();
  }

  /** To be fenced is to lose a partition, which is an event and no failure. */
  private refused(error: FlotillaError): void {
    if (error.code !== 'FENCED') this.context.fail(error);
  }
}
