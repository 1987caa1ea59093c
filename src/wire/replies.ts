import type { FlotillaError } from './errors.ts';
import type { SubscriptionEvent } from './events.ts';
import type { Op } from './requests.ts';
import type { Results } from './results.ts';

/** What a client reads. An `id` of 0 marks an error about a whole frame or the connection. */
export type Reply = { readonly id: number } & (
  | { readonly kind: 'result'; readonly result: Results[Op] }
  | { readonly kind: 'event'; readonly event: SubscriptionEvent }
  | { readonly kind: 'error'; readonly error: FlotillaError }
);
