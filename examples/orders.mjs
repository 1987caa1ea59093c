// Two consumer groups each read every order at their own pace. Payments shares the work between two
// members, and sets an order that it cannot read aside in a dead-letter topic instead of stopping.
//
//   npm start                    # in one terminal
//   node examples/orders.mjs     # in another; run it again, and only the new orders are handled
import { connect } from 'flotilla-log';

const client = await connect(process.env.FLOTILLA_SERVERS ?? 'ws://127.0.0.1:7400');
await client.topics.create('shop.orders', { partitions: 4, ifNotExists: true });
await client.topics.create('shop.orders.dead', { ifNotExists: true });

// One customer's orders share a key, and so stay in order.
await Promise.all([
  client.produce('shop.orders', { key: 'ada', value: JSON.stringify({ item: 'tea', cents: 450 }) }),
  client.produce('shop.orders', { key: 'bo', value: JSON.stringify({ item: 'yacht', cents: 90_000_000 }) }),
  client.produce('shop.orders', { key: 'cy', value: '{"item": "cut sho' }),
  client.produce('shop.orders', { key: 'ada', value: JSON.stringify({ item: 'cups', cents: 1200 }) }),
]);

// A service would leave `until` out, and run for ever.
async function payments() {
  for await (const record of await client.subscribe('shop.orders', { group: 'payments', until: 'end' })) {
    const order = readOrder(record);
    if (order !== undefined) {
      console.log(`payments: charged ${record.keyText()} ${order.cents} for ${order.item}`);
      continue;
    }
    // Awaited, so that the order counts as done only once its copy is safe.
    const headers = { origin: `${record.topic}/${record.partition}/${record.offset}` };
    await client.produce('shop.orders.dead', { key: record.key, value: record.value, headers });
    console.log(`payments: set aside an order from ${record.keyText()}`);
  }
}

async function fraud() {
  const orders = await client.subscribe('shop.orders', { group: 'fraud', until: 'end' });
  await orders.each((record) => {
    if (readOrder(record)?.cents > 1_000_000) console.log(`fraud: flagged ${record.keyText()}`);
  });
}

function readOrder(record) {
  try {
    const order = record.json();
    return Number.isInteger(order.cents) ? order : undefined;
  } catch {
    return undefined;
  }
}

await Promise.all([payments(), payments(), fraud()]);
await client.close();
