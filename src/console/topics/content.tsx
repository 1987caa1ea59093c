import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { bytes } from '../format.ts';

const PREVIEW_BYTES = 600;

/** Undefined unless the bytes are UTF-8. A preview may end in the middle of a character. */
function asText(content: Uint8Array, whole: boolean): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(content, { stream: !whole });
  } catch {
    return undefined;
  }
}

function asHex(content: Uint8Array): string {
  return Array.from(content, (byte) => byte.toString(16).padStart(2, '0')).join(' ');
}

/** Stored bytes, as they are: text is never parsed, and what is not text is shown in hex. */
export function Content({ content }: { content: Uint8Array | null }): VNode {
  const [open, setOpen] = useState(false);
  const whole = open || (content?.length ?? 0) <= PREVIEW_BYTES;
  const shown = useMemo(() => {
    const part = content?.subarray(0, whole ? undefined : PREVIEW_BYTES) ?? new Uint8Array(0);
    const text = asText(part, whole);
    return { text: text ?? asHex(part), binary: text === undefined };
  }, [content, whole]);
  if (!content?.length) return <span class="tag">{content ? 'empty' : 'null'}</span>;
  return (
    <>
      {shown.binary && <span class="tag">hex</span>}
      <bdi class="content">{shown.text}</bdi>
      {!whole && (
        <button type="button" class="tag" onClick={() => setOpen(true)}>
          show all {bytes(content.length)}
        </button>
      )}
    </>
  );
}
