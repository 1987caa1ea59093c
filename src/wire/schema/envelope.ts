// The field numbers of `RequestFrame`, `ReplyFrame`, `Request` and `Reply` in flotilla.proto.
import type { Op } from '../requests.ts';
import { NOTICES, type Notice } from './replies.ts';
import { OPS } from './requests.ts';

export const FRAME_ITEM = 1;
export const ID = 1;
export const TIMEOUT = 2;
export const ERROR = 2;
export const RECORDS = 3;

export interface Numbering<Name> {
  numberOf(name: Name): number;
  nameOf(number: number): Name | undefined;
}

function numbering<Name>(names: readonly Name[], first: number): Numbering<Name> {
  return { numberOf: (name) => first + names.indexOf(name), nameOf: (number) => names[number - first] };
}

export const notices: Numbering<Notice['event']> = numbering(Object.keys(NOTICES) as Notice['event'][], 4);
/** A result has the number of its request. */
export const ops: Numbering<Op> = numbering(OPS, 16);
