import test from 'ava';
import { Running } from '../../../src/api/websocket/running.ts';
import { DEFAULT_WEBSOCKET_TUNING } from '../../../src/api/websocket/tuning.ts';

test('writes of many empty records fill a connection by what they hold decoded, not by their frames', (t) => {
  const node = { runningBytes: 0, subscribeBytes: 0 };
  const running = new Running(DEFAULT_WEBSOCKET_TUNING, node);
  const records = new Array(100_000).fill({ key: null, value: null, headers: [] });
  const request = (id) => ({ id, op: 'produce', topic: 't', records });
  let started = 0;
  while (running.hasRoomFor(request(started))) running.start(request(started++), 300_000);
  t.is(started, 3);
  running.clear();
  t.is(node.runningBytes, 0);
});
