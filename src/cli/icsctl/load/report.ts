import { formatLatencyHeading, summarizeLatencies } from "../format/latency.ts";
import { formatTable } from "../format/table.ts";
import type { ErrorSummary, Measurements } from "./measurements.ts";

const MAX_BAR_LENGTH = 40;

/** The output of `bench --json`. */
export interface LoadReport {
  readonly durationSeconds: number;
  readonly succeeded: number;
  readonly failed: number;
  readonly unsent: number;
  readonly unfinished: number;
  readonly callsPerSecond: number;
  readonly errors: Readonly<Record<string, ErrorSummary>>;
  readonly latencyMs: Readonly<Record<string, number>> | null;
  readonly histogram: readonly { readonly maxMs: number; readonly count: number }[];
}

export function createReport(measurements: Measurements): LoadReport {
  const { latencies, bucketCounts, successCount, elapsedMs } = measurements;
  return {
    durationSeconds: Math.round(elapsedMs) / 1000,
    succeeded: successCount,
    failed: measurements.errorCount,
    unsent: measurements.unsentCount,
    unfinished: measurements.unfinishedCount,
    callsPerSecond: Math.round((10_000 * successCount) / elapsedMs) / 10,
    errors: Object.fromEntries(measurements.errorsByCode),
    latencyMs: latencies.count > 0 ? summarizeLatencies(latencies) : null,
    histogram: bucketCounts
      .map((count, index) => ({ maxMs: 2 ** index / 1000, count }))
      .slice(bucketCounts.findIndex(Boolean), bucketCounts.findLastIndex(Boolean) + 1),
  };
}

export function formatReport(report: LoadReport): string {
  const { succeeded, failed, unsent, unfinished, latencyMs, histogram } = report;
  const summary = [
    `${succeeded} succeeded and ${failed} failed in ${report.durationSeconds} s: ${report.callsPerSecond} calls/s`,
  ];
  if (unsent > 0) summary.push(`${unsent} scheduled calls were not sent: --rate was not reached`);
  if (unfinished > 0) summary.push(`${unfinished} calls were outstanding at the interrupt`);
  const sections = [summary.join("\n")];
  if (failed > 0) {
    const rows = Object.entries(report.errors).map(([code, { count, reason }]) => [code, count, reason]);
    sections.push(formatTable(["ERROR", "CALLS", "FIRST REASON"], rows));
  }
  if (latencyMs) {
    const maxCount = Math.max(...histogram.map(({ count }) => count));
    const rows = histogram.map(({ maxMs, count }) => [
      maxMs,
      count,
      "#".repeat(Math.ceil((MAX_BAR_LENGTH * count) / maxCount)),
    ]);
    sections.push(
      formatTable(Object.keys(latencyMs).map(formatLatencyHeading), [Object.values(latencyMs)]),
      formatTable(["UP TO MS", "CALLS", ""], rows),
    );
  }
  return sections.join("\n\n");
}
