import type { Entry, GroupId } from '../raft/types.ts';
import { markAfter, startMark } from './mark.ts';
import { Segment, type Shelf } from './segment.ts';
import type { LogPoint } from './types.ts';

/** Writes segments that belong to no log yet. If the node stops first, its next start deletes them. */
export class SegmentBuilder {
  readonly segments: Segment[] = [];
  private readonly shelf: Shelf;
  private readonly groupId: GroupId;
  private readonly after: LogPoint;
  private readonly segmentBytes: number;

  constructor(shelf: Shelf, groupId: GroupId, after: LogPoint, segmentBytes: number) {
    this.shelf = shelf;
    this.groupId = groupId;
    this.after = after;
    this.segmentBytes = segmentBytes;
  }

  get last(): LogPoint {
    return this.segments.at(-1)?.end ?? this.after;
  }

  /** One call at a time. */
  async append(entries: readonly Entry[]): Promise<void> {
    let segment = this.segments.at(-1);
    for (const entry of entries) {
      if (!segment || segment.sizeBytes >= this.segmentBytes) {
        await this.finish();
        segment = new Segment(this.shelf, this.groupId, this.shelf.nextId, startMark(this.last));
        this.segments.push(segment);
      }
      segment.append(markAfter(segment.end, entry), entry);
    }
    await segment?.write();
  }

  /** Makes all that was appended durable. */
  async finish(): Promise<void> {
    const segment = this.segments.at(-1);
    if (!segment) return;
    segment.close();
    await segment.save();
    if (segment.indexDue) await segment.saveIndex(segment.end.position);
  }
}
