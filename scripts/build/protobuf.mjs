// Turns each src/**/NAME.proto into generated/NAME.js and its types, beside it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import protobuf from 'protobufjs';
import { filesUnder, isOlderThan } from './files.mjs';
import { codecsFor } from './protobuf-codecs.mjs';
import { typingsFor } from './protobuf-typings.mjs';

const generator = filesUnder('scripts/build').filter((path) => path.includes('protobuf'));

function generate(source, output) {
  const parsed = protobuf.parse(readFileSync(source, 'utf8'));
  const types = parsed.root.resolveAll().lookup(parsed.package).nestedArray;
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(output.replace(/\.js$/, '.d.ts'), typingsFor(types));
  writeFileSync(output, codecsFor(types));
}

/** The public protocol has a codec of its own, which also serves JSON. */
const isInternal = (path) => path.endsWith('.proto') && basename(path) !== 'flotilla.proto';

export function generateProtobuf() {
  for (const source of filesUnder('src').filter(isInternal)) {
    const output = join(dirname(source), 'generated', `${basename(source, '.proto')}.js`);
    if (isOlderThan(output, [source, ...generator])) generate(source, output);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) generateProtobuf();
