import { equal } from "node:assert/strict";
import { join } from "node:path";
import { createNode } from "../../src/index.ts";
import { SIDE_V2 } from "../../src/testing/probe.gen.ts";
import {
  computeRatio,
  runInterleaved,
  type Settings,
  selectRows,
  summarizeSamples,
  type Table,
} from "../harness.ts";
import { startIcsctlServer } from "../icsctl-server.ts";
import { formatRatio, formatSummary } from "../table.ts";
import { computeState } from "./handlers.ts";

const ROW = { name: "CPU-bound handler" };
const STEP_COUNT = 500_000;
const CONNECTION_COUNT = 4;
const CALLS_PER_CONNECTION = 4;
/** A call takes about 1 ms, so a trial of `--round-ms` would have too few. */
const ROUND_FACTOR = 10;

type Call = (stepCount: number) => Promise<number>;

/** Starts a server, and returns a stub for each connection, after one call on each. */
async function connectToWorkers(workerCount: number, resources: AsyncDisposableStack): Promise<Call[]> {
  const module = join(import.meta.dirname, "handlers.ts");
  const idl = join(import.meta.dirname, "../../src/testing/probe.x");
  const address = await startIcsctlServer(
    ["serve", module, "--idl", idl, "--workers", String(workerCount)],
    resources,
  );
  const calls: Call[] = [];
  while (calls.length < CONNECTION_COUNT) {
    const { WORK } = resources.use(await createNode()).client(SIDE_V2, address);
    // The primary alternates between its workers only while they are idle.
    await WORK(STEP_COUNT);
    calls.push(WORK);
  }
  return calls;
}

async function measureCallRate(calls: readonly Call[], durationMs: number): Promise<number> {
  const expectedState = computeState(STEP_COUNT);
  const start = performance.now();
  let callCount = 0;
  const repeatCall = async (call: Call): Promise<void> => {
    for (; performance.now() - start < durationMs; callCount++) equal(await call(STEP_COUNT), expectedState);
  };
  await Promise.all(
    calls.flatMap((call) => Array.from({ length: CALLS_PER_CONNECTION }, () => repeatCall(call))),
  );
  return (callCount * 1000) / (performance.now() - start);
}

/** Measures `icsctl serve --workers 2` against `--workers 1`. */
export async function runWorkersSuite(settings: Settings): Promise<Table[]> {
  if (selectRows([ROW], settings).length === 0) return [];
  await using resources = new AsyncDisposableStack();
  const servers = [await connectToWorkers(1, resources), await connectToWorkers(2, resources)];
  const runTrial = (calls: Call[]): Promise<number> =>
    measureCallRate(calls, ROUND_FACTOR * settings.roundMs);
  await runInterleaved(servers, runTrial, 1);
  const rates = await runInterleaved(servers, runTrial, settings.rounds);
  const speed = computeRatio(rates[1], rates[0]).median;
  const cells = rates.map((samples) => formatSummary(summarizeSamples(samples), (rate) => rate.toFixed(0)));
  return [
    {
      title: `Calls a second over ${CONNECTION_COUNT} TCP connections, with ${CALLS_PER_CONNECTION} in flight on each.`,
      rows: [
        ["work", "1 worker", "2 workers", "speed"],
        [ROW.name, ...cells, formatRatio(speed)],
      ],
      results: [
        { work: "`icsctl serve --workers 2`, CPU-bound handler", baseline: "1 worker", speed, target: 1.6 },
      ],
    },
  ];
}
