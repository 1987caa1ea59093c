import type { Timer } from '../../../src/platform/clock.ts';
import { Violation } from '../invariants/violation.ts';
import type { SimNode } from '../node.ts';
import type { SeededRandom } from '../platform/index.ts';
import type { Stage } from './stage.ts';

interface Harm {
  /** Undefined for a fault of the network. */
  readonly node: SimNode | undefined;
  readonly undo: () => void;
  readonly timer: Timer;
}

/** Restarts what dies, ends faults when their time is up, and allows only the stops that have a cause. */
export class Supervisor {
  /** How long the node's next death lasts. */
  readonly downtimesMs = new Map<SimNode, number>();
  private readonly excuses = new Map<SimNode, RegExp[]>();
  private readonly harms = new Set<Harm>();
  private readonly random: SeededRandom;
  /** While this is set, the other nodes stay as they are. */
  private core: readonly SimNode[] | undefined;

  constructor(private readonly stage: Stage) {
    this.random = stage.world.stream('supervisor');
  }

  start(node: SimNode): void {
    if (node.process?.alive) return;
    this.stage.tell('start', { node: node.id });
    Object.assign(node.machine.disk, this.stage.setup.disk);
    node.start().catch((error) => this.judge(node, error));
    const { process } = node;
    process?.ended.on(() => {
      if (process.haltError) this.judge(node, process.haltError);
      const downtimeMs = this.downtimesMs.get(node) ?? this.random.integer(10, 500);
      this.downtimesMs.delete(node);
      if (this.core?.includes(node)) this.stage.world.scheduler.after(50, () => this.start(node));
      else this.inflict(node, downtimeMs, () => this.start(node));
    });
  }

  /** From now on the node may stop, loudly, with such a message. */
  excuse(node: SimNode, message: RegExp): void {
    this.excuses.set(node, [...(this.excuses.get(node) ?? []), message]);
  }

  inflict(node: SimNode | undefined, durationMs: number, undo: () => void): void {
    const timer = this.stage.world.scheduler.after(durationMs, () => {
      if (this.core === undefined) this.end(harm);
    });
    const harm = { node, undo, timer };
    this.harms.add(harm);
  }

  /** Makes `core` healthy and connected, and lets every other fault last. */
  healOnly(core: readonly SimNode[]): void {
    this.core = core;
    for (const harm of this.harms) if (harm.node && core.includes(harm.node)) this.end(harm);
    const { network } = this.stage.world;
    const machines = [...core.map(({ machine }) => machine), this.stage.cluster.clientProcess.machine];
    for (const from of machines) for (const to of machines) network.unblock(from, to);
  }

  healAll(): void {
    this.core = this.stage.cluster.nodes;
    for (const harm of this.harms) this.end(harm);
    this.stage.world.network.heal();
  }

  /** The node has left the cluster, and is switched off. */
  retire(node: SimNode): void {
    this.core = this.core?.filter((other) => other !== node);
    node.crash();
  }

  private end(harm: Harm): void {
    this.harms.delete(harm);
    harm.timer.cancel();
    harm.undo();
  }

  private judge(node: SimNode, error: Error): void {
    this.stage.count('states: a node stopped itself');
    if (this.excuses.get(node)?.some((pattern) => pattern.test(error.message))) return;
    const violation = new Violation('a node stops only for a cause', `node ${node.id}: ${error.stack}`);
    this.stage.world.scheduler.fail(violation);
  }
}
