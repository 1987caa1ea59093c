// Codecs over protobufjs's Reader and Writer. Those of its own generator leave defaults on the
// prototype, so one message type has many shapes, and every Raft message would pay for that.
import protobuf from 'protobufjs';

const DELIMITED = 2;
const BLANKS = { string: "''", bool: 'false', bytes: 'NO_BYTES' };

// 64-bit fields are plain numbers. protobufjs's switch for that is global, so it is left alone.
const PRELUDE = `import protobuf from 'protobufjs/minimal.js';
const { Reader, Writer } = protobuf;
const NO_BYTES = new Uint8Array(0);
const plain = (value) => (typeof value === 'number' ? value : value.toNumber());

function writeUint64(writer, value) {
  if (value >>> 0 === value) writer.uint32(value);
  else writer.uint64(value);
}

function readUint64(reader) {
  const { buf, len } = reader;
  const end = Math.min(len, reader.pos + 7);
  for (let at = reader.pos, value = 0, scale = 1; at < end; scale *= 128) {
    const byte = buf[at++];
    value += (byte & 127) * scale;
    if (byte > 127) continue;
    reader.pos = at;
    return value;
  }
  return plain(reader.uint64());
}

function writeMap(writer, tag, map) {
  for (const [key, value] of Object.entries(map))
    writer.uint32(tag).fork().uint32(10).string(key).uint32(18).string(value).ldelim();
}

function readMapEntry(reader, map) {
  const outer = enter(reader, reader.size());
  let key = '';
  let value = '';
  while (reader.pos < reader.len) {
    const tag = reader.tag();
    if (tag === 10) key = reader.string();
    else if (tag === 18) value = reader.string();
    else reader.skipType(tag & 7, 0, tag >>> 3);
  }
  reader.len = outer;
  // A plain assignment would lose the key "__proto__".
  Object.defineProperty(map, key, { value, enumerable: true, writable: true, configurable: true });
}

function decode(read, source, length) {
  const reader = source instanceof Reader ? source : Reader.create(source);
  const outer = enter(reader, length ?? reader.len - reader.pos);
  const message = read(reader);
  reader.len = outer;
  return message;
}

/** Narrows the reader to its next bytes, and returns its limit before. */
function enter(reader, sizeBytes) {
  const outer = reader.len;
  if (reader.pos + sizeBytes > outer) throw new RangeError('a field runs past the end of its message');
  reader.len = reader.pos + sizeBytes;
  return outer;
}
`;

const isMessage = (field) => field.resolvedType instanceof protobuf.Type;
const scalarOf = (field) => (field.resolvedType ? 'int32' : field.type);
const wireTypeOf = (field) => (isMessage(field) ? DELIMITED : protobuf.types.basic[scalarOf(field)]);
const isPacked = (field) => field.repeated && wireTypeOf(field) !== DELIMITED;
const tagOf = (field, wireType = wireTypeOf(field)) => field.id * 8 + wireType;
const realOneof = ({ partOf }) => (partOf && !partOf.isProto3Optional ? partOf : undefined);

function blankOf(field) {
  if (field.repeated) return '[]';
  if (field.map) return '{}';
  return field.partOf || isMessage(field) ? 'null' : (BLANKS[field.type] ?? '0');
}

function writing(field, value) {
  if (isMessage(field))
    return `{ write${field.resolvedType.name}(${value}, writer.fork()); writer.ldelim(); }`;
  return field.type === 'uint64' ? `writeUint64(writer, ${value});` : `writer.${scalarOf(field)}(${value});`;
}

function fieldEncoder(field) {
  const value = `message.${field.name}`;
  if (field.map) return `writeMap(writer, ${tagOf(field)}, ${value} ?? {});`;
  const each = (body) => `for (let at = 0; at < value.length; at++) { ${body} }`;
  const tagged = (what) => `writer.uint32(${tagOf(field)}); ${writing(field, what)}`;
  if (isPacked(field)) {
    const values = each(writing(field, 'value[at]'));
    return `if ((value = ${value})?.length) { writer.uint32(${tagOf(field, DELIMITED)}).fork(); ${values} writer.ldelim(); }`;
  }
  if (field.repeated) return `if ((value = ${value})) ${each(tagged('value[at]'))}`;
  const present = blankOf(field) === 'null' ? ' != null' : field.type === 'bytes' ? '?.length' : '';
  return `if ((value = ${value})${present}) { ${tagged('value')} }`;
}

function fieldDecoder(field) {
  const target = `message.${field.name}`;
  if (field.map) return `case ${tagOf(field)}: readMapEntry(reader, ${target}); break;`;
  const scalar = `reader.${scalarOf(field)}()`;
  const wide = field.type === 'uint64' ? 'readUint64(reader)' : `plain(${scalar})`;
  const value = isMessage(field)
    ? `read${field.resolvedType.name}(reader)`
    : /64$/.test(field.type)
      ? wide
      : scalar;
  const store = field.repeated ? `${target}.push(${value});` : `${target} = ${value};`;
  const within = (body) => `outer = enter(reader, reader.size()); ${body} reader.len = outer;`;
  const oneof = realOneof(field);
  const naming = oneof ? ` message.${oneof.name} = '${field.name}';` : '';
  const single = `case ${tagOf(field)}: ${isMessage(field) ? within(store) : store}${naming} break;`;
  if (!isPacked(field)) return single;
  return `${single} case ${tagOf(field, DELIMITED)}: ${within(`while (reader.pos < reader.len) ${store}`)} break;`;
}

function messageCodec(type) {
  const { name } = type;
  const fields = type.fieldsArray.toSorted((one, other) => one.id - other.id);
  if (fields.some((field) => field.map && (field.keyType !== 'string' || field.type !== 'string')))
    throw new Error(`${name}: only maps from string to string are supported`);
  const blanks = [
    ...fields.map((field) => `${field.name}: ${blankOf(field)}`),
    ...new Set(fields.flatMap((field) => (realOneof(field) ? `${field.partOf.name}: undefined` : []))),
  ];
  return `function write${name}(message, writer) {
  let value;
  ${fields.map(fieldEncoder).join('\n  ')}
  return writer;
}

function read${name}(reader) {
  const message = { ${blanks.join(', ')} };
  let outer;
  while (reader.pos < reader.len) {
    const tag = reader.tag();
    switch (tag) {
      ${fields.map(fieldDecoder).join('\n      ')}
      default: reader.skipType(tag & 7, 0, tag >>> 3);
    }
  }
  return message;
}

const $${name} = {
  encode: (message, writer = Writer.create()) => write${name}(message, writer),
  decode: (source, length) => decode(read${name}, source, length),
};
export { $${name} as ${name} };
`;
}

function enumCodec({ name, values, valuesById }) {
  return `export const ${name} = ${JSON.stringify({ ...values, ...valuesById })};\n`;
}

export function codecsFor(types) {
  const parts = types.map((type) => (type instanceof protobuf.Enum ? enumCodec(type) : messageCodec(type)));
  return [PRELUDE, ...parts].join('\n');
}
