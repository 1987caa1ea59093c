import type { FrameBodyInput } from './generated/storage.js';
import type { LogState } from './log-state.ts';

/**
 * What is worth knowing after a restart, but that nobody waits for. Notes ride on the next frame and do
 * not count as a change, so two nodes that note each other's last changed round come to rest.
 */
export class Notes {
  /** Those whose `keptIndex` has risen. */
  readonly logs = new Set<LogState>();
  readonly values = new Map<string, Uint8Array>();

  get pending(): boolean {
    return this.logs.size + this.values.size > 0;
  }

  /** Call as a round is cut: a kept index may name an entry of that very round. */
  take(): Pick<FrameBodyInput, 'kept' | 'notes'> {
    const kept = [...this.logs].map(({ id, keptIndex }) => ({ log: id, index: keptIndex }));
    const notes = [...this.values].map(([name, value]) => ({ name, value }));
    this.logs.clear();
    if (notes.length > 0) this.values.clear();
    return { kept, notes };
  }
}
