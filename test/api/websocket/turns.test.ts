import test from 'ava';
import { Turns, type TurnTaker } from '../../../src/api/websocket/turns.ts';
import type { Clock } from '../../../src/platform/clock.ts';

test('costly requests run one to a turn, and each connection in rotation', (t) => {
  let nowMs = 0;
  const deferred: (() => void)[] = [];
  const clock = { monotonicMs: () => nowMs, defer: (callback: () => void) => deferred.push(callback) };
  const turns = new Turns(clock as unknown as Clock, 10, () => {});
  let history = '';
  const arrive = (name: string, requests: number, costMs: number): void => {
    let left = requests;
    const step = (): boolean => {
      nowMs += costMs;
      history += name;
      return --left > 0;
    };
    const taker: TurnTaker = { work: () => turns.run(taker, step), flush: () => {} };
    taker.work();
  };

  arrive('A', 3, 100);
  arrive('B', 2, 100);
  arrive('c', 3, 1);
  while (deferred.length > 0) {
    history += '|';
    deferred.shift()?.();
  }
  t.is(history, 'A|A|B|cccA|B|');
});
