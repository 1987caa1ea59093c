// One request and one result of every operation, with every field set and none at its default.
import type { Op, Requests } from '../../src/wire/requests.ts';
import type { Results } from '../../src/wire/results.ts';
import type { Notice } from '../../src/wire/schema/replies.ts';
import { bytesOf } from './arbitraries.ts';

const FAR = 2 ** 40;
const name = 'orders';
const config = { 'retention.ms': '5' };
const place = { subscription: 3, partition: 4 };

export const REQUEST_SAMPLES: { readonly [Name in Op]: Required<Requests[Name]> } = {
  auth: { token: 'a.b.c' },
  ping: {},
  initProducer: {},
  produce: {
    topic: name,
    topicId: 'id',
    partition: 2,
    records: [
      {
        key: bytesOf('k'),
        value: bytesOf('v'),
        headers: [{ name: 'é', value: bytesOf('h') }],
        timestamp: -1,
      },
    ],
    batch: bytesOf('packed'),
    expectedOffset: FAR,
    producerId: FAR + 1,
    epoch: 3,
    sequence: 4,
  },
  fetch: { topic: name, topicId: 'id', partition: 2, offset: FAR, maxBytes: 5, waitMs: 6, packed: true },
  locateTopic: { name },
  subscribe: {
    topic: name,
    topicId: 'id',
    partitions: [1, 300],
    from: { offsets: { 1: FAR }, topicId: 'old' },
    until: 'end',
    filter: { key: bytesOf('k'), keyPrefix: bytesOf('p'), headers: [{ name: 'h', value: bytesOf('v') }] },
    onGap: 'skip',
    creditBytes: 7,
    packed: true,
    group: 'g',
    memberId: 'm',
    sessionTimeoutMs: 8,
    releaseTimeoutMs: 9,
  },
  unsubscribe: { subscription: 3 },
  credit: { subscription: 3, bytes: FAR },
  pause: { subscription: 3, partitions: [1] },
  resume: { subscription: 3, partitions: [2] },
  seek: { ...place, offset: FAR },
  commit: { ...place, next: FAR, epoch: 5 },
  release: { ...place, epoch: 5 },
  createTopic: { name, partitions: 2, replicas: 3, config, ifNotExists: true },
  alterTopic: { name, partitions: 2, replicas: 3, config },
  trimTopic: { name, partition: 2, before: FAR },
  listTopics: {},
  describeTopic: { name },
  deleteTopic: { name },
  listGroups: {},
  describeGroup: { name },
  seekGroup: { name: 'g', topic: name, partitions: [1], to: { time: FAR } },
  deleteGroup: { name },
  describeCluster: {},
  alterCluster: { config },
  addBroker: { broker: 4, address: 'host:1' },
  removeBroker: { broker: 4 },
  drainBroker: { broker: 4 },
  undrainBroker: { broker: 4 },
  revokeToken: { tokenId: 't', subject: 's', expiresAt: FAR },
};

const topic = {
  name,
  id: 'id',
  config,
  partitions: [{ partition: 1, leader: 2, replicas: [2, 3], inSync: [2], start: 4, end: FAR }],
};

export const RESULT_SAMPLES: { readonly [Name in Op]: Required<Results[Name]> } = {
  auth: { subject: 's', expiresAt: FAR },
  ping: { broker: 2, clusterId: 'c' },
  initProducer: { producerId: FAR, epoch: 1 },
  produce: { partition: 1, offset: FAR, count: 2, leader: 3 },
  fetch: { partition: 1, offset: 2, next: 3, end: FAR, batches: [bytesOf('packed')] },
  locateTopic: {
    id: 'id',
    maxBatchBytes: 5,
    compacted: true,
    leaders: [0, 2],
    brokers: [{ id: 2, url: 'ws://b' }],
    broker: 3,
    clusterId: 'c',
  },
  subscribe: { topicId: 'id', offsets: { 1: 2 }, ends: { 1: FAR }, memberId: 'm', scanLimited: [1] },
  unsubscribe: {},
  credit: {},
  pause: {},
  resume: {},
  seek: {},
  commit: {},
  release: {},
  createTopic: topic,
  alterTopic: topic,
  trimTopic: { partition: 1, start: FAR },
  listTopics: { topics: [{ name, id: 'id', partitions: 2, replicas: 3 }] },
  describeTopic: topic,
  deleteTopic: {},
  listGroups: { groups: [{ name: 'g', kind: 'native', members: 2 }] },
  describeGroup: {
    name: 'g',
    kind: 'kafka',
    members: [{ id: 'm', topics: [name] }],
    partitions: [{ topic: name, partition: 1, committed: 2, end: 5, lag: 3, member: 'm' }],
  },
  seekGroup: { offsets: { 1: FAR } },
  deleteGroup: {},
  describeCluster: {
    clusterId: 'c',
    controller: 1,
    healthy: true,
    leaderless: 2,
    underReplicated: 3,
    moving: 4,
    config,
    brokers: [
      {
        id: 1,
        url: 'ws://b',
        alive: true,
        leaders: 2,
        replicas: 3,
        peerAddress: 'b:1',
        rack: 'r',
        state: 'active',
      },
    ],
  },
  alterCluster: { config },
  addBroker: {},
  removeBroker: {},
  drainBroker: {},
  undrainBroker: {},
  revokeToken: {},
};

export const NOTICE_SAMPLES: readonly Notice[] = [
  { event: 'caughtUp', partition: 1, next: FAR },
  { event: 'ended' },
  { event: 'gap', partition: 1, from: 2, to: FAR },
  { event: 'assigned', partition: 1, epoch: 2, offset: FAR },
  { event: 'revoked', partition: 1, epoch: 2, lost: true },
];
