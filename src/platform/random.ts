export interface Random {
  /** From 0 up to, but not including, 1. For timing only. */
  fraction(): number;
  /** Unguessable on a real platform: fit for ids, salts and challenges. */
  bytes(count: number): Uint8Array;
}

/** 128 random bits as 32 hex digits. */
export function randomId(random: Random): string {
  return Array.from(random.bytes(16), (byte) => byte.toString(16).padStart(2, '0')).join('');
}
