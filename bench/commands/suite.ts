import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Node } from "ics-rpc";
import {
  computeRatio,
  createTemporaryDirectory,
  type Result,
  runInterleaved,
  type Settings,
  selectRows,
  type Table,
} from "../harness.ts";
import { formatTimes } from "../table.ts";
import { prepareInputs, registerPrograms, SIZES } from "./inputs.ts";
import { BARE_NODE, createRows, IMPORT_PACKAGE, type Row } from "./rows.ts";

const TIMEOUT_MS = 60_000;

/** Measures the wall-clock time of each command, with `node -e 0` and rpcgen as baselines. */
export async function runCommandsSuite(settings: Settings): Promise<Table[]> {
  using root = createTemporaryDirectory();
  const nodes: Node[] = [];
  try {
    const table = new Map<string, string[]>();
    const results: Result[] = [];
    for (const size of SIZES) {
      const directory = join(root.path, size.name);
      const server = await prepareInputs(directory, size);
      nodes.unshift(server);
      nodes.unshift(await registerPrograms(server.addresses[1], size));
      const selected = selectRows(createRows(server.addresses), settings);
      if (selected.length === 0) return [];
      const rows = [BARE_NODE, ...selected];
      const runTrial = (row: Row): Promise<number> => measureCommand(row, directory);
      // A discarded round warms the operating system's page cache.
      if (size === SIZES[0]) await runInterleaved(rows, runTrial, 1);
      const samples = await runInterleaved(rows, runTrial, Math.min(settings.rounds, size.maxRounds));
      if (size === SIZES[0] && rows.includes(IMPORT_PACKAGE)) {
        const speed = computeRatio(samples[0], samples[rows.indexOf(IMPORT_PACKAGE)]).median;
        const [work, baseline] = [IMPORT_PACKAGE, BARE_NODE].map(({ name }) => `\`${name}\``);
        results.push({ work, baseline, speed, target: 1 / 2, isHeadline: true });
      }
      for (const [index, { name }] of rows.entries())
        table.set(name, [...(table.get(name) ?? [name]), formatTimes(samples[index])]);
    }
    const header = SIZES.map(
      ({ name, groupCount: groups, itemCount: items }) =>
        `${name} (types: ${3 * groups + 1}, items: ${items})`,
    );
    const rows = [["command", ...header], ...table.values()];
    return [{ title: "Time until the command exits, or until a server prints its address.", rows, results }];
  } finally {
    for (const node of nodes) await node.close();
  }
}

/** Returns the command's wall-clock time in nanoseconds. Throws if the command fails. */
async function measureCommand(
  { name, command: [program, ...args], input, isServer: serves }: Row,
  cwd: string,
): Promise<number> {
  const bytes = input && readFileSync(join(cwd, input));
  const start = performance.now();
  const child = spawn(program, args, { cwd, timeout: TIMEOUT_MS });
  child.stdin.on("error", () => {}).end(bytes);
  let readyTimeMs: number | undefined;
  child.stdout.on("data", (chunk: Buffer) => {
    if (!serves || readyTimeMs !== undefined || !chunk.includes("://")) return;
    readyTimeMs = performance.now();
    child.kill("SIGKILL");
  });
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, "close")]);
  if (serves ? readyTimeMs === undefined : status !== 0) throw new Error(`${name} failed: ${stderr}`);
  return ((readyTimeMs ?? performance.now()) - start) * 1e6;
}
