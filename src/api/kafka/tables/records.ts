import type { Api } from '../codec/api.ts';
import {
  batches,
  bytes,
  int8,
  int16,
  int32,
  int64,
  list,
  nullable,
  or,
  since,
  string,
  struct,
  structs,
  tagged,
  through,
} from '../codec/fields.ts';
import {
  byTopic,
  byTopicId,
  error,
  nameOrId,
  optional,
  text,
  throttleMs,
  unset32,
  unset64,
} from './common.ts';

/** With a refusal, these two tell a client where to go without asking for metadata (KIP-951). */
const currentLeader = optional(struct({ nodeId: unset32, epoch: unset32 }));
const endpoints = optional(structs({ nodeId: int32, host: string, port: int32, rack: text }));

export const PRODUCE = {
  key: 0,
  versions: [3, 13],
  flexibleFrom: 9,
  idsFrom: 13,
  // Older librdkafka compresses only if version 0 is listed. Kafka 4 lists and refuses it too.
  advertisedFrom: 0,
  request: struct({
    transactionalId: text,
    acks: int16,
    timeoutMs: int32,
    topics: byTopicId(13, { batch: nullable(bytes) }),
  }),
  response: struct({
    topics: byTopicId(13, {
      error,
      offset: unset64,
      appendTimeMs: unset64,
      start: since(5, unset64),
      recordErrors: since(8, structs({ position: int32, message: text })),
      message: since(8, text),
      currentLeader: tagged(0, currentLeader),
    }),
    throttleMs,
    endpoints: tagged(0, endpoints),
  }),
} as const satisfies Api;

export const FETCH = {
  key: 1,
  versions: [4, 18],
  flexibleFrom: 12,
  idsFrom: 13,
  request: struct({
    replicaId: through(14, unset32),
    waitMs: int32,
    minBytes: int32,
    maxBytes: int32,
    isolationLevel: int8,
    sessionId: since(7, int32),
    sessionEpoch: since(7, unset32),
    topics: byTopicId(13, {
      currentEpoch: since(9, unset32),
      offset: int64,
      lastFetchedEpoch: since(12, unset32),
      start: since(5, unset64),
      maxBytes: int32,
    }),
    forgotten: since(7, structs({ ...nameOrId(13), partitions: list(int32) })),
    rack: since(11, string),
    replica: since(15, tagged(1, struct({ id: unset32, epoch: unset64 }))),
  }),
  response: struct({
    throttleMs,
    error: since(7, error),
    sessionId: since(7, int32),
    topics: byTopicId(13, {
      error,
      end: unset64,
      lastStable: unset64,
      start: since(5, unset64),
      aborted: nullable(structs({ producerId: int64, firstOffset: int64 })),
      preferredReplica: since(11, unset32),
      // Never null, which librdkafka cannot parse.
      batches: or(nullable(batches), []),
      currentLeader: tagged(1, currentLeader),
    }),
    endpoints: tagged(0, endpoints),
  }),
} as const satisfies Api;

export const LIST_OFFSETS = {
  key: 2,
  versions: [1, 11],
  flexibleFrom: 6,
  request: struct({
    replicaId: unset32,
    isolationLevel: since(2, int8),
    topics: byTopic({ currentEpoch: since(4, unset32), timestamp: int64 }),
    timeoutMs: since(10, int32),
  }),
  response: struct({
    throttleMs: since(2, throttleMs),
    topics: byTopic({ error, timestamp: unset64, offset: unset64, epoch: since(4, unset32) }),
  }),
} as const satisfies Api;

export const DELETE_RECORDS = {
  key: 21,
  versions: [0, 2],
  flexibleFrom: 2,
  request: struct({ topics: byTopic({ before: int64 }), timeoutMs: int32 }),
  response: struct({ throttleMs, topics: byTopic({ start: unset64, error }) }),
} as const satisfies Api;

export const INIT_PRODUCER_ID = {
  key: 22,
  versions: [0, 5],
  flexibleFrom: 2,
  request: struct({
    transactionalId: text,
    transactionTimeoutMs: int32,
    producerId: since(3, unset64),
    epoch: since(3, or(int16, -1)),
  }),
  response: struct({ throttleMs, error, producerId: unset64, epoch: or(int16, -1) }),
} as const satisfies Api;

export const OFFSET_FOR_LEADER_EPOCH = {
  key: 23,
  versions: [2, 4],
  flexibleFrom: 4,
  request: struct({ replicaId: since(3, unset32), topics: byTopic({ currentEpoch: unset32, epoch: int32 }) }),
  response: struct({
    throttleMs,
    topics: structs({
      name: string,
      partitions: structs({ error, partition: int32, epoch: unset32, endOffset: unset64 }),
    }),
  }),
} as const satisfies Api;
