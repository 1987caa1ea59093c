// Left to itself, Node reads a socket 64 KiB at a time, each into a new buffer, which the receiver
// then copies into its frame. Reading straight into the frame saves the copy and half the garbage.
import * as net from 'node:net';
import type { ByteSocketEvents } from '../sockets.ts';

const SCRATCH_BYTES = 64 * 1024;
// Sockets can share it, since what is read into it is copied out at once.
const scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);

/** After an exception in the turn of a read, Node would go on with the buffer before, and overwrite a frame. */
function survivesExceptions(): boolean {
  return process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback();
}

export class DirectReads {
  events: ByteSocketEvents | undefined;

  readonly onread: net.OnReadOpts = {
    buffer: () => (survivesExceptions() ? undefined : this.events?.target?.()) ?? scratch,
    callback: (sizeBytes, buffer) => {
      const chunk = buffer.subarray(0, sizeBytes);
      this.events?.data(buffer === scratch ? Buffer.from(chunk) : chunk);
      return true;
    },
  };
}

/**
 * `onread` can be given only to a socket's constructor, so an accepted socket's handle moves to a new
 * one. Node does not document that: undefined means that this version hides its handles. `bulk` is 7%
 * slower without it: 107 MB/s against 115, as medians of five runs in turn.
 */
export function withDirectReads(accepted: net.Socket, { onread }: DirectReads): net.Socket | undefined {
  const internals = accepted as net.Socket & { _handle?: { useUserBuffer?: unknown } | null };
  const handle = internals._handle;
  if (typeof handle?.useUserBuffer !== 'function') return undefined;
  internals._handle = null;
  accepted.destroy();
  return new net.Socket({ handle, onread } as net.SocketConstructorOpts);
}
