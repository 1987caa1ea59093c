import test from 'ava';
import { flotilla, Job, ROOT, scratchFolder } from '../cli/shell.ts';
import { clusterFor } from '../e2e/membership/operator.ts';
import { python } from '../interop/programs.ts';

test('a Python client made from the .proto alone writes and reads', async (t) => {
  const { servers } = await clusterFor(t, { nodes: 1 });
  const folder = await scratchFolder(t);
  const options = {
    cwd: ROOT,
    env: { FLOTILLA_SERVERS: servers.join(), PYTHONPATH: folder, PYTHONUTF8: '1' },
  };
  await new Job(
    t,
    python('-m', 'grpc_tools.protoc', '-I', 'src/wire', `--python_out=${folder}`, 'flotilla.proto'),
    options,
  ).output();
  t.is(
    await new Job(t, python('examples/python/client.py'), options).output(),
    'wrote 2 records from offset 0\n0 en hello\n1 el γεια\n',
  );
  t.is(await flotilla(t, servers, 'consume greetings -e').output(), 'hello\nγεια\n');
});
