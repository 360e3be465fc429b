import { once } from "node:events";
import { stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createProgress } from "../format/progress.ts";
import type { ProcedureTable } from "../recording/procedure-table.ts";
import { CallSummary } from "./call-summary.ts";
import { LinePrinter } from "./line-printer.ts";
import { readCapture, SkipCounters } from "./packets/index.ts";
import { RpcDecoder } from "./rpc-decoder.ts";

/** Ctrl-C also stops the process that writes the capture, whose last packets are then still in the pipe. */
const INTERRUPT_GRACE_MS = 1000;
const EXIT_INTERRUPTED = 130;

function writeText(stream: NodeJS.WriteStream, text: string): Promise<unknown> {
  return new Promise((resolve) => stream.write(text, resolve));
}

function formatCounters(counters: SkipCounters): string {
  const entries = counters.entries();
  if (entries.length === 0) return "";
  const width = Math.max(...entries.map(([, count]) => String(count).length));
  const lines = entries.map(([reason, count]) => `  ${String(count).padStart(width)}  ${reason}\n`);
  return `icsctl pcap: not decoded:\n${lines.join("")}`;
}

/** Prints the calls in the capture at `path`, or their summary, and then what was not decoded. */
export async function decodeCapture(path: string, table: ProcedureTable, isSummary: boolean): Promise<void> {
  const counters = new SkipCounters();
  const consumer = isSummary ? new CallSummary(table) : new LinePrinter(table, counters);
  const decoder = new RpcDecoder(consumer, counters);
  // `readCapture` reports a file that cannot be read.
  const totalBytes = path === "-" ? undefined : (await stat(path).catch(() => undefined))?.size;
  using progress = createProgress("icsctl pcap", totalBytes);
  let isInterrupted = false;
  let lastWrite = Promise.resolve();

  async function writeOutput(): Promise<void> {
    for (const text of consumer.takeOutput()) {
      if (process.stdout.isTTY) progress.clear();
      await writeText(process.stdout, text);
    }
  }

  async function waitForInterrupt(): Promise<void> {
    await once(process, "SIGINT");
    process.exitCode = EXIT_INTERRUPTED;
    await sleep(INTERRUPT_GRACE_MS, undefined, { ref: false });
    isInterrupted = true;
  }

  function onChunkEnd(readBytes: number, timeUs: number): Promise<void> | undefined {
    if (isInterrupted) return new Promise(() => {});
    decoder.matcher.advanceTime(timeUs);
    progress.update(readBytes, `${Math.round(readBytes / 1e6)} MB`);
    if (!isSummary) lastWrite = writeOutput();
    return lastWrite;
  }

  const sink = {
    onDatagram: decoder.onDatagram.bind(decoder),
    openStream: decoder.openStream.bind(decoder),
    onChunkEnd,
  };
  let hasFailed = true;
  try {
    await Promise.race([readCapture(path, sink, counters), waitForInterrupt()]);
    hasFailed = false;
  } finally {
    await lastWrite;
    decoder.matcher.advanceTime(Infinity);
    progress.clear();
    if (!(hasFailed && isSummary)) await writeOutput();
    await writeText(process.stderr, formatCounters(counters));
  }
  // The input may still be open.
  if (isInterrupted) process.exit();
}
