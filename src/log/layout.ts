import type { GroupId } from '../raft/types.ts';

export const FIRST_JOURNAL_FILE = 1;

/** The names in a data folder. */
export class Layout {
  readonly root: string;
  readonly checkpoint: string;
  /** Present from the moment Raft state is known to be lost until the files have been set aside. */
  readonly lossMarker: string;
  readonly reserve: string;
  readonly journal: string;
  /** One folder for all groups, so that one directory sync covers a round's new files. */
  readonly segments: string;
  /** The runs of key indexes, which are derived from the segments. */
  readonly keys: string;

  constructor(root: string) {
    this.root = root;
    this.checkpoint = `${root}/checkpoint`;
    this.lossMarker = `${root}/lost`;
    this.reserve = `${root}/reserve`;
    this.journal = `${root}/journal`;
    this.segments = `${root}/segments`;
    this.keys = `${root}/keys`;
  }

  journalFile(number: number): string {
    return `${this.journal}/${number}.journal`;
  }

  /** Beside the journal's files, so that it is set aside with them. */
  idleFile(number: number): string {
    return `${this.journal}/${number}.idle`;
  }

  segmentFile(groupId: GroupId, id: number): string {
    return `${this.segments}/${groupId}.${id}.segment`;
  }

  indexFile(groupId: GroupId, id: number): string {
    return `${this.segments}/${groupId}.${id}.index`;
  }
}

export function journalNumbersIn(names: readonly string[]): number[] {
  return names.filter((name) => /^\d+\.journal$/.test(name)).map((name) => Number.parseInt(name, 10));
}

export function isIdleFileOrDraft(name: string): boolean {
  return /^\d+\.idle(\.draft)?$/.test(name);
}

/** Undefined for any other name. */
export function parseSegmentName(name: string): { groupId: GroupId; id: number } | undefined {
  const [, groupId, id] = /^(.+)\.(\d+)\.segment$/.exec(name) ?? [];
  return groupId === undefined ? undefined : { groupId, id: Number(id) };
}

export function isSegmentOrIndex(name: string): boolean {
  return /\.\d+\.(segment|index)$/.test(name);
}
