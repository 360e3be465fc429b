import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** The command-line options that apply to every suite. */
export interface Settings {
  /** Selects rows by name. */
  readonly rows: RegExp;
  readonly rounds: number;
  /** The duration of one implementation's trial in one round. */
  readonly roundMs: number;
  /** Selects the random types and values of the codecs suite. */
  readonly seed: number;
}

/** One row of the summary. */
export interface Result {
  readonly work: string;
  readonly baseline: string;
  /** The baseline's cost divided by that of ics-rpc. */
  readonly speed: number;
  /** The minimum `speed` that the project aims for. */
  readonly target?: number;
  /** True if the README shows the row. */
  readonly isHeadline?: boolean;
}

export interface Table {
  readonly title: string;
  /** The first row is the header, and the first column contains the row names. */
  readonly rows: readonly (readonly string[])[];
  /** Chart data: maps a row name to the speedup of ics-rpc over rpcgen + libtirpc. */
  readonly bars?: ReadonlyMap<string, number>;
  readonly results?: readonly Result[];
}

/** Resolves with an empty array if `settings.rows` matches none of the suite's rows. */
export type Suite = (settings: Settings) => Promise<Table[]>;

export interface Summary {
  readonly median: number;
  /** Half the interquartile range, as a fraction of the median. */
  readonly spread: number;
}

/** Returns the rows whose names match `--rows`. If none matches, prints the available names. */
export function selectRows<Row extends { readonly name: string }>(
  allRows: readonly Row[],
  { rows }: Settings,
): Row[] {
  const selected = allRows.filter(({ name }) => rows.test(name));
  if (selected.length === 0)
    console.log(
      `--rows ${rows} matches no row. Available rows: ${allRows.map(({ name }) => name).join("; ")}`,
    );
  return selected;
}

export function createTemporaryDirectory(): { readonly path: string } & Disposable {
  const path = mkdtempSync(join(tmpdir(), "ics-bench-"));
  return { path, [Symbol.dispose]: () => rmSync(path, { recursive: true }) };
}

/**
 * Runs one trial per implementation per round, sequentially, and returns the samples of each implementation. The
 * order rotates each round, so that transient system load affects all implementations equally.
 */
export async function runInterleaved<Implementation, Sample>(
  implementations: readonly Implementation[],
  runTrial: (implementation: Implementation) => Sample | Promise<Sample>,
  roundCount: number,
): Promise<Sample[][]> {
  const samples = implementations.map((): Sample[] => []);
  for (let round = 0; round < roundCount; round++) {
    for (const step of implementations.keys()) {
      const index = (round + step) % implementations.length;
      samples[index].push(await runTrial(implementations[index]));
    }
  }
  return samples;
}

export function computeQuantile(samples: readonly number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * fraction;
  const lower = sorted[Math.floor(position)];
  return lower + (sorted[Math.ceil(position)] - lower) * (position % 1);
}

export function summarizeSamples(samples: readonly number[]): Summary {
  const median = computeQuantile(samples, 0.5);
  return { median, spread: (computeQuantile(samples, 0.75) - computeQuantile(samples, 0.25)) / 2 / median };
}

/** Summarizes the per-round ratios, because samples from the same round have similar system load. */
export function computeRatio(dividends: readonly number[], divisors: readonly number[]): Summary {
  return summarizeSamples(dividends.map((dividend, round) => dividend / divisors[round]));
}

/** Returns the result with the lowest speed. `results` must not be empty. */
export function findSlowestResult(results: readonly Result[]): Result {
  return results.reduce((slowest, result) => (result.speed < slowest.speed ? result : slowest));
}

export function computeGeometricMean(values: readonly number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}
