import { nodeByteTools } from '../../platform/node/bytes.ts';
import { nodeDisk } from '../../platform/node/disk.ts';
import { type FolderReport, type InspectOptions, inspectWith } from './inspection.ts';

export type { FolderReport, InspectOptions, LogReport } from './inspection.ts';

/** Verifies every byte of a stopped broker's logs, and exports their records if asked. Changes nothing. */
export function inspectFolder(path: string, options: InspectOptions = {}): Promise<FolderReport> {
  const halt = (error: Error): never => {
    throw error;
  };
  return inspectWith({ disk: nodeDisk, bytes: nodeByteTools, halt }, path, options);
}
