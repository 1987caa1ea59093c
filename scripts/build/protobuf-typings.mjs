// What each codec's `decode` returns (`Name`), with its defaults filled in, and `encode` takes (`NameInput`).
import protobuf from 'protobufjs';

const SCALARS = { string: 'string', bytes: 'Uint8Array', bool: 'boolean' };

function elementType(field, suffix) {
  if (field.resolvedType instanceof protobuf.Type) return field.resolvedType.name + suffix;
  return field.resolvedType?.name ?? SCALARS[field.type] ?? 'number';
}

function decodedField(field) {
  const type = elementType(field, '');
  if (field.map) return `${field.name}: Record<string, ${type}>;`;
  if (field.repeated) return `${field.name}: ${type}[];`;
  const nullable = field.partOf || field.resolvedType instanceof protobuf.Type;
  return `${field.name}: ${type}${nullable ? ' | null' : ''};`;
}

function inputField(field) {
  const type = elementType(field, 'Input');
  if (field.map) return `${field.name}?: Readonly<Record<string, ${type}>> | null;`;
  return `${field.name}?: ${field.repeated ? `readonly ${type}[]` : type} | null;`;
}

// Checking the oneof's name narrows its field to non-null.
function oneofCases(oneof) {
  const cases = oneof.fieldsArray.map(
    (field) => `{ ${oneof.name}: '${field.name}'; ${field.name}: ${elementType(field, '')} }`,
  );
  return ` & (${[...cases, `{ ${oneof.name}: undefined }`].join(' | ')})`;
}

function messageTypings(type) {
  const { name } = type;
  if (type.nestedArray.length > 0) throw new Error(`${name}: declare types at the top level`);
  const oneofs = type.oneofsArray.filter((oneof) => !oneof.isProto3Optional);
  return `export type ${name} = { ${type.fieldsArray.map(decodedField).join(' ')} }${oneofs.map(oneofCases).join('')};
export interface ${name}Input { ${type.fieldsArray.map(inputField).join(' ')} }
export declare const ${name}: {
  encode(message: ${name}Input, writer?: Writer): Writer;
  decode(bytes: Uint8Array | Reader, length?: number): ${name};
};`;
}

function enumTypings({ name, values }) {
  const members = Object.entries(values).map(([key, value]) => `${key} = ${value}`);
  return `export declare enum ${name} { ${members.join(', ')} }`;
}

export function typingsFor(types) {
  const parts = types.map((type) =>
    type instanceof protobuf.Enum ? enumTypings(type) : messageTypings(type),
  );
  return `import type { Reader, Writer } from 'protobufjs/minimal.js';\n${parts.join('\n')}\n`;
}
