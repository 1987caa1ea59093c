import { connect } from '../../../src/index.ts';
import type { OnRecord, OpenUser } from './user.ts';

export const openLibraryUser: OpenUser = async (servers, topic) => {
  const client = await connect({ servers: [...servers] });
  const read = async (onRecord: OnRecord, until?: 'end'): Promise<void> => {
    for await (const record of await client.subscribe(topic, { from: 'start', until })) {
      onRecord(record.offset, record.text() ?? '');
    }
  };
  return {
    create: async () => void (await client.topics.create(topic, { replicas: 3 })),
    describe: () => client.topics.describe(topic),
    produce: async (value, timeoutMs) => (await client.produce(topic, { value }, { timeoutMs })).offset,
    follow: (onRecord) => read(onRecord),
    readToEnd: (onRecord) => read(onRecord, 'end'),
    close: () => client.close(),
  };
};
