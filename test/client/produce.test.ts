import test from 'ava';
import { partitionFor, type Receipt } from '../../src/client/api.ts';
import { collect, numbered, refusal, stored, story } from './stories.ts';

const ONE_NODE = { nodes: 1 };

test('sends fired without waiting get their own offsets in call order, in few batches', (t) =>
  story({}, async ({ client, tap }) => {
    const values = numbered(3000);
    const receipts = await Promise.all(values.map((value) => client.produce('t', { value })));
    t.deepEqual(
      receipts,
      values.map((_, offset) => ({ partition: 0, offset })),
    );
    t.deepEqual(await stored(client), values);
    t.is(tap.batches.length, 1);
  }));

test('call order holds across produce, append and a full buffer', (t) =>
  story({ ...ONE_NODE, client: { bufferBytes: 2000, batchBytes: 300 } }, async ({ client, cluster, tap }) => {
    const values = numbered(600);
    const writes: Promise<Receipt>[] = [];
    for (const [at, value] of values.entries()) {
      writes.push(at % 7 === 0 ? client.append('t', [{ value }]) : client.produce('t', { value }));
      if (at % 100 === 0) await cluster.world.sleep(3);
    }
    t.deepEqual(
      (await Promise.all(writes)).map(({ offset }) => String(offset)),
      values,
    );
    t.true(tap.batches.every(({ sizeBytes }) => sizeBytes <= 300));
  }));

test('keys, values, headers and timestamps come back exactly, and null is not empty', (t) =>
  story(ONE_NODE, async ({ client }) => {
    const binary = Uint8Array.of(0, 255, 0xc3);
    const headers = [
      { name: 'a', value: '1' },
      { name: 'a', value: null },
      { name: 'é', value: binary },
    ];
    await client.append(
      't',
      [
        { key: '', value: null, timestamp: 5 },
        { value: '' },
        { key: binary, value: '\ufeff😀', headers },
        { value: '{"a":1}', headers: { b: '2' } },
      ],
      { partition: 0 },
    );

    const [first, second, third, fourth] = await collect(await client.subscribe('t', { until: 'end' }));
    t.like(first, { topic: 't', partition: 0, offset: 0, timestamp: 5, key: new Uint8Array(), value: null });
    t.deepEqual([first?.text(), first?.json(), second?.text(), second?.keyText()], [null, null, '', null]);
    t.deepEqual([third?.key, third?.text()], [binary, '\ufeff😀']);
    t.deepEqual(third?.headers, [{ name: 'a', value: Uint8Array.of(49) }, headers[1], headers[2]]);
    t.deepEqual(
      [fourth?.json(), fourth?.headerText('b'), fourth?.headerText('c')],
      [{ a: 1 }, '2', undefined],
    );
  }));

test('the caller may reuse its bytes at once, also while the write waits', (t) =>
  story(ONE_NODE, async ({ client }) => {
    const scratch = new Uint8Array(1);
    const send = (letter: string): Promise<Receipt> =>
      client.produce('t', { value: scratch.fill(letter.charCodeAt(0)) });
    await Promise.all([send('a'), send('b')]);
    await Promise.all([send('c'), send('d')]);
    t.deepEqual(await stored(client), ['a', 'b', 'c', 'd']);
  }));

test("a key lands on Java's partition, and the batches for one broker share a frame", (t) =>
  story({ ...ONE_NODE, topic: { partitions: 12 } }, async ({ client, tap }) => {
    t.is((await client.produce('t', { key: '100:48069', value: '' })).partition, 9);
    const keys = [...numbered(200), 'clé', 'k'.repeat(500), ''];
    const receipts = await Promise.all(keys.map((key) => client.produce('t', { key })));
    t.deepEqual(
      receipts.map(({ partition }) => partition),
      keys.map((key) => partitionFor(Buffer.from(key), 12)),
    );
    t.is(tap.frames.at(-1)?.requests.length, 12);
  }));

