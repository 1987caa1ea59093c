/**
 * The newest of each format that this release reads and writes. A reader takes every version up to its
 * own, and refuses a higher one by name. So each version number, and the checksum that covers it, must
 * stay where it is for good: that is how a newer format is told from a flipped bit.
 */
import { DataFolderError } from './errors.ts';

/** The cluster level whose formats the folder may hold. It is raised before any of them is written. */
export const FOLDER_VERSION = 2;
export const FIRST_FOLDER_VERSION = 1;
/** From this folder version on, a checkpoint may name an idle file. */
export const IDLE_FILE_VERSION = 2;
/** Release 0.1.0 takes any other frame for the journal's end, so another needs a higher folder version. */
export const FRAME_VERSION = 1;
export const ENTRY_VERSION = 1;

export function newerFormat(what: string, version: number, newest: number): DataFolderError {
  return fromNewerRelease(what, `it has format ${version}, and this release reads up to ${newest}`);
}

export function fromNewerRelease(what: string, evidence: string): DataFolderError {
  const message = `${what} is from a newer Flotilla (${evidence}): upgrade this node`;
  return new DataFolderError('DATA_FOLDER_TOO_NEW', message);
}
