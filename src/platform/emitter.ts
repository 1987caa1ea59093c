export type Unsubscribe = () => void;

/** Synchronous listeners for one kind of event. */
export class Emitter<Arguments extends unknown[] = []> {
  private readonly listeners = new Set<(...values: Arguments) => void>();

  get size(): number {
    return this.listeners.size;
  }

  on(listener: (...values: Arguments) => void): Unsubscribe {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** A listener added meanwhile waits for the next event; one removed meanwhile is not called. */
  emit(...values: Arguments): void {
    if (this.listeners.size === 0) return;
    for (const listener of [...this.listeners]) {
      if (this.listeners.has(listener)) listener(...values);
    }
  }
}