test('keyless records spread over the partitions', (t) =>
  story({ ...ONE_NODE, topic: { partitions: 3 } }, async ({ client }) => {
    const used = new Set<number>();
    for (const value of numbered(3)) used.add((await client.produce('t', { value })).partition);
    t.is(used.size, 3);
  }));

test('legal records that add up to more than a batch may hold are split, and one too large fails alone', (t) =>
  story({ ...ONE_NODE, topic: { config: { 'max.message.bytes': 4096 } } }, async ({ client }) => {
    const values = numbered(20).map((value) => value.padEnd(1500, 'é'));
    const before = values.slice(0, 10).map((value) => client.produce('t', { value }));
    const huge = refusal(client.produce('t', { value: 'x'.repeat(5000) }));
    const after = values.slice(10).map((value) => client.produce('t', { value }));
    await Promise.all([...before, ...after]);
    t.like(await huge, { code: 'RECORD_TOO_LARGE', outcome: 'not-written' });
    t.like(
      await refusal(
        client.append(
          't',
          values.map((value) => ({ value })),
        ),
      ),
      { code: 'RECORD_TOO_LARGE' },
    );
    t.deepEqual(await stored(client), values);
  }));

test('a limit that another client has just lowered costs no legal record', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    await client.produce('t', { value: 'first' });
    await (await cluster.connect()).topics.alter('t', { config: { 'max.message.bytes': 4096 } });
    const values = numbered(40).map((value) => value.padEnd(value === '25' ? 5000 : 1000));
    const outcomes = await Promise.all(
      values.map((value) =>
        client.produce('t', { value }).then(
          ({ offset }) => offset,
          ({ code }) => code,
        ),
      ),
    );
    t.deepEqual(
      outcomes,
      values.map((_, at) => (at === 25 ? 'RECORD_TOO_LARGE' : at < 25 ? at + 1 : at)),
    );
    t.deepEqual(await stored(client), ['first', ...values.filter(({ length }) => length === 1000)]);
  }));

test('gzip makes batches smaller and changes no record', (t) =>
  story({ ...ONE_NODE, client: { compression: 'gzip' } }, async ({ client, tap }) => {
    const values = numbered(100).map((value) => value.padEnd(200));
    await Promise.all(values.map((value) => client.produce('t', { value })));
    t.is(tap.batches[0]?.compression, 'gzip');
    t.true((tap.batches[0]?.sizeBytes ?? 0) < 2000);
    t.deepEqual(await stored(client), values);
  }));

test('bad input is refused by name, not written, and harms no other call', (t) =>
  story(
    { ...ONE_NODE, topic: { partitions: 2, config: { 'cleanup.policy': 'compact' } } },
    async ({ client }) => {
      const good = { key: 'k', value: 'good' };
      const cases: [string, RegExp, Promise<unknown>][] = [
        ['INVALID_RECORD', /JSON\.stringify/, client.produce('t', { key: 'k', value: {} as never })],
        ['INVALID_RECORD', /an object/, client.produce('t', 'text' as never)],
        ['INVALID_REQUEST', /"vaule"/, client.produce('t', { key: 'k', vaule: 'x' } as never)],
        ['INVALID_RECORD', /headers/, client.produce('t', { key: 'k', headers: new Map() as never })],
        ['INVALID_RECORD', /timestamp/, client.produce('t', { key: 'k', timestamp: 1.5 })],
        ['INVALID_RECORD', /needs a key/, client.produce('t', { value: 'x' })],
        ['PARTITION_NOT_FOUND', /partition 2/, client.produce('t', good, { partition: 2 })],
        ['INVALID_REQUEST', /partition/, client.produce('t', good, { partition: -1 })],
        ['INVALID_REQUEST', /expectedOfset/, client.append('t', [good], { expectedOfset: 0 } as never)],
        ['INVALID_REQUEST', /expectedOffset/, client.append('t', [good], { expectedOffset: Number.NaN })],
        ['INVALID_REQUEST', /share a key/, client.append('t', [good, { key: 'other' }])],
        ['INVALID_REQUEST', /at least one/, client.append('t', [])],
        ['TOPIC_NOT_FOUND', /typo/, client.produce('typo', good)],
      ];
      const written = client.produce('t', good);
      const errors = await Promise.all(cases.map(([, , call]) => refusal(call)));
      for (const [at, [code, message]] of cases.entries()) {
        t.like(errors[at], { code, outcome: 'not-written', retryable: false });
        t.regex(errors[at].message, message);
      }
      await written;
      t.deepEqual(await stored(client), ['good']);
    },
  ));

