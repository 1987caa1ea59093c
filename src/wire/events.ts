import type { Page } from './records.ts';

/** What a subscription sends after its result. An error ends it. */
export type SubscriptionEvent =
  /** Spends `pageBytes(page)` of the subscription's credit. */
  | { readonly event: 'records'; readonly page: Page }
  /** The partition's cursor has reached the committed end for the first time. */
  | { readonly event: 'caughtUp'; readonly partition: number; readonly next: number }
  /** Every partition has reached `until`. A group member stays open, to commit, until it unsubscribes. */
  | { readonly event: 'ended' }
  /** Retention removed `from` up to `to`, where delivery goes on. */
  | { readonly event: 'gap'; readonly partition: number; readonly from: number; readonly to: number }
  | {
      readonly event: 'assigned';
      readonly partition: number;
      readonly epoch: number;
      readonly offset: number;
    }
  /** Delivery has stopped: commit, then `release`. If `lost`, it is too late for both. */
  | { readonly event: 'revoked'; readonly partition: number; readonly epoch: number; readonly lost: boolean };

/** A page's cost in credit: the stored size of its batches. Events carry it as `bytes`. */
export function pageBytes(page: Page): number {
  let bytes = 0;
  for (const batch of page.batches) bytes += batch.length;
  return bytes;
}
