import { createContext, type RefObject } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import { type Client, FlotillaError } from '../browser.ts';

export const POLL_MS = 1000;
/** The console waits this many times as long as an answer took, so that it never keeps a cluster busy. */
const REST_FACTOR = 4;
const MAX_REST_MS = 10_000;

export interface Session {
  readonly client: Client;
  /** The token is missing, wrong or has run out. */
  refused(error: Error): void;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error('a view was shown before the console had connected');
  return session;
}

export function needsToken(error: unknown): boolean {
  return error instanceof FlotillaError && error.code === 'UNAUTHENTICATED';
}

export function pause(delayMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, delayMs));
}

export interface Polled<Value> {
  /** The last answer, also while later attempts fail. */
  readonly value?: Value;
  readonly error?: Error;
}

export type Ask<Value> = (
  client: Client,
  limits: { signal: AbortSignal; timeoutMs: number },
) => Promise<Value>;

/** Asks again and again while the page is visible, and at once when `trigger` changes. One question at a time. */
export function usePoll<Value>(
  ask: Ask<Value>,
  intervalMs = POLL_MS,
  trigger: unknown = undefined,
): Polled<Value> {
  const session = useSession();
  const [polled, setPolled] = useState<Polled<Value>>({});
  const latest = useRef({ ask, trigger });
  latest.current = { ask, trigger };

  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    const askOnce = async (): Promise<boolean> => {
      try {
        const value = await latest.current.ask(session.client, { signal, timeoutMs: 5000 });
        if (!signal.aborted) setPolled({ value });
        return true;
      } catch (error) {
        if (signal.aborted) return false;
        if (needsToken(error)) session.refused(error as Error);
        setPolled(({ value }) => ({ value, error: error as Error }));
        return false;
      }
    };
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        const asked = latest.current.trigger;
        const startMs = performance.now();
        const answered = await askOnce();
        await pause(answered ? Math.min(MAX_REST_MS, (performance.now() - startMs) * REST_FACTOR) : 0);
        const dueMs = startMs + (answered ? intervalMs : POLL_MS);
        const resting = (): boolean => performance.now() < dueMs && latest.current.trigger === asked;
        while (!signal.aborted && (document.hidden || resting())) await pause(100);
      }
    };
    void loop();
    return () => stop.abort();
  }, [session, intervalMs]);
  return polled;
}

/** The parts of the address after `#/`. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const changed = (): void => setHash(location.hash);
    addEventListener('hashchange', changed);
    return () => removeEventListener('hashchange', changed);
  }, []);
  try {
    return hash.split('/').slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export function link(...parts: string[]): string {
  return `#/${parts.map(encodeURIComponent).join('/')}`;
}

/** An element's width, and a value that changes with the colour scheme: what a canvas is redrawn for. */
export function useCanvasBox<Box extends HTMLElement>(): {
  box: RefObject<Box | null>;
  widthPx: number;
  dark: boolean;
} {
  const box = useRef<Box | null>(null);
  const [widthPx, setWidthPx] = useState(0);
  const [dark, setDark] = useState(false);
  useEffect(() => {
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    const observer = new ResizeObserver(() => setWidthPx(box.current?.clientWidth ?? 0));
    if (box.current) observer.observe(box.current);
    scheme.onchange = () => setDark(scheme.matches);
    setDark(scheme.matches);
    return () => {
      observer.disconnect();
      scheme.onchange = null;
    };
  }, []);
  return { box, widthPx, dark };
}

export function themeColour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
