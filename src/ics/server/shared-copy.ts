let lastCopy: WeakRef<Uint8Array> | undefined;

/**
 * Returns a read-only copy of `data`, reusing the previous copy if its bytes are equal. Unwritten replies
 * that contain the same cached block then share one allocation.
 */
export function getSharedCopy(data: Uint8Array): Uint8Array {
  const previous = lastCopy?.deref();
  if (previous?.length === data.length && Buffer.compare(previous, data) === 0) return previous;
  const copy = new Uint8Array(data);
  lastCopy = new WeakRef(copy);
  return copy;
}
