import type { Store } from '../../log/types.ts';
import { ClusterError } from '../errors.ts';
import type { HostOptions } from '../types.ts';
import { isAlone } from './admission.ts';
import { StoredIdentity } from './identity.ts';

const WILDCARD_ADDRESS = /^(0\.0\.0\.0|\[::\]|::|):\d+$/;

/** Throws a `ClusterError` unless a node may run on this store with these options. */
export function openIdentity(store: Store, { nodeId, peers, join }: HostOptions): StoredIdentity {
  if (peers && join !== undefined)
    throw new ClusterError('INVALID_OPTIONS', 'Give --peers or --join, not both.');
  if (peers && !peers.has(nodeId)) {
    throw new ClusterError('INVALID_OPTIONS', `--peers must list this node too, whose --id is ${nodeId}.`);
  }
  const identity = StoredIdentity.read(store) ?? StoredIdentity.blank(store, nodeId);
  if (identity.nodeId !== nodeId && identity.founding) {
    const message = `The data folder belongs to node ${identity.nodeId}, not ${nodeId}. Give --id ${identity.nodeId}, or another folder.`;
    throw new ClusterError('WRONG_NODE', message);
  }
  // Started like this on an empty folder, the node would found a second cluster at the same address.
  if (!peers && join === undefined && identity.founding && !isAlone(identity)) {
    const listed = identity.roster.entries.map((entry) => `${entry.nodeId}=${entry.address}`);
    const message = `This node belongs to a cluster of several. Start it with --join, or with --peers ${listed.join(',')}`;
    throw new ClusterError('PEERS_NEEDED', message);
  }
  if (store.lostState && join === undefined && (peers?.size ?? 1) === 1) {
    const message = `The data folder has lost its state (${store.lostState.reason}), and its files were set aside. Give --peers or --join to rebuild the node from its cluster. If it was alone, restore a backup, or save what is left with flotilla inspect.`;
    throw new ClusterError('PEERS_NEEDED', message);
  }
  // A stranger has promised nothing yet, so it may take another id.
  const opened = identity.nodeId === nodeId ? identity : StoredIdentity.blank(store, nodeId);
  opened.setFlags(peers ?? new Map());
  return opened;
}

export function announcedAddress({ nodeId, peers }: HostOptions, bound: string): string | undefined {
  return peers?.get(nodeId) ?? (WILDCARD_ADDRESS.test(bound) ? undefined : bound);
}
