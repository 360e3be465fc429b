import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import { parsePositiveInteger } from "../../common/option-parsers.ts";
import { escapeLines, UsageError } from "../../common/run-program.ts";
import { type CallFlags, createCallCommand, prepareCall } from "../node/call-flags.ts";
import { runWithNode } from "../node/start-node.ts";

const DEFAULT_CONCURRENCY = 50;
const DEFAULT_CONCURRENCY_AT_RATE = 1000;
const MAX_CONCURRENCY = 65_536;

interface Flags extends CallFlags {
  readonly concurrency?: number;
  readonly rate?: number;
  readonly duration: number;
  readonly json?: boolean;
}

function parsePositiveNumber(text: string): number {
  if (/^\d{0,9}\.?\d{1,9}$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Expected a positive number, such as 10 or 0.5.");
}

async function runBenchmark(
  address: string,
  name: string,
  jsonArguments: string[],
  flags: Flags,
): Promise<void> {
  const { rate, concurrency = rate ? DEFAULT_CONCURRENCY_AT_RATE : DEFAULT_CONCURRENCY } = flags;
  if (concurrency > MAX_CONCURRENCY)
    throw new UsageError(`--concurrency ${concurrency} exceeds the maximum of ${MAX_CONCURRENCY}`);
  const [{ generateLoad }, { Measurements }, { createReport, formatReport }] = await Promise.all([
    import("../load/generate-load.ts"),
    import("../load/measurements.ts"),
    import("../load/report.ts"),
  ]);
  await runWithNode(flags, async (node) => {
    const { service, key, args, options, isOneway } = await prepareCall(
      node,
      address,
      name,
      jsonArguments,
      flags,
    );
    const stub = node.client(service, address, options)[key];
    const sendCall = isOneway ? stub.message : stub;
    const measurements = new Measurements();
    node.on("lost", ({ messages, reason }) => measurements.recordLoss(messages, reason));
    const interrupt = new AbortController();
    const { signal } = interrupt;
    process.once("SIGINT", () => interrupt.abort());

    const startTime = performance.now();
    await generateLoad(
      () => sendCall(...args),
      { concurrency, rate, durationMs: flags.duration * 1000, signal },
      measurements,
    );
    if (isOneway && !signal.aborted) {
      // An accepted message may still be buffered. Closing the node delivers it, or reports its loss.
      await Promise.race([node.close(), once(signal, "abort")]);
      measurements.elapsedMs = performance.now() - startTime;
    }

    const report = createReport(measurements);
    const text = flags.json ? escapeLines(JSON.stringify(report)) : formatReport(report);
    await new Promise((resolve) => process.stdout.write(`${text}\n`, resolve));
    process.exitCode = report.succeeded > 0 ? 0 : 1;
    // Closing the node would wait for the outstanding calls.
    if (signal.aborted) process.exit();
  });
}

export const benchCommand: Command = createCallCommand("bench")
  .description("call a procedure repeatedly, and report throughput, errors and latency")
  .option(
    "--concurrency <calls>",
    `the limit on outstanding calls (default: ${DEFAULT_CONCURRENCY}, or ${DEFAULT_CONCURRENCY_AT_RATE} with --rate)`,
    parsePositiveInteger,
  )
  .option(
    "--rate <calls>",
    "start this many calls per second (default: as fast as calls end)",
    parsePositiveNumber,
  )
  .option("--duration <seconds>", "how long to start calls for", parsePositiveNumber, 10)
  .option("--json", "print the report as one line of JSON")
  .addHelpText(
    "after",
    `
With --rate, a call's latency counts from its scheduled time. Ctrl-C prints what was measured.
Exit status: 0 if any call succeeded, 1 if none did, 2 for an invalid procedure or arguments.

Examples:
  icsctl bench ics://127.0.0.1:7001 ADD 2 3 --concurrency 64
  icsctl bench tcp://127.0.0.1:7002 ADD 2 3 --idl calc.x --rate 5000 --duration 30 --json`,
  )
  .action(runBenchmark);
