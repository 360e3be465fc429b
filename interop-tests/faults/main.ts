/**
 * `npm run test:faults [-- --seed N --seconds N]`: injects faults into a cluster, and checks the recorded history.
 */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError } from "commander";
import { createOverdueCalculator } from "./check/calls.ts";
import { checkHistory } from "./check/index.ts";
import { findRecoveryFailures } from "./check/run.ts";
import { collectCalls, type History, readHistory, selectEntries } from "./history.ts";
import { Network } from "./network.ts";
import { createFaultPlan, ETCD, NODES } from "./plan.ts";
import { TestCluster } from "./test-cluster.ts";

const MAX_SECONDS = 600;
const RECOVERY_TIMEOUT_MS = 30_000;
const MAX_PRINTED_VIOLATIONS = 5;

function createIntegerParser(max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected an integer from 0 to ${max}.`);
  };
}

async function waitForRecovery(directory: string): Promise<void> {
  for (const deadline = performance.now() + RECOVERY_TIMEOUT_MS; performance.now() < deadline;) {
    await sleep(1000);
    const history = readHistory(directory);
    if ([...findRecoveryFailures(history, collectCalls(history))].length === 0) return;
  }
}

async function runFaultPlan(directory: string, seed: number, seconds: number): Promise<void> {
  const closers: (() => Promise<void>)[] = [];
  try {
    const cluster = new TestCluster(
      await Network.create([...NODES, ETCD], (close) => closers.push(close)),
      directory,
      seed,
    );
    await cluster.start();
    await sleep(1000);
    for (const fault of createFaultPlan(seed, seconds)) {
      const [host, ...others] = [fault.host, ...fault.others].map((each) =>
        each === ETCD ? "etcd" : `node ${each}`,
      );
      const side = others.length > 0 ? ` against ${others.join(", ")}` : "";
      console.log(`  ${fault.kind.padEnd(9)} ${host}${side}, ${fault.durationMs} ms`);
      await cluster.injectFault(fault);
      await sleep(fault.pauseMs);
    }
    cluster.record({ type: "healed" });
    await waitForRecovery(directory);
    await cluster.stop();
  } finally {
    await Promise.all(closers.map((close) => close()));
  }
}

function formatSummary(history: History): string {
  const calls = collectCalls(history);
  const getOverdueMs = createOverdueCalculator(history);
  const counts = {
    calls: calls.length,
    failed: selectEntries(history, "failed").length,
    "run more than once": calls.filter(({ runs }) => runs.length > 1).length,
    "messages lost": calls.filter(({ outcome, runs }) => outcome?.type === "succeeded" && !runs[0]).length,
    faults: selectEntries(history, "injected").length,
    views: new Set(selectEntries(history, "view").map(({ view }) => view.number)).size,
    expulsions: selectEntries(history, "expelled").length,
    "ms past a deadline at most": Math.ceil(
      calls.reduce((max, call) => Math.max(max, getOverdueMs(call)), 0),
    ),
  };
  return Object.entries(counts)
    .map(([name, count]) => `${count} ${name}`)
    .join(", ");
}

const { seed, seconds } = new Command("npm run test:faults --")
  .option("--seed <n>", "random seed for the faults and the traffic", createIntegerParser(2 ** 32), 1)
  .option(
    "--seconds <n>",
    "total duration of faults and pauses; each kind of fault runs at least once",
    createIntegerParser(MAX_SECONDS),
    20,
  )
  .parse()
  .opts<{ seed: number; seconds: number }>();

if (process.getuid?.() !== 0) {
  console.log("Skipped the fault tests. Creating network namespaces requires root.");
  process.exit();
}

const directory = mkdtempSync(join(tmpdir(), "ics-faults-"));
console.log(`Seed ${seed}. The history is in ${directory}, and is kept if the run fails.`);
await runFaultPlan(directory, seed, seconds);
const history = readHistory(directory);
console.log(formatSummary(history));
for (const { property, violations } of checkHistory(history)) {
  console.log(violations.length === 0 ? `ok      ${property}` : `FAILED  ${property} (${violations.length})`);
  for (const violation of violations.slice(0, MAX_PRINTED_VIOLATIONS)) console.log(`          ${violation}`);
  if (violations.length > 0) process.exitCode = 1;
}
if (!process.exitCode) rmSync(directory, { recursive: true });
