// A ledger that can never be overdrawn, with no lock. A writer decides on the state that it has read,
// and appends only if the log still ends there. Of two that race, one loses, reads on and decides again.
//
//   npm start                    # in one terminal
//   node examples/ledger.mjs     # in another
import { randomUUID } from 'node:crypto';
import { connect } from 'flotilla-log';

class Ledger {
  balances = new Map();
  transfers = new Set();
  next = 0;

  constructor(client, topic) {
    this.client = client;
    this.topic = topic;
  }

  balance(account) {
    return this.balances.get(account) ?? 0;
  }

  async catchUp() {
    const from = { offsets: { 0: this.next } };
    for await (const record of await this.client.subscribe(this.topic, { from, until: 'end' })) {
      this.balances.set(record.keyText(), this.balance(record.keyText()) + record.json());
      this.transfers.add(record.headerText('transfer'));
      this.next = record.offset + 1;
    }
  }

  /** Resolves to whether the money moved. Only the bank may go below zero. */
  async transfer(from, to, cents) {
    const headers = { transfer: randomUUID() };
    const entries = [
      { key: from, value: String(-cents), headers },
      { key: to, value: String(cents), headers },
    ];
    for (;;) {
      await this.catchUp();
      // An attempt whose outcome was unknown may have been written after all.
      if (this.transfers.has(headers.transfer)) return true;
      if (from !== 'bank' && this.balance(from) < cents) return false;
      try {
        await this.client.append(this.topic, entries, { partition: 0, expectedOffset: this.next });
        return true;
      } catch (error) {
        if (error.code !== 'OFFSET_MISMATCH' && error.outcome !== 'unknown') throw error;
      }
    }
  }
}

const client = await connect(process.env.FLOTILLA_SERVERS ?? 'ws://127.0.0.1:7400');
await client.topics.create('bank.ledger', { ifNotExists: true });
const [writer, rival] = [new Ledger(client, 'bank.ledger'), new Ledger(client, 'bank.ledger')];

await writer.transfer('bank', 'ada', 100);
const moved = await Promise.all([writer.transfer('ada', 'bo', 100), rival.transfer('ada', 'cy', 100)]);
await writer.catchUp();
console.log(
  `${moved.filter(Boolean).length} of 2 racing transfers went through; ada has ${writer.balance('ada')}`,
);
await client.close();
