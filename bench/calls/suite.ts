import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { KDC, SERVICE, startKdc } from "../../interop-tests/testing/kdc.ts";
import { runTool, TIRPC_INCLUDE } from "../../src/cli/icsctl/wirecheck/toolchain.ts";
import {
  computeRatio,
  createTemporaryDirectory,
  type Result,
  runInterleaved,
  type Settings,
  selectRows,
  type Table,
} from "../harness.ts";
import { startIcsctlServer } from "../icsctl-server.ts";
import { formatRatio, formatSummary, formatTimes } from "../table.ts";
import { createNodeCommand, startNodeWorker, startWorker, type Worker } from "../worker.ts";
import { CHART_ROW_PATTERN, type Implementation, ROWS } from "./rows.ts";

/** C has no JIT compiler. V8 optimizes by call count, which one call at a time reaches later. */
function getWarmUpMs({ library, inFlight = 1 }: Implementation): number {
  if (library === "libtirpc") return 50;
  return inFlight === 1 ? 2500 : 1000;
}
/** Multiplies `roundMs`, because a call is much slower than an encode. */
const ROUND_FACTOR = 2;

const GSS_REQUIREMENTS = { ...KDC, "/usr/include/gssapi/gssapi.h": "libkrb5-dev" };

const resolveSibling = (name: string): URL => new URL(name, import.meta.url);

/** Measures calls between processes on loopback, with libtirpc and grpc-js as baselines. */
export async function runCallsSuite(settings: Settings): Promise<Table[]> {
  const matching = selectRows(
    Object.entries(ROWS).map(([name, row]) => ({ name, row })),
    settings,
  );
  await using resources = new AsyncDisposableStack();
  const hasKdc = matching.some(({ row }) => row[0].protection) && (await tryStartKdc(resources));
  const selected = matching.filter(({ row }) => hasKdc || !row[0].protection);
  if (selected.length === 0) return [];
  using directory = createTemporaryDirectory();
  const cProgram = buildCProgram(directory.path, hasKdc);
  const rows = [["row", "ics-rpc", "baseline", "baseline time", "ratio"]];
  const bars = new Map<string, number>();
  const results: Result[] = [];
  for (const { name, row } of selected) {
    const samples = await measureRow(row, cProgram, settings);
    rows.push(...formatRows(name, samples));
    for (const [index, { label, library, target, isHeadline }] of row.entries()) {
      if (index === 0 || !(target || isHeadline)) continue;
      const speed = computeRatio(samples[index], samples[0]).median;
      results.push({ work: `Calls: ${name}`, baseline: label ?? library, speed, target, isHeadline });
    }
    if (CHART_ROW_PATTERN.test(name)) bars.set(name, computeRatio(samples[1], samples[0]).median);
  }
  return [{ title: "Time per call. Above 1x, ics-rpc is faster than the baseline.", rows, bars, results }];
}

/** Starts a KDC for the processes of the Kerberos rows. Returns false if a package is missing. */
async function tryStartKdc(resources: AsyncDisposableStack): Promise<boolean> {
  const missing = Object.entries(GSS_REQUIREMENTS).filter(([path]) => !existsSync(path));
  if (missing.length === 0) resources.adopt(await startKdc(), (kdc) => kdc.stop());
  else
    console.log(
      `Skipped the Kerberos rows. To run them: sudo apt-get install ${missing.map(([, name]) => name).join(" ")}`,
    );
  return missing.length === 0;
}

function buildCProgram(cwd: string, hasKdc: boolean): string {
  copyFileSync(resolveSibling("../bench.x"), join(cwd, "bench.x"));
  const outputFiles = { "-h": "bench.h", "-c": "xdr.c", "-l": "client.c", "-m": "server.c" };
  for (const [flag, file] of Object.entries(outputFiles))
    runTool("rpcgen", ["-M", flag, "-o", file, "bench.x"], { purpose: `write ${file}`, cwd });
  const sources = [fileURLToPath(resolveSibling("libtirpc.c")), "xdr.c", "client.c", "server.c"];
  const flags = ["-O2", "-pthread", "-I.", TIRPC_INCLUDE, "-o", "main"];
  if (hasKdc) flags.push(`-DGSS_SERVICE="${SERVICE}"`);
  runTool("cc", [...flags, ...sources, "-ltirpc"], { purpose: "build the libtirpc peer", cwd });
  return join(cwd, "main");
}

/** Returns the first core on which this process may run. Linux only. */
function getFirstCore(): string {
  const core = /^Cpus_allowed_list:\s*(\d+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1];
  if (!core) throw new Error("/proc/self/status has no Cpus_allowed_list");
  return core;
}

/** Starts a client of `addresses`, or a server if `addresses` is empty. */
function startProcess(implementation: Implementation, cProgram: string, addresses: string[] = []): Worker {
  const { library, workload, scheme = "tcp", inFlight = 1, isPinned } = implementation;
  const mode = implementation.protection ?? scheme;
  const [program, args] =
    library === "libtirpc"
      ? [cProgram, addresses.length > 0 ? [mode, workload, String(inFlight), ...addresses] : [mode]]
      : createNodeCommand(resolveSibling("process.ts"), [JSON.stringify(implementation), ...addresses]);
  return isPinned
    ? startWorker("taskset", ["-c", getFirstCore(), program, ...args])
    : startWorker(program, args);
}

/** Starts the processes of `implementation`, adds them to `workers`, and returns the client. */
async function startClientAndServers(
  implementation: Implementation,
  cProgram: string,
  workers: AsyncDisposableStack,
): Promise<Worker> {
  const startServer = async (): Promise<string> => {
    const address = await workers.use(startProcess(implementation, cProgram)).sendRequest("address");
    if (implementation.gatewayFlags)
      return startIcsctlServer(["gateway", "--to", address, ...implementation.gatewayFlags], workers);
    return implementation.hasGateway
      ? workers.use(startNodeWorker(resolveSibling("gateway.ts"), [address])).sendRequest("address")
      : address;
  };
  const addresses = await Promise.all(Array.from({ length: implementation.serverCount ?? 1 }, startServer));
  return workers.use(startProcess(implementation, cProgram, addresses));
}

async function measureRow(
  row: readonly Implementation[],
  cProgram: string,
  { rounds, roundMs }: Settings,
): Promise<number[][]> {
  const runTrial = async (client: Worker): Promise<number> =>
    Number(await client.sendRequest(String(roundMs * ROUND_FACTOR)));
  const runColdTrial = async (implementation: Implementation): Promise<number> => {
    await using workers = new AsyncDisposableStack();
    return await runTrial(await startClientAndServers(implementation, cProgram, workers));
  };
  if (row[0].coldCallCount) return runInterleaved(row, runColdTrial, rounds);

  await using workers = new AsyncDisposableStack();
  const clients: Worker[] = [];
  // Warms up sequentially, so that V8's optimizing compiler has enough CPU time to finish.
  for (const implementation of row) {
    const client = await startClientAndServers(implementation, cProgram, workers);
    await client.sendRequest(String(getWarmUpMs(implementation)));
    clients.push(client);
  }
  return await runInterleaved(clients, runTrial, rounds);
}

function formatRows(name: string, [icsRpcSamples, ...baselines]: number[][]): string[][] {
  return baselines.map((baselineSamples, index) => {
    const { label, library } = ROWS[name][index + 1];
    const ratio = computeRatio(baselineSamples, icsRpcSamples);
    const head = index === 0 ? [name, formatTimes(icsRpcSamples)] : ["", ""];
    return [...head, label ?? library, formatTimes(baselineSamples), formatSummary(ratio, formatRatio)];
  });
}
