// A live feed that resumes after a reload. Every node serves this page at /example.html.
import { connect } from './flotilla.js';

const TOPIC = 'feed';
const SHOWN = 100;
const form = document.querySelector('form');
const feed = document.querySelector('#feed');
const status = document.querySelector('[role=status]');

function show(text) {
  const item = document.createElement('li');
  item.textContent = text;
  feed.prepend(item);
  feed.children[SHOWN]?.remove();
}

async function main() {
  const client = await connect(new URL('.', location.href).href);
  const { id } = await client.topics.create(TOPIC, { ifNotExists: true });
  form.onsubmit = (event) => {
    event.preventDefault();
    client.produce(TOPIC, { value: form.message.value }).catch(fail);
    form.reset();
  };

  // Saved by topic id, so that a new topic of the same name starts afresh.
  const saved = JSON.parse(sessionStorage.getItem(id)) ?? { position: { last: 20 }, texts: [] };
  for (const text of saved.texts) show(text);
  const subscription = await client.subscribe(TOPIC, { from: saved.position, onGap: 'skip' });
  form.querySelector('button').disabled = false;
  status.textContent = 'Live';

  for await (const records of subscription.batches()) {
    const texts = records.slice(-SHOWN).map((record) => record.text() ?? '');
    for (const text of texts) show(text);
    saved.texts = [...saved.texts, ...texts].slice(-SHOWN);
    saved.position = subscription.position();
    sessionStorage.setItem(id, JSON.stringify(saved));
  }
}

function fail(error) {
  status.textContent = error.message;
}

main().catch(fail);
