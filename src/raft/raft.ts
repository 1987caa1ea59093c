/**
 * One replica of one Raft group, as synchronous logic: the host calls a method for each input, and the
 * core answers through `Effects`. The same inputs always give the same effects.
 *
 * It is the Raft of Ongaro's thesis (pre-vote, learners, one membership change at a time, ReadIndex,
 * leadership transfer), less the heartbeats. A node hosts thousands of groups, so it pings its peers
 * once for all of them, and a follower stays loyal to its leader for as long as the link to that node
 * keeps its epoch. Three things make up for the heartbeats that are not sent:
 *
 * - a leader that steps down says so until it is heard;
 * - a leader repeats whatever a linked follower has not confirmed;
 * - a slow audit has each follower ask whether its leader still leads.
 *
 * A replica with nothing to wait for is asleep: it takes no ticks and sends nothing.
 *
 * Left out on purpose: leases, since no clock is trusted for safety, and joint consensus.
 */
import { fence } from './divergence.ts';
import { campaign, couldWin, countOwnVote, tickElection } from './election.ts';
import type {
  Address,
  Environment,
  FollowerStatus,
  LogView,
  RaftOptions,
  ReadId,
  Role,
  WriteId,
} from './environment.ts';
import { acknowledge, reportRoom } from './following.ts';
import { giveWay, isRefused, tickAbstention } from './give-way.ts';
import {
  advanceCommit,
  appendAsLeader,
  changeMembership,
  mayChangeMembership,
  tickLeader,
} from './leading.ts';
import { audit, linkChanged, start, tickLoyalty } from './liveness.ts';
import { loadMembership, membershipAt } from './membership.ts';
import type { Message, SnapshotOffer } from './messages.ts';
import { askForReads, confirmReads, startRead, tickReads } from './reads.ts';
import { receive } from './receive.ts';
import { entriesLoaded, replicate, snapshotEnded } from './replication.ts';
import { resign, tickResignation } from './roles.ts';
import { installSnapshot, wantsSnapshot } from './snapshots.ts';
import { State } from './state.ts';
import { inviteSuccessor, startTransfer } from './transfer.ts';
import type { Entry, LogIndex, Membership, NodeId, ReplicaId, Term } from './types.ts';
import { completeWrite } from './writes.ts';

export class Raft {
  private readonly state: State;

  /** Causes no effect. Call `start` next. One `options` object can serve every replica. */
  constructor(log: LogView, environment: Environment, options: RaftOptions) {
    this.state = new State(log, environment, options);
    loadMembership(this.state);
  }

  get term(): Term {
    return this.state.term;
  }

  get role(): Role {
    if (this.state.leading) return 'leader';
    return this.state.campaign?.phase === 'vote' ? 'candidate' : 'follower';
  }

  /** This replica, or a leader on a live link. */
  get leader(): Address | undefined {
    return this.state.leading?.self ?? this.state.following?.leader;
  }

  /** Starts at the snapshot's index. */
  get commitIndex(): LogIndex {
    return this.state.commitIndex;
  }

  /** On a leader, the index of its no-op: it may serve once that is applied. */
  get termStartIndex(): LogIndex | undefined {
    return this.state.leading?.startIndex;
  }

  /** A leader that is handing over takes no entries. */
  get transferring(): boolean {
    return this.state.leading?.transfer !== undefined;
  }

  /** The latest in the log, committed or not. It is the one that counts. */
  get membership(): Membership {
    return this.state.membership;
  }

  get committedMembership(): Membership {
    return membershipAt(this.state, this.state.commitIndex);
  }

  /** Leading, not handing over, and with its no-op and the last change committed. */
  get mayChangeMembership(): boolean {
    return mayChangeMembership(this.state);
  }

  /** Whether this is a voter with links to a majority. */
  get electable(): boolean {
    return !this.state.fenced && couldWin(this.state);
  }

  /** Every other member, on a leader. */
  get followers(): readonly FollowerStatus[] {
    return this.state.leading?.followers ?? [];
  }

  /**
   * Begins to look for a leader. A sole voter, and the first founder of a new group, campaign at once. So does the
   * first in line with `atOnce`, which is for when the links have had time to form.
   */
  start(atOnce = false): void {
    start(this.state, atOnce);
  }

