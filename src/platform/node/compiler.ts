import { setFlagsFromString } from 'node:v8';

/**
 * A broker has hundreds of warm functions and few hot loops. With less inlining V8 optimises them in
 * half the time, which a node that starts under load feels. It affects the whole process.
 */
export function favourQuickCompiling(): void {
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=200');
}
