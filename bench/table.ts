import { type Summary, summarizeSamples, type Table } from "./harness.ts";

export function formatDuration(ns: number): string {
  if (ns < 999.5) return `${ns.toPrecision(3)} ns`;
  if (ns < 999_500) return `${(ns / 1e3).toPrecision(3)} µs`;
  return `${(ns / 1e6).toFixed(2)} ms`;
}

export function formatBytes(bytes: number): string {
  return bytes < 999.5 ? `${bytes.toPrecision(3)} B` : `${(bytes / 1024).toFixed(1)} KiB`;
}

export function formatRatio(ratio: number): string {
  return `${ratio.toFixed(ratio < 10 ? 2 : 1)}x`;
}

/** Formats the median and spread, for example `1.25 µs ±3%`. */
export function formatSummary({ median, spread }: Summary, format: (value: number) => string): string {
  return `${format(median)} ±${Math.round(spread * 100)}%`;
}

/** Formats the median and spread of `samples`, which are in nanoseconds. */
export function formatTimes(samples: readonly number[]): string {
  return formatSummary(summarizeSamples(samples), formatDuration);
}

/** Formats a Markdown table whose columns are also aligned in a terminal. */
export function formatTable({ title, rows }: Table): string {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const separator = widths.map((width, column) => "-".repeat(width - 1) + (column === 0 ? "-" : ":"));
  const lines = rows.toSpliced(1, 0, separator).map((row) => {
    const cells = row.map((cell, column) =>
      column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]),
    );
    return `| ${cells.join(" | ")} |`;
  });
  return [title, "", ...lines].join("\n");
}