  /** False once the replica is asleep: it needs no more ticks until it calls `wake`. */
  tick(): boolean {
    const { state } = this;
    state.awake = false;
    // Whatever still waits for something sets the flag again, without troubling the host.
    state.ticking = true;
    if (state.leading) tickLeader(state, state.leading);
    else if (state.following) tickLoyalty(state, state.following);
    if (!state.leading && !state.fenced) tickElection(state);
    if (state.abstainTicksLeft > 0) tickAbstention(state);
    if (state.resignation) tickResignation(state, state.resignation);
    if (state.reads) tickReads(state, state.reads);
    state.ticking = false;
    return state.awake;
  }

  /** Sends what has gathered since `requestFlush`: entries, news of commits, and reads. */
  flush(): void {
    const { state } = this;
    askForReads(state);
    state.flushRequested = false;
    if (!state.leading) return;
    replicate(state, state.leading);
    confirmReads(state, state.leading);
    inviteSuccessor(state, state.leading);
  }

  /** A message for another replica id is dropped. */
  receive(from: NodeId, message: Message): void {
    receive(this.state, from, message);
  }

  /** That write and all before it are synced. */
  persisted(write: WriteId): void {
    const { state } = this;
    completeWrite(state, write);
    if (state.leading) advanceCommit(state, state.leading);
    else if (state.following) acknowledge(state, state.following);
    else countOwnVote(state);
  }

  /** Only on a leader that is not `transferring`. The entry has its `term` and follows `log.last`. */
  propose(entry: Entry): void {
    appendAsLeader(this.state, entry);
  }

  /** Only while `mayChangeMembership`. At most one voter may come or go; learners change freely. */
  changeMembership(next: Membership): void {
    changeMembership(this.state, next);
  }

  /** ReadIndex, in any role. It outlasts a change of leader, and ends in `readDone` within `readTicks`. */
  read(id: ReadId): void {
    startRead(this.state, id);
  }

  /**
   * Hands over to that voter, or else to the best one that is linked and fit, once all entries are
   * committed. False if there is none. After `transferTicks` the leader gives up and carries on.
   */
  transferLeadership(to?: ReplicaId): boolean {
    return startTransfer(this.state, to);
  }

  /** Stops leading at once, and has the followers elect. Call it before deleting a replica, too. */
  stepDown(): void {
    resign(this.state);
  }

  /** Whether this is a leader whose last entries cannot commit, because voters that are `full` refuse them. */
  isRefused(full: (nodeId: NodeId) => boolean): boolean {
    return isRefused(this.state, full);
  }

  /** Steps down so that the next term does without the uncommitted entries. False if it could not. */
  giveWay(): boolean {
    return giveWay(this.state);
  }

  /** Takes no more part in the group, for good. */
  fence(): void {
    fence(this.state);
  }

  /** Starts a pre-vote now, unless there is a leader or this replica may not stand. */
  campaign(): void {
    if (!this.leader && this.role === 'follower') campaign(this.state);
  }

  /** `linkEpoch` of that node changed, or it is now known to have `crashed`. Cheap if it is no member. */
  linkChanged(nodeId: NodeId, crashed: boolean): void {
    linkChanged(this.state, nodeId, crashed);
  }

  /** Has a follower check that its leader still leads. Call it now and then, for a few groups at a time. */
  audit(): void {
    audit(this.state);
  }

  /** `admits` may say yes again. Only a shortcut: the leader also asks by itself. */
  roomFreed(): void {
    reportRoom(this.state);
  }

  /** The answer to a `load` that returned undefined. Harmless if things have moved on. */
  loaded(follower: ReplicaId, entries: readonly Entry[]): void {
    entriesLoaded(this.state, follower, entries);
  }

  /** The transfer that `sendSnapshot` asked for in `term` is over, whether installed, declined or failed. */
  snapshotEnded(follower: ReplicaId, term: Term): void {
    snapshotEnded(this.state, follower, term);
  }

  /** Whether the snapshot's bytes are worth receiving. If not, the leader is told where this log stands. */
  wantsSnapshot(from: NodeId, offer: SnapshotOffer): boolean {
    return wantsSnapshot(this.state, from, offer);
  }

  /**
   * Judges the offer again, now that its bytes are synced, and if it is still wanted calls `install`,
   * which must switch the log at once and lead to `persisted(write)`. The host then restores its state
   * machine; `commitIndex` is at least the snapshot's.
   */
  installSnapshot(
    from: NodeId,
    offer: SnapshotOffer,
    install: (keepTail: boolean, write: WriteId) => void,
  ): boolean {
    return installSnapshot(this.state, from, offer, install);
  }
}
