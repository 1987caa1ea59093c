import type { Slots } from '../../../platform/slots.ts';
import { FlotillaError } from '../../../wire/errors.ts';
import { Deadline } from '../../core/deadline.ts';
import { leaderless, topicDeleted } from '../../core/errors.ts';
import type { PartitionId } from '../../core/services.ts';
import type { PartitionWatch, QueueContext } from '../context.ts';
import { JobPage } from './job-page.ts';

const CONFIRM_MS = 3_000;
/** Pages are searched one by one, and those at the tail may be tiny. */
const MAX_PAGES = 128;

interface CachedPage {
  readonly page: JobPage;
  evict(): void;
}

/** One partition as a queue reads it. Jobs are read again when their turn comes, so recent pages are kept. */
export class JobSource {
  /** Retention is known to have removed all before this. */
  startOffset = 0;
  /** Some offsets had no record. Compaction may have taken them, and then another replica may still have them. */
  sawHoles = false;
  private readonly context: QueueContext;
  private readonly place: PartitionId;
  private readonly reads: Slots;
  private readonly changed: () => void;
  private readonly cached: CachedPage[] = [];
  private latest: JobPage | undefined;
  private watch: PartitionWatch | undefined;
  private closed = false;

  constructor(context: QueueContext, place: PartitionId, reads: Slots, changed: () => void) {
    this.context = context;
    this.place = place;
    this.reads = reads;
    this.changed = changed;
  }

  get isOpen(): boolean {
    return this.watch !== undefined && this.watch.reader.failure === undefined;
  }

  /** The stable end, as far as this node has heard. */
  get endOffset(): number {
    return this.watch?.reader.endOffset ?? 0;
  }

  /** The log's end, from the partition's leader. */
  async confirmedEnd(): Promise<number> {
    const { catalog, partitions, platform } = this.context;
    const { topicId, partition } = this.place;
    const topic = catalog.topicById(topicId);
    if (topic === undefined) throw topicDeleted(topicId);
    const ends = await partitions.resolve(
      topic,
      [partition],
      'end',
      new Deadline(platform.clock, CONFIRM_MS),
    );
    return ends.get(partition) as number;
  }

  async open(): Promise<PartitionWatch['reader']> {
    const { catalog, platform } = this.context;
    const { topicId, partition } = this.place;
    const isKnown = partition < (catalog.topicById(topicId)?.partitionCount ?? 0);
    if (!isKnown) await catalog.confirm(new Deadline(platform.clock, CONFIRM_MS));
    const topic = catalog.topicById(topicId);
    if (topic === undefined) throw topicDeleted(topicId);
    if (this.closed) throw leaderless(topic, partition);
    this.watch ??= this.context.watch(topic, partition, this.changed);
    const { reader, close } = this.watch;
    if (reader.failure === undefined) return reader;
    close();
    this.watch = undefined;
    throw reader.failure;
  }

  cachedAt(offset: number): JobPage | undefined {
    if (this.latest !== undefined && covers(this.latest, offset)) return this.latest;
    const found = this.cached.findLast(({ page }) => covers(page, offset));
    if (found === undefined) return undefined;
    const { pages } = this.context.usage;
    pages.delete(found);
    pages.add(found);
    this.latest = found.page;
    return found.page;
  }

  /** The page with that offset, which is below the stable end. Undefined if it is before `startOffset`. */
  async read(offset: number): Promise<JobPage | undefined> {
    const { tuning, platform, loop } = this.context;
    if (offset < this.startOffset) return undefined;
    try {
      const stored = await this.reads.run(async () =>
        (await this.open()).read(offset, Number.POSITIVE_INFINITY, tuning.pageBytes),
      );
      if (stored.next <= offset) throw new FlotillaError('UNAVAILABLE', 'no replica has those records yet');
      const charge = loop.meter('reads');
      const page = new JobPage(stored, platform.bytes);
      charge();
      this.sawHoles ||= page.offsets.length < page.to - page.from;
      if (!this.closed) this.keep(page);
      return page;
    } catch (error) {
      const lost = error instanceof FlotillaError && error.code === 'OFFSET_OUT_OF_RANGE' && error.lost;
      if (!lost) throw error;
      this.startOffset = Math.max(this.startOffset, lost.to);
      return undefined;
    }
  }

  forget(page: JobPage): void {
    this.cached.findLast((it) => it.page === page)?.evict();
  }

  close(): void {
    this.closed = true;
    this.watch?.close();
    this.watch = undefined;
    for (const cached of [...this.cached]) cached.evict();
  }

  private keep(page: JobPage): void {
    const { usage, tuning } = this.context;
    const cached: CachedPage = {
      page,
      evict: () => {
        this.cached.splice(this.cached.indexOf(cached), 1);
        usage.pages.delete(cached);
        usage.cacheBytes -= page.sizeBytes;
        if (this.latest === page) this.latest = undefined;
      },
    };
    // Room is made first, so that a page larger than the cache is not expanded again for each of its jobs.
    if (this.cached.length >= MAX_PAGES) this.cached[0]?.evict();
    for (const oldest of usage.pages) {
      if (usage.cacheBytes + page.sizeBytes <= tuning.cacheBytes) break;
      oldest.evict();
    }
    this.cached.push(cached);
    usage.pages.add(cached);
    usage.cacheBytes += page.sizeBytes;
  }
}

function covers({ from, to }: JobPage, offset: number): boolean {
  return offset >= from && offset < to;
}
