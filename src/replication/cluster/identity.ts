import type { Store } from '../../log/types.ts';
import { ClusterError } from '../errors.ts';
import { type AddressFlag, type Founding, Identity, type Roster } from '../links/generated/control.js';
import type { NodeId } from '../types.ts';

const VALUE_NAME = 'identity';
const FORMAT = 1;

/** What a data folder knows of its node and cluster. Changes are durable with the store's next round. */
export class StoredIdentity {
  readonly nodeId: NodeId;
  /** Undefined on a stranger. */
  founding: Founding | undefined;
  roster: Roster;
  private readonly store: Store;
  private flags: AddressFlag[];

  private constructor(store: Store, record: Identity) {
    this.store = store;
    this.nodeId = record.nodeId;
    this.founding = record.founding ?? undefined;
    this.roster = record.roster ?? { version: 0, entries: [], lostDisks: [] };
    this.flags = record.flags;
  }

  /** Undefined if no node has run on the store yet. */
  static read(store: Store): StoredIdentity | undefined {
    const bytes = store.value(VALUE_NAME);
    if (!bytes) return undefined;
    const record = Identity.decode(bytes);
    if (record.format > FORMAT) {
      const message = `The data folder's cluster record has format ${record.format}. Run a newer Flotilla on it.`;
      throw new ClusterError('NEWER_FORMAT', message);
    }
    return new StoredIdentity(store, record);
  }

  static blank(store: Store, nodeId: NodeId): StoredIdentity {
    return new StoredIdentity(store, { format: FORMAT, nodeId, founding: null, roster: null, flags: [] });
  }

  save(): void {
    for (const flag of this.flags) flag.rosterAddress ||= this.rosterAddress(flag.nodeId) ?? '';
    const { nodeId, founding, roster, flags } = this;
    this.store.setValue(
      VALUE_NAME,
      Identity.encode({ format: FORMAT, nodeId, founding, roster, flags }).finish(),
    );
  }

  setFlags(peers: ReadonlyMap<NodeId, string>): void {
    this.flags = [...peers].map(
      ([nodeId, address]) =>
        this.flags.find((flag) => flag.nodeId === nodeId && flag.address === address) ?? {
          nodeId,
          address,
          rosterAddress: '',
        },
    );
  }

  lists(nodeId: NodeId): boolean {
    return this.rosterAddress(nodeId) !== undefined;
  }

  /**
   * The command line wins, since it may name a route that only this node has, unless the node has
   * moved since that flag was first given.
   */
  addressOf(nodeId: NodeId): string | undefined {
    const flag = this.flags.find((flag) => flag.nodeId === nodeId);
    if (!this.founding) return flag?.address;
    const listed = this.rosterAddress(nodeId);
    return flag && flag.rosterAddress === listed ? flag.address : listed;
  }

  private rosterAddress(nodeId: NodeId): string | undefined {
    return this.roster.entries.find((entry) => entry.nodeId === nodeId)?.address;
  }
}
