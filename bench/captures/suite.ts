import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { ICSCTL } from "../commands/rows.ts";
import {
  computeRatio,
  createTemporaryDirectory,
  type Result,
  runInterleaved,
  type Settings,
  selectRows,
  type Table,
} from "../harness.ts";
import { formatRatio, formatTimes } from "../table.ts";
import { writeNfsCapture } from "./workload.ts";

/** tshark takes many seconds on these, hence the few rounds. */
const SIZES = [
  { name: "100 MB", byteCount: 1e8, maxRounds: 3 },
  { name: "1 GB", byteCount: 1e9, maxRounds: 1 },
];

interface Sample {
  readonly durationNs: number;
  readonly peakKiB: number;
}

/** Measures `icsctl pcap --summary` and tshark's RPC statistics on the same captures. */
export async function runCapturesSuite(settings: Settings): Promise<Table[]> {
  using directory = createTemporaryDirectory();
  const path = join(directory.path, "nfs.pcap");
  const commands = [
    [process.execPath, ICSCTL, "pcap", path, "--summary"],
    ["tshark", "-n", "-r", path, "-q", "-z", "rpc,programs"],
  ];
  const rows = [["capture", "icsctl", "tshark", "speed", "icsctl memory", "tshark memory"]];
  const results: Result[] = [];
  for (const { name, byteCount, maxRounds } of selectRows(SIZES, settings)) {
    const { smallCallCount, callCount } = writeNfsCapture(path, byteCount);
    // icsctl prints a count for each procedure, and tshark one for each program.
    const runTrial = (command: string[]): Promise<Sample> =>
      measureSummary(command, command === commands[0] ? smallCallCount : callCount);
    const samples = await runInterleaved(commands, runTrial, Math.min(settings.rounds, maxRounds));
    const times = samples.map((trials) => trials.map(({ durationNs }) => durationNs));
    const peaks = samples.map((trials) => Math.max(...trials.map(({ peakKiB }) => peakKiB)));
    const speed = computeRatio(times[1], times[0]).median;
    rows.push([
      `${name} (${callCount} calls)`,
      ...times.map(formatTimes),
      formatRatio(speed),
      ...peaks.map((peakKiB) => `${Math.round(peakKiB / 1024)} MiB`),
    ]);
    results.push({ work: `\`icsctl pcap --summary\`, ${name}`, baseline: "tshark", speed, target: 3 });
  }
  const title =
    "`icsctl pcap --summary` and `tshark -q -z rpc,programs` on NFSv3 over TCP: time, and peak resident memory.";
  return results.length === 0 ? [] : [{ title, rows, results }];
}

/** Runs `command` under GNU time. Throws unless its output contains `expectedCount`. */
async function measureSummary(command: string[], expectedCount: number): Promise<Sample> {
  const start = performance.now();
  const { stdout, stderr } = await promisify(execFile)("time", ["--format=%M", ...command]);
  const durationNs = (performance.now() - start) * 1e6;
  if (!stdout.split(/\s+/).includes(String(expectedCount))) {
    throw new Error(`${command.join(" ")} did not report ${expectedCount} calls:\n${stdout}${stderr}`);
  }
  return { durationNs, peakKiB: Number(stderr.trim().split("\n").at(-1)) };
}
