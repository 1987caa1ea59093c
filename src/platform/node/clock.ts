import type { Clock } from '../clock.ts';
import { systemClock } from '../system-clock.ts';

export const nodeClock: Clock = systemClock((callback) => void setImmediate(callback));
