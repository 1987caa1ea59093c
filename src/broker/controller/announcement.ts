import type { BrokerAddress } from '../services.ts';
import { Announcement } from './generated/calls.js';

/** What this broker tells every peer about itself. The controller's leader records it. */
export function encodeAnnouncement(self: BrokerAddress): Uint8Array {
  return Announcement.encode(self).finish();
}
