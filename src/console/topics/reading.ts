/** How the record browser reads: a page from some position, or the live tail of a topic of any speed. */
import type { Client, ConsumedRecord, Position, SubscribeOptions } from '../../browser.ts';
import { pause } from '../hooks.ts';

export const PAGE_RECORDS = 100;
const PAINT_MS = 200;
/** A tail that brings more than this in a second is sampled: nobody could read it, and the page would stall. */
const FLOOD_RECORDS = 2000;
const FLOOD_BYTES = 4 * 1024 * 1024;
const SAMPLE_PAUSE_MS = 1000;
const CREDIT_BYTES = 256 * 1024;

export interface Search {
  readonly topic: string;
  readonly partitionCount: number;
  readonly partitions: readonly number[] | undefined;
  readonly filter: SubscribeOptions['filter'];
  /** Undefined for the live tail. */
  readonly from: SubscribeOptions['from'];
}

export interface Found {
  readonly records: readonly ConsumedRecord[];
  /** Where the next page starts, if there may be one. */
  readonly next?: Position;
  /** Records are being passed over. */
  readonly sampled?: boolean;
}

export async function readPage(
  client: Client,
  { topic, partitions, filter, from }: Search,
  signal: AbortSignal,
): Promise<Found> {
  const options = { partitions, filter, from, signal, creditBytes: CREDIT_BYTES };
  const subscription = await client.subscribe(topic, { ...options, until: 'end', onGap: 'skip' });
  const records: ConsumedRecord[] = [];
  for await (const record of subscription) {
    if (records.push(record) === PAGE_RECORDS) return { records, next: subscription.position() };
  }
  return { records };
}

/** Shows the newest records, newest first, a few times a second until `signal` aborts. */
export async function followTail(
  client: Client,
  search: Search,
  signal: AbortSignal,
  show: (found: Found) => void,
): Promise<void> {
  const { topic, partitions, filter } = search;
  const last = Math.floor(PAGE_RECORDS / (partitions?.length ?? search.partitionCount));
  let newest: ConsumedRecord[] = [];
  let sampledUntilMs = 0;
  let painted: Found | undefined;
  const painter = setInterval(() => {
    const sampled = performance.now() < sampledUntilMs;
    if (painted?.records === newest && painted.sampled === sampled) return;
    painted = { records: newest, sampled };
    show({ records: newest.toSorted((one, other) => one.timestamp - other.timestamp).reverse(), sampled });
  }, PAINT_MS);

  try {
    for (let from: SubscribeOptions['from'] = last > 0 ? { last } : 'end'; ; from = 'end') {
      const options = { partitions, filter, from, signal, creditBytes: CREDIT_BYTES };
      const subscription = await client.subscribe(topic, { ...options, onGap: 'skip' });
      const flooded = floodMeter();
      for await (const records of subscription.batches()) {
        newest = newest.concat(records.slice(-PAGE_RECORDS)).slice(-PAGE_RECORDS);
        if (flooded(records)) break;
      }
      sampledUntilMs = performance.now() + 3 * SAMPLE_PAUSE_MS;
      await pause(SAMPLE_PAUSE_MS);
    }
  } finally {
    clearInterval(painter);
  }
}

function floodMeter(): (records: readonly ConsumedRecord[]) => boolean {
  let second = { endMs: 0, records: 0, sizeBytes: 0 };
  return (records) => {
    if (performance.now() > second.endMs)
      second = { endMs: performance.now() + 1000, records: 0, sizeBytes: 0 };
    second.records += records.length;
    for (const { value } of records) second.sizeBytes += value?.length ?? 0;
    // A few huge records are no flood, or they could never be seen.
    return (
      second.records > FLOOD_RECORDS || (second.sizeBytes > FLOOD_BYTES && second.records > PAGE_RECORDS)
    );
  };
}