test('added partitions are used: by number at once, and by key within seconds', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    const other = await cluster.connect();
    await client.produce('t', { value: '' });
    await other.topics.alter('t', { partitions: 2 });
    t.deepEqual(await client.produce('t', { value: '' }, { partition: 1 }), { partition: 1, offset: 0 });
    await other.topics.alter('t', { partitions: 12 });
    await cluster.world.sleep(3000);
    await client.produce('t', { value: '' });
    t.is((await client.produce('t', { key: '100:48069' })).partition, 9);
  }));

test('a write meant for a deleted topic never reaches its namesake, and later writes do', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    const other = await cluster.connect();
    await client.produce('t', { value: 'old' });
    await other.topics.delete('t');
    await other.topics.create('t');
    t.like(await refusal(client.produce('t', { value: 'stale' })), {
      code: 'TOPIC_DELETED',
      outcome: 'not-written',
    });
    t.deepEqual(await client.produce('t', { value: 'new' }), { partition: 0, offset: 0 });
    t.deepEqual(await stored(client), ['new']);
  }));

test('an aborted write that has not left is not written, and the others go on', (t) =>
  story(ONE_NODE, async ({ client }) => {
    for (const round of ['while metadata loads', 'in a batch']) {
      const controller = new AbortController();
      const first = client.produce('t', { value: round });
      const aborted = refusal(client.produce('t', { value: 'no' }, { signal: controller.signal }));
      const last = client.produce('t', { value: round });
      controller.abort();
      t.like(await aborted, { code: 'ABORTED', outcome: 'not-written' });
      t.is((await last).offset, (await first).offset + 1);
    }
    t.false((await stored(client)).includes('no'));
  }));

test('close flushes what was called for, and refuses what comes after', (t) =>
  story(ONE_NODE, async ({ client, cluster }) => {
    const writes = numbered(50).map((value) => client.produce('t', { value }));
    const closed = client.close();
    t.like(await refusal(client.produce('t', { value: 'late' })), { code: 'CLOSED', outcome: 'not-written' });
    await Promise.all([closed, client.close(), ...writes]);
    t.like(await refusal(client.topics.list()), { code: 'CLOSED' });
    t.deepEqual(await stored(await cluster.connect()), numbered(50));
  }));

test('batches that use the memory of earlier ones hold only their own records', (t) =>
  story({ ...ONE_NODE, client: { batchBytes: 40_000 } }, async ({ client }) => {
    const values = numbered(300).map((number, at) => number.padEnd(1 + ((at * 977) % 9000), `${at % 10}`));
    const writes: Promise<Receipt>[] = [];
    for (const [at, value] of values.entries()) {
      writes.push(client.produce('t', { value }));
      await writes[at - 40];
    }
    await Promise.all(writes);
    t.deepEqual(await stored(client), values);
  }));

test("one partition's deletion does not restart the sequence of another that still takes writes", (t) =>
  story({ ...ONE_NODE, topic: { partitions: 2 } }, async ({ client, cluster, leader }) => {
    const write = (partition: number) => client.produce('t', { value: 'same', timestamp: 5 }, { partition });
    await write(1);
    await leader.broker.partitions.get(cluster.groupOf('t', 0)).command({ seal: true });
    t.like(await refusal(write(0)), { code: 'TOPIC_DELETED' });
    t.deepEqual(await write(1), { partition: 1, offset: 1 });
  }));
