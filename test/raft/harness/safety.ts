import assert from 'node:assert/strict';
import type { Message } from '../../../src/raft/messages.ts';
import type { Entry, LogIndex, ReplicaId, Term } from '../../../src/raft/types.ts';
import type { Peer } from './peer.ts';

/** Raft's safety properties, checked as each effect happens. Entries are shared objects, so identity is equality. */
export class Safety {
  /** Every replica there has ever been. */
  readonly replicas = new Map<ReplicaId, Peer>();
  readonly leaders = new Map<Term, ReplicaId>();
  private readonly committed: { readonly entry: Entry; readonly inTerm: Term }[] = [];
  private readonly votes = new Map<string, ReplicaId>();

  get committedCount(): LogIndex {
    return this.committed.length;
  }

  isCommitted(entry: Entry): boolean {
    return this.committed[entry.index - 1]?.entry === entry;
  }

  checkRole({ raft, member, log }: Peer): void {
    if (raft.role !== 'leader' || this.leaders.get(raft.term) === member.replicaId) return;
    assert(!this.leaders.has(raft.term), `term ${raft.term} has two leaders`);
    assert.equal(log.durable.ballot.term, raft.term, 'a leader took office before its own vote was durable');
    this.leaders.set(raft.term, member.replicaId);
    for (const { entry, inTerm } of this.committed) {
      assert(
        inTerm > raft.term || log.current.entries[entry.index - 1] === entry,
        'a leader lacks a committed entry',
      );
    }
  }

  checkCommit(peer: Peer): void {
    const { raft, log } = peer;
    assert(raft.commitIndex <= log.last.index, 'the commit index is beyond the log');
    for (const entry of log.current.entries.slice(0, raft.commitIndex)) {
      if (entry.index > this.committed.length) this.noteCommit(peer, entry);
      assert(this.isCommitted(entry), `replicas committed different entries at ${entry.index}`);
    }
  }

  checkSend({ log }: Peer, message: Message): void {
    if (message.kind === 'resign' || message.kind === 'resignReply') return;
    const { ballot, entries } = log.durable;
    assert(ballot.term >= message.term, `${message.kind} was sent in a term that is not durable`);
    if (message.kind === 'vote') this.noteVote(message.from, message.term, message.from, ballot.votedFor);
    if (message.kind === 'voteReply' && message.granted) {
      this.noteVote(message.from, message.term, message.to, ballot.votedFor);
    }
    if (message.kind === 'appended' && message.matchIndex > 0) {
      const position = message.matchIndex - 1;
      const durable = entries[position];
      assert(
        durable && durable === log.current.entries[position],
        'an entry was acknowledged before it was durable',
      );
    }
  }

  private noteVote(
    voter: ReplicaId,
    term: Term,
    candidate: ReplicaId,
    durableVote: ReplicaId | undefined,
  ): void {
    assert.equal(durableVote, candidate, 'a vote was cast before it was durable');
    const key = `${voter} in ${term}`;
    assert.equal(this.votes.get(key) ?? candidate, candidate, `${key} voted twice`);
    this.votes.set(key, candidate);
  }

  private noteCommit({ raft }: Peer, entry: Entry): void {
    assert.equal(raft.role, 'leader', 'a follower was the first to commit an entry');
    const { voters } = raft.membership;
    const holders = voters.filter(
      ({ replicaId }) => this.replicas.get(replicaId)?.log.durable.entries[entry.index - 1] === entry,
    );
    assert(
      holders.length * 2 > voters.length,
      `entry ${entry.index} committed before a majority had synced it`,
    );
    this.committed.push({ entry, inTerm: raft.term });
  }
}
