import {
  computeQuantile,
  computeRatio,
  findSlowestResult,
  type Result,
  runInterleaved,
  type Settings,
  selectRows,
  type Table,
} from "../harness.ts";
import { formatBytes, formatRatio, formatSummary, formatTimes } from "../table.ts";
import { startNodeWorker, type Worker } from "../worker.ts";
import { ROWS, type Row } from "./rows.ts";

const SCALE_FACTOR = 10;
const WARM_UP_MS = 500;
/** Multiplies `roundMs`, so that a round spans several garbage collections. */
const ROUND_FACTOR = 3;
const MEMORY_ROUNDS = 3;
/** The targets. Memory should be constant, and its tolerance is for heap noise. */
const MAX_RATIOS = { Time: 1.5, Memory: 1.1 };

interface Measurement {
  readonly cells: readonly string[];
  /** The cost per item at the larger size, divided by that at the base size. */
  readonly ratios: Readonly<Record<keyof typeof MAX_RATIOS, number>>;
}

/** Measures time and memory per item, at `baseSize` and at `SCALE_FACTOR` times that size. */
export async function runGrowthSuite(settings: Settings): Promise<Table[]> {
  const selected = selectRows(ROWS, settings);
  if (selected.length === 0) return [];
  const rows = [["items", "base size", "time", "at 10x", "ratio", "memory", "at 10x", "ratio"]];
  const measurements = new Map<string, Measurement>();
  for (const row of selected) {
    const measurement = await measureRow(row, settings);
    measurements.set(row.name, measurement);
    rows.push([row.name, String(row.baseSize), ...measurement.cells]);
  }
  const results = (["Time", "Memory"] as const).map((metric) =>
    findSlowestResult(
      [...measurements].map(
        ([name, { ratios }]): Result => ({
          work: `${metric} per item at 10x, worst row: ${name}`,
          baseline: "the base size",
          speed: 1 / ratios[metric],
          target: 1 / MAX_RATIOS[metric],
        }),
      ),
    ),
  );
  return [{ title: "Time and memory per item. A ratio of 1x means linear scaling.", rows, results }];
}

async function measureRow(
  { name, baseSize: usual }: Row,
  { rounds, roundMs }: Settings,
): Promise<Measurement> {
  const workers = [usual, usual * SCALE_FACTOR].map((size) =>
    startNodeWorker(new URL("process.ts", import.meta.url), [name, String(size)]),
  );
  const collectSamples = (formatRequest: (worker: Worker) => string, count: number): Promise<number[][]> =>
    runInterleaved(workers, async (worker) => Number(await worker.sendRequest(formatRequest(worker))), count);
  try {
    await Promise.all(workers.map((worker) => worker.sendRequest(`time ${WARM_UP_MS}`)));
    const [smallNs, largeNs] = await collectSamples(() => `time ${roundMs * ROUND_FACTOR}`, rounds);
    // Both workers retain the same total item count, so that heap noise affects both measurements equally.
    const bytes = await collectSamples(
      (worker) => `memory ${worker === workers[0] ? SCALE_FACTOR : 1}`,
      MEMORY_ROUNDS,
    );
    const [smallBytes, largeBytes] = bytes.map((samples) => computeQuantile(samples, 0.5));
    const timeRatio = computeRatio(largeNs, smallNs);
    const cells = [
      formatTimes(smallNs),
      formatTimes(largeNs),
      formatSummary(timeRatio, formatRatio),
      formatBytes(smallBytes),
      formatBytes(largeBytes),
      formatRatio(largeBytes / smallBytes),
    ];
    return { cells, ratios: { Time: timeRatio.median, Memory: largeBytes / smallBytes } };
  } finally {
    for (const worker of workers) await worker.close();
  }
}
