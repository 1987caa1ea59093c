// Turns each src/**/NAME.proto into generated/NAME.js and its types, beside it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import protobuf from 'protobufjs';
import { filesUnder, isOlderThan } from './files.mjs';
import { typingsFor } from './protobuf-typings.mjs';

const LEFT_OUT = 'create verify convert delimited comments service typeurl beautify'.split(' ');
const generator = filesUnder('scripts/build').filter((path) => path.includes('protobuf'));

// protobufjs yields `Long` objects unless `util.Long` is unset. That switch is global and would
// also change the application's own protobufjs, so our code converts for itself.
function withPlainNumbers(code) {
  const converted = code
    .replace(/\$util\.Long ?\? ?\$util\.Long\.from\w+\([^)]*\) ?: ?0/g, '0')
    .replace(/\b(\w+\.(?:[su]?int64|s?fixed64)\(\))/g, '$$number($1)')
    .replace(/\b(\w+\.(?:[su]?int64|s?fixed64)s\([^()]*\))/g, '$$numbers($1)');
  return `${converted}
function $number(value) { return typeof value === 'number' ? value : value.toNumber(); }
function $numbers(values) { for (let i = 0; i < values.length; i++) values[i] = $number(values[i]); }
`;
}

// A oneof's accessors go through all its fields at every use. Decoding sets its name anyway, and
// brokers write only one field of each, so a plain property does the same.
function withPlainOneofs(code) {
  return code
    .replace(/\$Object\.defineProperty\([^{]*\{\s*get: \$util\.oneOfGetter[^}]*\}\);/g, '')
    .replace(/\bm\._\w+ ?= ?"\w+";?/g, '');
}

async function generate(source, output) {
  const { default: pbjs } = await import('protobufjs-cli/pbjs.js');
  const parsed = protobuf.parse(readFileSync(source, 'utf8'));
  const types = parsed.root.resolveAll().lookup(parsed.package).nestedArray;
  const flags = ['-t', 'static-module', '-w', 'esm', ...LEFT_OUT.map((part) => `--no-${part}`)];
  const code = await promisify(pbjs.main)([...flags, source]);
  // A private root, for the same reason: the default one is shared with the application.
  const isolated = code.replace(/const \$root = .*;/, () => 'const $root = {};');
  const exported = types.map(
    ({ name }) => `const $$${name} = $root.${parsed.package}.${name};\nexport { $$${name} as ${name} };\n`,
  );
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(output.replace(/\.js$/, '.d.ts'), typingsFor(types));
  writeFileSync(output, withPlainNumbers(withPlainOneofs(isolated)) + exported.join(''));
}

export async function generateProtobuf() {
  for (const source of filesUnder('src').filter((path) => path.endsWith('.proto'))) {
    const output = join(dirname(source), 'generated', `${basename(source, '.proto')}.js`);
    if (isOlderThan(output, [source, ...generator])) await generate(source, output);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await generateProtobuf();
