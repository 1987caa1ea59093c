#!/usr/bin/env node
// CommonJS, because libuv reads this before an ES module could set it, and its default of four
// threads is too few to sync a round's files side by side.
process.env.UV_THREADPOOL_SIZE ??= '16';

import('../dist/command/main.js');
