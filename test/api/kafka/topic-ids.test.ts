import test from 'ava';
import { ERRORS } from '../../../src/api/kafka/errors.ts';
import { METADATA } from '../../../src/api/kafka/tables/cluster.ts';
import { FETCH, PRODUCE } from '../../../src/api/kafka/tables/records.ts';
import {
  batchOf,
  commit,
  fetchFrom,
  NO_SUCH_ID,
  only,
  produce,
  produceRequest,
  recordsIn,
  topicId,
} from './requests.ts';
import { simulateKafka } from './sim.ts';

test("a deleted topic's id reaches nothing of its namesake, and fails no other topic of the request", (t) =>
  simulateKafka({ nodes: 1 }, async (cluster) => {
    const [json, client] = [cluster.json(), cluster.kafka()];
    await json.request('createTopic', { name: 't' });
    const former = await topicId(client, 't');
    await json.request('deleteTopic', { name: 't' });
    await json.request('createTopic', { name: 't' });
    const id = await topicId(client, 't');
    t.is(
      (await produce(client, batchOf(['old']), { id: former, version: 13 })).error,
      ERRORS.UNKNOWN_TOPIC_ID,
    );
    t.is(await commit(client, 1, { id: former, version: 10 }), ERRORS.UNKNOWN_TOPIC_ID);
    await produce(client, batchOf(['new']), { id, version: 13 });

    const topics = [former, id, NO_SUCH_ID].map((each) => ({ id: each, partitions: [{ maxBytes: 1000 }] }));
    const reply = await client.request(FETCH, { maxBytes: 1000, topics }, 13);
    t.deepEqual(
      reply.topics.map((topic) => [
        topic.id,
        only(topic.partitions).error,
        ...recordsIn(only(topic.partitions).batches),
      ]),
      [
        [former, ERRORS.UNKNOWN_TOPIC_ID],
        [id, ERRORS.NONE, '0:new'],
        [NO_SUCH_ID, ERRORS.UNKNOWN_TOPIC_ID],
      ],
    );
  }));

test('a follower names the leader and its address, in the versions that have a place for them', (t) =>
  simulateKafka({}, async (cluster) => {
    await cluster.json().request('createTopic', { name: 't' });
    await cluster.settle();
    const leader = await cluster.leader(cluster.groupOf('t'));
    const client = cluster.kafka(cluster.others(leader)[0]);
    const { brokers, topics } = await client.request(METADATA, { topics: [{ name: 't' }] });
    const { id, partitions } = only(topics);
    const currentLeader = { nodeId: leader.id, epoch: only(partitions).epoch };
    const hinted = {
      topics: [{ partitions: [{ error: ERRORS.NOT_LEADER_OR_FOLLOWER, currentLeader }] }],
      endpoints: brokers.filter(({ nodeId }) => nodeId === leader.id),
    };
    t.like(await client.request(PRODUCE, produceRequest(batchOf(['v'])), 10), hinted);
    t.like(await client.request(FETCH, { topics: [{ id, partitions: [{}] }] }, 16), hinted);
    t.is((await produce(client, batchOf(['v']), { version: 9 })).currentLeader, undefined);
    t.is((await fetchFrom(client, 0, { id, version: 15 })).currentLeader, undefined);
    t.like(await fetchFrom(cluster.kafka(leader), 0, { id, version: 16, currentEpoch: 0 }), {
      error: ERRORS.FENCED_LEADER_EPOCH,
      currentLeader,
    });
  }));

test('a follower gives its own records to a fetch with the debugging replica id, and to no other', (t) =>
  simulateKafka({}, async (cluster) => {
    await cluster.json().request('createTopic', { name: 't' });
    await cluster.settle();
    const leader = await cluster.leader(cluster.groupOf('t'));
    await produce(cluster.kafka(leader), batchOf(['v']));
    const client = cluster.kafka(cluster.others(leader)[0]);
    const topics = [{ id: await topicId(client, 't'), partitions: [{ maxBytes: 1000 }] }];
    for (const version of [14, 15]) {
      const fetchAs = async (id) => {
        const request = { replicaId: id, replica: { id }, waitMs: 1000, minBytes: 1, maxBytes: 1000, topics };
        return only(only((await client.request(FETCH, request, version)).topics).partitions);
      };
      t.deepEqual(recordsIn((await fetchAs(-2)).batches), ['0:v']);
      t.is((await fetchAs(-1)).error, ERRORS.NOT_LEADER_OR_FOLLOWER);
    }
  }));
