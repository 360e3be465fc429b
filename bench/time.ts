/** Stores the last result of each batch, to prevent dead-code elimination of `operation`. */
const sink: { result?: unknown } = {};

/**
 * Repeats `operation` for at least `durationMs`, and returns the mean nanoseconds per call. It continues until no
 * batch accounts for half of the time, so that one garbage collection cannot be the whole measurement.
 */
export function measureNs(operation: () => unknown, durationMs: number): number {
  const start = performance.now();
  let count = 0;
  let elapsedMs = 0;
  let longestBatchMs = 0;
  do {
    const batchSize = 1 + (count >> 3);
    let result: unknown;
    for (let index = 0; index < batchSize; index++) result = operation();
    sink.result = result;
    count += batchSize;
    const batchMs = performance.now() - start - elapsedMs;
    elapsedMs += batchMs;
    longestBatchMs = Math.max(longestBatchMs, batchMs);
  } while (elapsedMs < Math.max(durationMs, 2 * longestBatchMs));
  return (elapsedMs * 1e6) / count;
}
