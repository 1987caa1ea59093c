/** Asks the disks, never the nodes, whether what a node promises would outlast a power loss. */
import { encodeEntries } from '../../../src/log/entry-format.ts';
import type {
  Entry,
  GroupId,
  LogIndex,
  Member,
  Membership,
  NodeId,
  ReplicaId,
  Term,
} from '../../../src/raft/types.ts';
import { simulatedBytes } from '../platform/bytes.ts';
import type { SimDrive } from '../platform/drive.ts';
import { DurableImage } from './durable-image.ts';
import { Violation } from './violation.ts';

/** An entry's checksum, length, index and term. */
const FINGERPRINT_BYTES = 24;

export interface Claim {
  readonly index: LogIndex;
  readonly term: Term;
  readonly entry: Entry | undefined;
}

export class Durability {
  /**
   * Whether every entry is looked for by running recovery, which is slow. Otherwise that is done only
   * when its bytes are not found in a synced file with a synced name.
   */
  thorough = false;
  /** Disks that the test has damaged or wiped. They owe nothing, and no rule is broken by their loss. */
  private readonly excused = new Set<string | undefined>();
  private readonly diskIds = new Map<NodeId, string>();
  checkCount = 0;
  private readonly images = new Map<NodeId, DurableImage>();
  private readonly fingerprints = new Map<Entry, Buffer>();

  watch(nodeId: NodeId, diskId: string, drive: SimDrive): void {
    const before = this.diskIds.get(nodeId) ?? diskId;
    if (before !== diskId && !this.excused.has(before)) {
      throw new Violation('a disk that nobody harmed keeps its state', { nodeId });
    }
    this.diskIds.set(nodeId, diskId);
    this.images.set(nodeId, new DurableImage(drive));
  }

  /** Covers the disk that the node last ran on, and another if it is named. */
  excuse(nodeId: NodeId, diskId?: string): void {
    this.excused.add(this.diskIds.get(nodeId)).add(diskId);
  }

  isExcused(diskId: string): boolean {
    return this.excused.has(diskId);
  }

  async requireVote(groupId: GroupId, voter: Member, term: Term, candidate: ReplicaId): Promise<void> {
    if (this.excused.has(voter.diskId)) return;
    this.checkCount++;
    const ballot = (await this.images.get(voter.nodeId)?.log(groupId, voter.replicaId))?.ballot;
    if (ballot && (ballot.term > term || (ballot.term === term && ballot.votedFor === candidate))) return;
    throw new Violation('a vote is durable before it is sent', { groupId, voter, term, candidate, ballot });
  }

  async requireEntry(groupId: GroupId, member: Member, claim: Claim): Promise<void> {
    this.checkCount++;
    if (this.showsBytes(member, claim) || (await this.recovers(groupId, member, claim))) return;
    const { index, term } = claim;
    throw new Violation('an append reply confirms only what is durable', { groupId, member, index, term });
  }

  /** The leader counted under the last of its memberships at the time, which is one of these. */
  async requireMajority(groupId: GroupId, memberships: readonly Membership[], entry: Entry): Promise<void> {
    this.checkCount++;
    const { index, term } = entry;
    const claim = { index, term, entry };
    for (const { voters } of memberships) {
      const rest = voters.filter((voter) => !this.showsBytes(voter, claim));
      let holderCount = voters.length - rest.length;
      for (const voter of rest) {
        if (2 * holderCount <= voters.length && (await this.recovers(groupId, voter, claim))) holderCount++;
      }
      if (2 * holderCount > voters.length) return;
    }
    throw new Violation('an entry is durable on a majority before it counts as committed', {
      groupId,
      index,
      term,
    });
  }

  private showsBytes({ nodeId, diskId }: Member, { entry }: Claim): boolean {
    if (this.excused.has(diskId)) return true;
    if (this.thorough || entry === undefined) return false;
    const fingerprint =
      this.fingerprints.get(entry) ??
      Buffer.concat(encodeEntries(simulatedBytes, [entry]), FINGERPRINT_BYTES);
    this.fingerprints.set(entry, fingerprint);
    return this.images.get(nodeId)?.drive.holdsDurably(fingerprint) ?? false;
  }

  private async recovers(groupId: GroupId, { nodeId, replicaId }: Member, claim: Claim): Promise<boolean> {
    const log = await this.images.get(nodeId)?.log(groupId, replicaId);
    return log !== undefined && (claim.index < log.base.index || log.termAt(claim.index) === claim.term);
  }
}
