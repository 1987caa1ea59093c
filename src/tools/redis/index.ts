export { exportTopic } from './export.ts';
export { importStream } from './import.ts';
export { type BridgeOptions, dialRedis } from './session.ts';
