import { type Hello, type Refusal, RefusalReason } from '../links/generated/control.js';
import { refusal } from '../links/handshake.ts';
import { JOIN_TARGET } from '../links/mesh.ts';
import type { StoredIdentity } from './identity.ts';

/** Why this node will not speak with an authenticated other, if it will not. Both sides ask. */
export function objectionTo(ours: StoredIdentity, theirs: Hello): Refusal | undefined {
  const { nodeId, founding, roster } = ours;
  if (founding && theirs.founding && founding.clusterId !== theirs.founding.clusterId) {
    const message = `node ${nodeId} belongs to cluster ${founding.clusterId}, and node ${theirs.nodeId} to cluster ${theirs.founding.clusterId}`;
    return refusal(
      RefusalReason.OTHER_CLUSTER,
      message,
      isAlone(ours) ? {} : { clusterId: founding.clusterId },
    );
  }
  if (theirs.nodeId === nodeId || theirs.nodeId === JOIN_TARGET) {
    return refusal(RefusalReason.MISADDRESSED, `two nodes have id ${theirs.nodeId}: give each its own --id`);
  }
  if (theirs.toNodeId !== nodeId && theirs.toNodeId !== JOIN_TARGET) {
    return refusal(
      RefusalReason.MISADDRESSED,
      `node ${nodeId} answers at the address of node ${theirs.toNodeId}`,
    );
  }
  if (!founding) {
    if (theirs.founding || ours.addressOf(theirs.nodeId) !== undefined) return undefined;
    return refusal(
      RefusalReason.MISADDRESSED,
      `node ${nodeId} is in no cluster yet, nor is node ${theirs.nodeId} among its --peers`,
    );
  }
  if (roster.lostDisks.includes(theirs.diskId)) {
    const message = `A forced recovery gave up the data folder of broker ${theirs.nodeId}. Start that broker on an empty folder.`;
    return refusal(RefusalReason.GIVEN_UP, message);
  }
  // A node that was added while we were away may be the only one who can tell us so.
  if (ours.lists(theirs.nodeId) || (theirs.founding && theirs.rosterVersion > roster.version))
    return undefined;
  const command = `flotilla cluster add ${theirs.nodeId} ${theirs.address || 'HOST:PORT'}`;
  return refusal(
    RefusalReason.NOT_A_MEMBER,
    `Broker ${theirs.nodeId} is not in the cluster. Add it first: ${command}`,
    { rosterVersion: roster.version },
  );
}

/** In a cluster that has no other node. */
export function isAlone({ founding, roster, nodeId }: StoredIdentity): boolean {
  return founding !== undefined && roster.entries.every((entry) => entry.nodeId === nodeId);
}
