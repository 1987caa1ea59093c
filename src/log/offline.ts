/** Reads a stopped node's folder, however damaged, and changes nothing in it. */
import type { Entry, GroupId, LogIndex } from '../raft/types.ts';
import { type FilePlatform, listIfPresent, withFile } from './files.ts';
import { parseSegmentName } from './layout.ts';
import { type LoadedFolder, loadFolder } from './load.ts';
import { LogReader } from './log-reader.ts';
import type { LogState } from './log-state.ts';
import { type Mark, ORIGIN } from './mark.ts';
import { Segment, type Shelf } from './segment.ts';
import { readStretch } from './segment-reader.ts';
import type { Damage, Snapshot } from './types.ts';

const UNBOUNDED: Mark = { ...ORIGIN, index: Number.POSITIVE_INFINITY, term: Number.POSITIVE_INFINITY };

export interface OfflineFolder {
  readonly kind: LoadedFolder['kind'];
  readonly diskId: string | undefined;
  /** Why the Raft state is lost, if it is. */
  readonly loss: string | undefined;
  readonly logs: readonly OfflineLog[];
  close(): Promise<void>;
}

export async function openOffline(platform: FilePlatform, path: string): Promise<OfflineFolder> {
  const loaded = await loadFolder(platform, path);
  const { shelf, logs: states } = loaded.contents;
  const logs = new Map<GroupId, OfflineLog>();
  for (const state of states.values()) {
    logs.set(state.descriptor.groupId, new OfflineLog(shelf, state.descriptor.groupId, state));
  }
  const names = loaded.kind === 'lost' ? await listIfPresent(platform.disk, shelf.layout.segments) : [];
  for (const { groupId, id } of names.flatMap((name) => parseSegmentName(name) ?? [])) {
    const log = logs.get(groupId) ?? new OfflineLog(shelf, groupId, undefined);
    logs.set(groupId, log);
    log.fileIds.push(id);
  }
  return {
    kind: loaded.kind,
    diskId: loaded.kind === 'sound' ? loaded.identity.diskId : undefined,
    loss: loaded.kind === 'lost' ? loaded.loss.reason : undefined,
    logs: [...logs.values()],
    close: () => shelf.files.close(),
  };
}

export class OfflineLog {
  readonly groupId: GroupId;
  /** In a folder that has lost its state: the segment files, which may hold more than is still known. */
  readonly fileIds: number[] = [];
  private readonly shelf: Shelf;
  private readonly state: LogState | undefined;
  private readonly reader: LogReader | undefined;

  constructor(shelf: Shelf, groupId: GroupId, state: LogState | undefined) {
    this.shelf = shelf;
    this.groupId = groupId;
    this.state = state;
    this.reader = state && new LogReader(shelf, state);
  }

  get snapshot(): Snapshot | undefined {
    return this.state?.snapshot;
  }

  /** What `entries` has passed over so far. */
  get damage(): Damage[] {
    return this.reader?.holes.map((hole) => hole.damage) ?? [];
  }

  /** Every sound entry, in order and in slices, from the segment that holds the one after `afterIndex`. */
  async *entries(afterIndex: LogIndex = 0): AsyncGenerator<Entry[]> {
    for (const segment of this.state?.segments ?? []) {
      if (this.reader && segment.end.index > afterIndex) yield* this.reader.salvage(segment);
    }
    const files = await this.filesInOrder();
    let index = this.state?.last.index ?? 0;
    for (const [position, { segment }] of files.entries()) {
      // Where two files overlap, the later one holds what replaced the other's truncated end.
      const nextFileIndex = files[position + 1]?.firstIndex ?? Number.POSITIVE_INFINITY;
      for (let at = segment.start; index + 1 < nextFileIndex && at.position < segment.end.position; ) {
        const stretch = await readStretch(this.shelf, segment, at, this.shelf.tuning.sliceBytes);
        if (stretch.entries.length === 0) break;
        const unseen = stretch.entries.filter((entry) => entry.index > index && entry.index < nextFileIndex);
        index = unseen.at(-1)?.index ?? index;
        at = stretch.end;
        yield unseen;
      }
    }
  }

  private async filesInOrder(): Promise<{ segment: Segment; firstIndex: LogIndex }[]> {
    const files = [];
    for (const id of this.fileIds) {
      const segment = new Segment(this.shelf, this.groupId, id, ORIGIN);
      const position = await withFile(this.shelf.platform.disk.open(segment.path, 'read'), (file) =>
        file.size(),
      );
      segment.append({ ...UNBOUNDED, position }, undefined);
      const [first] = (await readStretch(this.shelf, segment, ORIGIN, 0)).entries;
      if (first) files.push({ segment, firstIndex: first.index });
    }
    return files.sort((one, other) => one.firstIndex - other.firstIndex || one.segment.id - other.segment.id);
  }
}
