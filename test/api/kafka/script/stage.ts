import type { Api } from '../../../../src/api/kafka/codec/api.ts';
import { HungUp, type KafkaClient } from '../client.ts';

export type Answers = Record<string, unknown>;

/** Runs the script against one broker, and notes what it answers. */
export class Stage {
  readonly answers: Answers = {};
  readonly client: KafkaClient;

  constructor(
    readonly connect: () => KafkaClient,
    readonly sleep: (delayMs: number) => Promise<void>,
  ) {
    this.client = connect();
  }

  /** Leaves out error messages, and whatever else is named as the broker's own choice. */
  async note(step: string, answer: unknown, ...ownChoices: readonly string[]): Promise<void> {
    if (step in this.answers) throw new Error(`two steps are called ${step}`);
    const value = await Promise.resolve(answer).catch((error) => {
      if (error instanceof HungUp) return 'hangs up';
      throw error;
    });
    const ignored = ['message', 'throttleMs', ...ownChoices];
    this.answers[step] = JSON.parse(
      JSON.stringify(value, function (this: Record<string, unknown>, key, field) {
        if (ignored.includes(key)) return undefined;
        const raw = this[key];
        return raw instanceof Uint8Array ? new TextDecoder().decode(raw) : field;
      }),
    );
  }

  /** Asks in every version that is served, and notes each answer that differs from the one before. */
  async noteVersions(
    step: string,
    api: Api,
    ask: (version: number) => unknown,
    ...ownChoices: readonly string[]
  ): Promise<void> {
    let before: string | undefined;
    for (let version = api.versions[0]; version <= api.versions[1]; version++) {
      const name = `${step}, from v${version}`;
      await this.note(name, ask(version), ...ownChoices);
      const answer = JSON.stringify(this.answers[name]);
      if (answer === before) delete this.answers[name];
      before = answer;
    }
  }

  /** For what Kafka does in the background after it has answered. */
  async until(holds: () => Promise<boolean>): Promise<void> {
    for (let tries = 0; !(await holds()); tries++) {
      if (tries === 600) throw new Error(`this never came to hold: ${holds}`);
      await this.sleep(100);
    }
  }
}
