export type Unsubscribe = () => void;

/** Synchronous listeners for one kind of event. */
export class Emitter<Arguments extends unknown[] = []> {
  /** Made on demand: every connection and replica has emitters that nobody listens to. */
  private listeners: Set<(...values: Arguments) => void> | undefined;

  get size(): number {
    return this.listeners?.size ?? 0;
  }

  on(listener: (...values: Arguments) => void): Unsubscribe {
    this.listeners ??= new Set();
    this.listeners.add(listener);
    return () => this.listeners?.delete(listener);
  }

  /** A listener added meanwhile waits for the next event; one removed meanwhile is not called. */
  emit(...values: Arguments): void {
    if (!this.listeners?.size) return;
    for (const listener of [...this.listeners]) {
      if (this.listeners.has(listener)) listener(...values);
    }
  }
}
