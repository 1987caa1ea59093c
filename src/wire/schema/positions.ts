// Where a subscription starts and stops, and what it lets through. JSON spells these as unions and
// objects that protobuf has no direct form for.
import type { Filter, Offsets, StartPosition, SubscribeRequest } from '../requests.ts';
import { list, map } from './collections.ts';
import { offsets, whole } from './common.ts';
import { converted, message, optional } from './composites.ts';
import { type Field, FieldError, isObject } from './field.ts';
import { content, flag, text } from './scalars.ts';

type AtOffsets = { readonly offsets: Offsets; readonly topicId?: string };
type Until = NonNullable<SubscribeRequest['until']>;
type HeaderMatches = NonNullable<Filter['headers']>;

interface PositionMessage {
  readonly start?: boolean;
  readonly end?: boolean;
  readonly at?: AtOffsets;
  readonly time?: number;
  readonly last?: number;
}

const MAX_FILTER_HEADERS = 64;
const MAX_FILTER_BYTES = 4096;
const POSITIONS = '"start", "end", {"offsets":{…}}, {"time":MS} or {"last":N}';

export const topicId: Field<string | undefined> = optional(text(1, 64));

const atOffsets = message<AtOffsets>({ offsets, topicId });
const atTime = message<{ time: number }>({ time: whole });
const atLast = message<{ last: number }>({ last: whole });

function positionFromJson(json: unknown): StartPosition {
  if (json === 'start' || json === 'end') return json;
  if (isObject(json)) {
    if ('offsets' in json) return atOffsets.fromJson(json);
    if ('time' in json) return atTime.fromJson(json);
    if ('last' in json) return atLast.fromJson(json);
  }
  throw new FieldError(`must be ${POSITIONS}`);
}

export const position: Field<StartPosition> = converted(
  message<PositionMessage>({
    start: optional(flag),
    end: optional(flag),
    at: optional(atOffsets),
    time: optional(whole),
    last: optional(whole),
  }),
  {
    fromJson: positionFromJson,
    encode(value): PositionMessage {
      const checked = positionFromJson(value);
      if (typeof checked === 'string') return { [checked]: true };
      return 'offsets' in checked ? { at: checked } : checked;
    },
    decode(stored): StartPosition {
      const { start, end, at, time, last } = stored;
      if (Object.keys(stored).length === 1) {
        if (start || end) return start ? 'start' : 'end';
        if (at !== undefined) return at;
        if (time !== undefined) return { time };
        if (last !== undefined) return { last };
      }
      throw new FieldError('must set exactly one of start, end, at, time and last');
    },
  },
);

function checkUntil(value: StartPosition): Until {
  if (value === 'end' || (typeof value === 'object' && 'offsets' in value)) return value;
  throw new FieldError('must be "end" or {"offsets":{…}}');
}

export const until: Field<Until> = converted(position, {
  fromJson: (json) => checkUntil(json === 'end' || isObject(json) ? positionFromJson(json) : 'start'),
  encode: checkUntil,
  decode: checkUntil,
});

/** A subscription keeps its filter, so the bytes are few, and a copy: a view would keep the whole frame. */
function kept(bytes: Uint8Array): Uint8Array {
  if (bytes.length > MAX_FILTER_BYTES) throw new FieldError(`has more than ${MAX_FILTER_BYTES} bytes`);
  return new Uint8Array(bytes);
}

const matched: Field<Uint8Array> = {
  ...content,
  fromJson: (json) => kept(content.fromJson(json)),
  read: (reader) => kept(reader.bytes()),
};
const headerName = text(0, 1024);
const headersByName = map(headerName, matched, MAX_FILTER_HEADERS);

const headerMatches: Field<HeaderMatches> = {
  ...list(message<HeaderMatches[number]>({ name: headerName, value: matched }), 0, MAX_FILTER_HEADERS),
  fromJson: (json) => Object.entries(headersByName.fromJson(json)).map(([name, value]) => ({ name, value })),
};

export const filter: Field<Filter> = message<Filter>({
  key: optional(matched),
  keyPrefix: optional(matched),
  headers: optional(headerMatches),
});
