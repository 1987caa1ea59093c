import type { Client } from './client/client.ts';
import { type ConnectTarget, connectWith } from './client/connect.ts';
import { browserPlatform } from './platform/browser/platform.ts';

export * from './client/api.ts';

export function connect(target: ConnectTarget): Promise<Client> {
  return connectWith(browserPlatform(), target);
}
