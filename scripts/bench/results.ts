import type { Figures } from './system.ts';

export interface Spread {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

/** Every run's figures, by workload and system. */
export class Results {
  readonly runs: Record<string, Record<string, Figures[]>> = {};

  add(workload: string, system: string, figures: Figures): void {
    this.runs[workload] ??= {};
    this.runs[workload][system] ??= [];
    this.runs[workload][system].push(figures);
  }

  spread(workload: string, system: string, figure: string): Spread | undefined {
    const values = (this.runs[workload]?.[system] ?? [])
      .flatMap((figures) => figures[figure] ?? [])
      .sort((one, other) => one - other);
    const at = (position: number): number => values[position] ?? Number.NaN;
    if (values.length === 0) return undefined;
    const median = (at((values.length - 1) >> 1) + at(values.length >> 1)) / 2;
    return { median, min: at(0), max: at(values.length - 1) };
  }

  median(workload: string, system: string, figure: string): number | undefined {
    return this.spread(workload, system, figure)?.median;
  }
}
