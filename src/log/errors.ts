import type { GroupId } from '../raft/types.ts';
import type { Damage } from './types.ts';

/** A read met entries that fail their checksums. The replica's Raft state is intact. */
export class DamageError extends Error {
  override readonly name = 'DamageError';
  readonly damage: Damage;

  constructor(groupId: GroupId, damage: Damage) {
    const { fromIndex, toIndex, fromOffset, nextOffset } = damage;
    const offsets = nextOffset > fromOffset ? `offsets ${fromOffset} to ${nextOffset - 1}` : 'no records';
    super(`entries ${fromIndex} to ${toIndex} of ${groupId} (${offsets}) are damaged on this node's disk`);
    this.damage = damage;
  }
}

/** The journal or the checkpoint cannot be trusted, so the node does not know what it has promised. */
export class CorruptionError extends Error {
  override readonly name = 'CorruptionError';
}

export type DataFolderProblem = 'DATA_FOLDER_IN_USE' | 'DATA_FOLDER_TOO_NEW';

/** The folder is sound, but not for this process to use. */
export class DataFolderError extends Error {
  override readonly name = 'DataFolderError';
  readonly code: DataFolderProblem;

  constructor(code: DataFolderProblem, message: string) {
    super(message);
    this.code = code;
  }
}

/** A transfer cannot go on: its log changed under it, or its entries do not fit together. */
export class TransferError extends Error {
  override readonly name = 'TransferError';
}
