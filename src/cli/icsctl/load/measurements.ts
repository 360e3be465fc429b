import { createHistogram, type RecordableHistogram } from "node:perf_hooks";

export interface ErrorSummary {
  count: number;
  /** The cause of the first error with this code. */
  readonly reason: string;
}

/** The outcomes of a run, in memory that does not grow with the number of calls. */
export class Measurements {
  /** The latencies of successful calls, in microseconds. */
  readonly latencies: RecordableHistogram = createHistogram();
  /** Element `i` counts the latencies above `2 ** (i - 1)` and up to `2 ** i` microseconds. */
  readonly bucketCounts: number[] = new Array(33).fill(0);
  readonly errorsByCode = new Map<string, ErrorSummary>();
  successCount = 0;
  errorCount = 0;
  /** Calls that were outstanding when the run was interrupted. */
  unfinishedCount = 0;
  /** Calls that were due at a fixed rate, but had not started when the run ended. */
  unsentCount = 0;
  elapsedMs = 0;

  recordSuccess(latencyMs: number): void {
    const latencyUs = Math.max(1, Math.round(latencyMs * 1000));
    this.successCount++;
    this.latencies.record(latencyUs);
    this.bucketCounts[32 - Math.clz32(Math.min(latencyUs, 2 ** 32) - 1)]++;
  }

  recordError(code: string, reason: string, count = 1): void {
    this.errorCount += count;
    this.errorsByCode.getOrInsert(code, { count: 0, reason }).count += count;
  }

  /** Counts one-way messages that were accepted, and then possibly lost, as errors instead of successes. */
  recordLoss(messageCount: number, reason: string): void {
    this.successCount -= messageCount;
    this.recordError("LOST", reason, messageCount);
  }
}
