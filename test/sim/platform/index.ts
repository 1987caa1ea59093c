export type { DiskCall, SimDrive, Survivors } from './drive.ts';
export type { Machine } from './machine.ts';
export type { SimProcess } from './process.ts';
export { SeededRandom } from './random.ts';
export { World } from './world.ts';
