import { fileURLToPath } from 'node:url';

/** This module lies as deep in the package as the command's bundle, which holds a copy of it. */
export const COMMAND = fileURLToPath(new URL('../../bin/flotilla.cjs', import.meta.url));
