/** Well under V8's threshold for large objects, each of which would map new pages. */
const FILLER_BYTES = 32 * 1024;
const FILLER_LENGTH = FILLER_BYTES / 8;
/** The filler is stored, so that the compiler cannot remove its allocation. */
const fillerSink: unknown[] = [undefined];

/**
 * Allocates an uninitialised buffer for one record. A decoded opaque may become a view of it, so it is not
 * pooled, and only a garbage collection frees it.
 *
 * V8 schedules minor collections by heap allocation, which large calls hardly cause, and starts a major one
 * for each 64 MiB of unfreed buffers. Those cost more than the calls themselves. Allocating `byteCount` of
 * short-lived filler lets a minor collection free the buffers first.
 */
export function allocateRecordBuffer(byteCount: number): Uint8Array {
  for (let rest = byteCount; rest >= FILLER_BYTES; rest -= FILLER_BYTES)
    fillerSink[0] = new Array(FILLER_LENGTH);
  return Buffer.allocUnsafeSlow(byteCount);
}
