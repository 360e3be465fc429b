import type { Histogram } from "node:perf_hooks";

const PERCENTILES = [50, 90, 99, 99.9];

/** The statistics of a histogram of microseconds, in milliseconds, by name: `min`, `mean`, `p50` and so on. */
export function summarizeLatencies(latenciesUs: Histogram): Record<string, number> {
  const statistics = [
    ["min", latenciesUs.min],
    ["mean", Math.round(latenciesUs.mean)],
    ...PERCENTILES.map((percentile) => [`p${percentile}`, latenciesUs.percentile(percentile)] as const),
    ["max", latenciesUs.max],
  ] as const;
  return Object.fromEntries(statistics.map(([name, valueUs]) => [name, valueUs / 1000]));
}

/** The column heading for a key of `summarizeLatencies`. */
export function formatLatencyHeading(name: string): string {
  return `${name.toUpperCase()} MS`;
}
