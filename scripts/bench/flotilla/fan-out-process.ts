// One run of `fan-out` in a process of its own, so that no earlier workload has shaped its heap.
import type { Settings } from '../system.ts';
import { bareSubscriber } from './bare-subscriber.ts';
import { fanOutTo, librarySubscriber } from './fan-out.ts';

const SUBSCRIBERS = { library: librarySubscriber, bare: bareSubscriber };

export interface FanOutRun {
  readonly kind: keyof typeof SUBSCRIBERS;
  readonly size: number;
  readonly settings: Settings;
}

const { kind, size, settings }: FanOutRun = JSON.parse(process.argv[2] ?? '');
console.log(JSON.stringify(await fanOutTo(size, SUBSCRIBERS[kind])(settings)));
