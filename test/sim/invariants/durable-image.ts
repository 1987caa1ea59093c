import { loadFolder } from '../../../src/log/load.ts';
import type { LogState } from '../../../src/log/log-state.ts';
import type { Disk, DiskFile } from '../../../src/platform/disk.ts';
import type { GroupId, ReplicaId } from '../../../src/raft/types.ts';
import { simulatedBytes } from '../platform/bytes.ts';
import type { SimDrive } from '../platform/drive.ts';
import type { FileTree, View } from '../platform/file-tree.ts';

export const DATA_PATH = '/data';

function refuse(): never {
  throw new Error('an image is only read');
}

/** Answers within the microtasks of the present event, during which no simulated disk changes. */
function instantDisk(tree: FileTree, view: View): Disk {
  const open = async (path: string): Promise<DiskFile> => {
    const contents = tree.file(path, view)[view];
    return {
      read: async (target, position) => contents.read(target, position),
      size: async () => contents.size,
      close: async () => {},
      ...{ write: refuse, sync: refuse, truncate: refuse },
    };
  };
  return {
    open,
    list: async (path) => [...tree.directory(path, view)[view].keys()].sort(),
    ...{ rename: refuse, unlink: refuse, makeDirectory: refuse, removeDirectory: refuse },
    ...{ syncDirectory: refuse, freeBytes: refuse, lock: refuse },
  };
}

export function loadImage(drive: SimDrive, view: View): ReturnType<typeof loadFolder> {
  return loadFolder({ disk: instantDisk(drive.tree, view), bytes: simulatedBytes, halt: refuse }, DATA_PATH);
}

/** What the real recovery would make of a disk if its power failed now and nothing unsynced survived. */
export class DurableImage {
  private loaded: { readonly syncCount: number; readonly logs: Promise<LogState[]> } | undefined;

  constructor(readonly drive: SimDrive) {}

  async log(groupId: GroupId, replicaId: ReplicaId): Promise<LogState | undefined> {
    const { syncCount } = this.drive;
    if (this.loaded?.syncCount !== syncCount) {
      const loading = loadImage(this.drive, 'durable');
      const logs = loading.then(({ kind, contents }) =>
        kind === 'sound' ? [...contents.logs.values()] : [],
      );
      this.loaded = { syncCount, logs };
    }
    const logs = await this.loaded.logs;
    return logs.find(
      ({ descriptor }) => descriptor.groupId === groupId && descriptor.replicaId === replicaId,
    );
  }
}
