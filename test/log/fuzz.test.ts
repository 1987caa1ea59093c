import test from 'ava';
import fc from 'fast-check';
import { BlockReader, encodeBlock, joinBlocks } from '../../src/log/blocks.ts';
import { decodeEntries, encodeEntries, makeEntry, packEntries } from '../../src/log/entry-format.ts';
import { CorruptionError, DamageError } from '../../src/log/errors.ts';
import { FrameCodec } from '../../src/log/frame.ts';
import { StoredLog } from '../../src/log/generated/storage.js';
import { concatenate } from '../../src/platform/bytes.ts';
import { simulatedBytes as tools } from '../sim/platform/bytes.ts';
import { checksums, entriesOf, fill, NO_CHECKPOINTS, Node } from './fixture.ts';

const whole = fc.maxSafeNat();
const word = fc.nat({ max: 2 ** 32 - 1 });
const anyEntry = fc
  .record({
    ...{ index: whole, term: whole, timeMs: whole, baseOffset: whole, offsetCount: word, contentHash: word },
    type: fc.constantFrom('noop', 'membership', 'records', 'command'),
    payload: fc.oneof(fc.uint8Array(), fc.constant(new Uint8Array(1500))),
  })
  .map((fields) => makeEntry(tools, fields));

test('entries come back exactly, and no flipped bit goes unnoticed', (t) => {
  fc.assert(
    fc.property(fc.array(anyEntry, { minLength: 1, maxLength: 4 }), fc.nat(), (entries, bit) => {
      const bytes = concatenate(encodeEntries(tools, entries));
      t.deepEqual(bytes, packEntries(entries));
      t.deepEqual(decodeEntries(tools, bytes), entries);
      const position = (bit >>> 3) % bytes.length;
      bytes[position] = (bytes[position] ?? 0) ^ (1 << (bit & 7));
      t.throws(() => decodeEntries(tools, bytes), { name: 'EntryFormatError' });
    }),
    { numRuns: 60 },
  );
});

test('a frame counts only with its own salt and round', (t) => {
  const codec = new FrameCodec(tools, 1, 512);
  const frame = codec.encode({ changes: [{ log: 1, destroy: true }] }, []);
  codec.stamp(frame, 5);
  t.like(codec.decode(frame, 0, 5)?.body.changes, [{ kind: 'destroy' }]);
  t.is(codec.decode(frame, 0, 4), undefined);
  t.is(new FrameCodec(tools, 2, 512).decode(frame, 0, 5), undefined);
});

test('a block of any bytes decodes or is called corruption', (t) => {
  fc.assert(
    fc.property(fc.uint8Array(), (content) => {
      const reader = new BlockReader(tools, joinBlocks(tools, [encodeBlock(tools, content)]), 'checkpoint');
      try {
        t.truthy(reader.next(StoredLog.decode));
      } catch (error) {
        t.true(error instanceof CorruptionError);
      }
    }),
  );
});

test('whatever happens to one file, the log is whole, names its damage, or is given up aloud', async (t) => {
  const node = new Node({ ...NO_CHECKPOINTS, scrubBytesPerSecond: 0 });
  const written = await node.world.run(async () => {
    await node.start();
    const entries = await fill(node.log(), 12);
    await node.restart();
    for (const valueBytes of [10, 700, 100, 900, 10])
      entries.push(...(await fill(node.log(), 2, valueBytes)));
    await node.world.sleep(200);
    return entries;
  });
  node.machine.crash();
  const backup = node.disk.backUp();
  const outcomes = new Set<string>();
  const files = ['checkpoint', 'journal', 'segment', 'index'].map((kind) =>
    fc.constantFrom(...node.files(new RegExp(`${kind}$`))),
  );
  const garbage = fc.option(fc.uint8Array({ minLength: 1, maxLength: 40 }));

  const harm = fc.asyncProperty(fc.oneof(...files), fc.nat(), garbage, async (path, place, bytes) => {
    node.disk.restore(backup);
    const content = node.disk.readFile(path);
    const position = place % content.length;
    content.set(bytes?.subarray(0, content.length - position) ?? [], position);
    node.disk.writeFile(path, bytes ? content : content.subarray(0, position));
    await node.world.run(node.start());
    if (node.store.lostState) {
      outcomes.add('lost');
    } else {
      t.is(node.log().last.index, written.length);
      const read = await node.world.run(entriesOf(node.log()).then(checksums, (error) => error));
      outcomes.add(read instanceof DamageError ? 'damaged' : 'whole');
      if (!(read instanceof DamageError)) t.deepEqual(read, checksums(written));
    }
    node.machine.crash();
  });
  await fc.assert(harm, { numRuns: 80 });
  t.deepEqual([...outcomes].sort(), ['damaged', 'lost', 'whole']);
});
