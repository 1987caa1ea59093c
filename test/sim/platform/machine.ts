import { Emitter } from '../../../src/platform/emitter.ts';
import type { CounterName } from '../../../src/platform/observe.ts';
import { SimDrive, type Survivors } from './drive.ts';
import { SimProcess } from './process.ts';
import type { World } from './world.ts';

/** A host with a disk and a wall clock, on which processes come and go. */
export class Machine {
  readonly disk: SimDrive;
  powered = true;
  /** Assign to it to make the wall clock jump. */
  wallSkewMs = 0;
  /** Summed over all the machine's processes. */
  readonly counts: Partial<Record<CounterName, number>> = {};
  readonly halted = new Emitter<[error: Error]>();
  private readonly processes = new Set<SimProcess>();
  private bootCount = 0;

  constructor(
    readonly world: World,
    readonly name: string,
  ) {
    this.disk = new SimDrive(world.stream(`${name} disk`));
  }

  /** Starts a process, beside any that are running. Give its `platform` to the code under test. */
  boot(): SimProcess {
    this.powerOn();
    const started = new SimProcess(this, ++this.bootCount);
    this.processes.add(started);
    started.ended.on(() => this.processes.delete(started));
    return started;
  }

  powerOn(): void {
    if (this.powered) return;
    this.powered = true;
    this.world.network.changed();
  }

  /** Kills every process. Unsynced writes stay in the page cache, and peers see their connections reset. */
  crash(): void {
    for (const running of this.processes) running.kill();
  }

  /** Loses unsynced writes. Peers hear nothing until the machine is back. */
  losePower(survivors: Survivors = 'some'): void {
    this.powered = false;
    for (const running of this.processes) running.kill(false);
    this.disk.losePower(survivors);
  }

  count(name: CounterName, amount: number): void {
    this.counts[name] = (this.counts[name] ?? 0) + amount;
  }
}
