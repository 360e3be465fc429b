import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { RpcError } from "../../../ics/common/errors.ts";
import { startNode } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { generateLoad, type LoadOptions } from "./generate-load.ts";
import { Measurements } from "./measurements.ts";
import { createReport, formatReport } from "./report.ts";

async function measureLoad(sendCall: () => Promise<unknown>, options: Partial<LoadOptions>) {
  const measurements = new Measurements();
  const defaults = { concurrency: 1, rate: undefined, durationMs: 50, signal: new AbortController().signal };
  await generateLoad(sendCall, { ...defaults, ...options }, measurements);
  return createReport(measurements);
}

test("at a fixed rate, a server's stall counts for each call that was scheduled during it", async () => {
  const node = await startNode({ listen: ["tcp://"] });
  let stall: Promise<void> | undefined;
  node.serve(PROBE_V1, { TOUCH: () => (stall ??= setTimeout(600)) });
  const client = node.client(PROBE_V1, node.addresses[0]);

  const report = await measureLoad(() => client.TOUCH(), { rate: 100, durationMs: 1000 });

  // Only one call was outstanding during the stall, but 30 were scheduled at least 300 ms before its end.
  const delayedBuckets = report.histogram.filter(({ maxMs }) => maxMs > 300);
  expect(delayedBuckets.reduce((sum, { count }) => sum + count, 0)).toBeGreaterThanOrEqual(30);
  expect(report.succeeded + report.unsent).toBe(100);
});

test.each([undefined, 1e6])("outstanding calls are bounded, with the rate %s", async (rate) => {
  let [outstandingCount, maxOutstandingCount] = [0, 0];
  async function sendCall() {
    maxOutstandingCount = Math.max(maxOutstandingCount, ++outstandingCount);
    await setTimeout(5);
    outstandingCount--;
  }
  const { succeeded, unsent } = await measureLoad(sendCall, { concurrency: 7, rate });
  expect([maxOutstandingCount, outstandingCount]).toEqual([7, 0]);
  expect(unsent).toBe(rate ? 50_000 - succeeded : 0);
});

test("calls that fail without I/O do not block an interrupt", async () => {
  const error = new RpcError("call", { code: "BUSY", mayHaveRun: false, reason: "full" });
  const report = await measureLoad(() => Promise.reject(error), {
    durationMs: 60_000,
    signal: AbortSignal.timeout(50),
  });
  expect(report).toMatchObject({
    succeeded: 0,
    errors: { BUSY: { count: report.failed, reason: "full" } },
    latencyMs: null,
    histogram: [],
  });
});

test("an error that is not an RpcError ends the run", async () => {
  await expect(
    measureLoad(() => Promise.reject(new TypeError("invalid")), { durationMs: 60_000 }),
  ).rejects.toThrow("invalid");
});

test("the report has throughput, errors, percentiles and a histogram", () => {
  const measurements = new Measurements();
  for (const latencyMs of [0.2, 0.256, 0.257, 2]) measurements.recordSuccess(latencyMs);
  measurements.recordError("BUSY", "full\x1b");
  measurements.recordLoss(1, "reset");
  measurements.elapsedMs = 500;
  expect(formatReport(createReport(measurements))).toMatchInlineSnapshot(`
    "3 succeeded and 2 failed in 0.5 s: 6 calls/s

    ERROR  CALLS  FIRST REASON
    BUSY       1  full\\u001b
    LOST       1  reset

    MIN MS  MEAN MS  P50 MS  P90 MS  P99 MS  P99.9 MS  MAX MS
       0.2    0.678   0.256       2       2         2       2

    UP TO MS  CALLS
       0.256      2  ########################################
       0.512      1  ####################
       1.024      0
       2.048      1  ####################"
  `);
});
