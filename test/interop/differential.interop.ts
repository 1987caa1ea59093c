import { writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import test, { type ExecutionContext } from 'ava';
import { nodeNetwork } from '../../src/platform/node/network.ts';
import { KafkaClient } from '../api/kafka/client.ts';
import { realCluster } from '../api/kafka/real-cluster.ts';
import { flotillaAnswers, kafkaAnswers, RECORDING, runScript } from '../api/kafka/script/index.ts';
import { type Answers, Stage } from '../api/kafka/script/stage.ts';
import { startKafka } from './real-kafka.ts';

function answersOf(t: ExecutionContext, address: string): Promise<Answers> {
  const connect = (): KafkaClient => {
    const client = new KafkaClient(nodeNetwork(), address);
    t.teardown(() => client.socket.close());
    return client;
  };
  return runScript(new Stage(connect, sleep));
}

test.serial('a real Kafka broker gives the recorded answers to the script', async (t) => {
  const answers = await answersOf(t, await startKafka(t));
  if (process.env.FLOTILLA_RECORD === '1') await writeFile(RECORDING, JSON.stringify(answers));
  t.deepEqual(answers, kafkaAnswers());
});

test.serial('Flotilla gives the same answers, but for its deliberate differences', async (t) => {
  const { cluster, brokers } = await realCluster({ nodes: 1 });
  t.teardown(() => cluster.close());
  t.deepEqual(await answersOf(t, brokers.join()), flotillaAnswers());
});
