import { createHistogram, type RecordableHistogram } from "node:perf_hooks";
import { formatLatencyHeading, summarizeLatencies } from "../format/latency.ts";
import { formatTable } from "../format/table.ts";
import type { ProcedureTable } from "../recording/procedure-table.ts";
import type { RecordedCall } from "../recording/recorded-call.ts";
import type { CallConsumer } from "./call-matcher.ts";

/** Each row has a histogram, and a capture of a port scan can have any number of procedures. */
const MAX_ROW_COUNT = 1000;
/** A corrupt timestamp can give any latency. */
const MAX_LATENCY_US = 3600e6;
const LATENCY_COLUMNS = ["min", "mean", "p50", "p90", "p99", "max"];

interface Row {
  readonly name: string;
  /** The program, version and procedure. */
  readonly sortKey: readonly number[];
  readonly latenciesUs: RecordableHistogram;
  callCount: number;
  errorCount: number;
  noReplyCount: number;
}

function createRow(name: string, sortKey: readonly number[]): Row {
  const latenciesUs = createHistogram({ highest: MAX_LATENCY_US });
  return { name, sortKey, latenciesUs, callCount: 0, errorCount: 0, noReplyCount: 0 };
}

function compareRows({ sortKey: left }: Row, { sortKey: right }: Row): number {
  return left[0] - right[0] || left[1] - right[1] || left[2] - right[2];
}

function formatLatencies(latenciesUs: RecordableHistogram): string[] {
  const statistics = latenciesUs.count > 0 ? summarizeLatencies(latenciesUs) : undefined;
  return LATENCY_COLUMNS.map((name) => statistics?.[name].toFixed(3) ?? "-");
}

/** Counts calls, errors and latencies for each procedure. */
export class CallSummary implements CallConsumer {
  readonly keepsBodies = false;
  private readonly table: ProcedureTable;
  private readonly rows = new Map<string, Row>();

  constructor(table: ProcedureTable) {
    this.table = table;
  }

  addCall(call: RecordedCall): () => void {
    const row = this.getRow(call);
    row.callCount++;
    return () => {
      const { status, durationMs } = call;
      if (status === "NO_REPLY") row.noReplyCount++;
      else if (status !== "SUCCESS") row.errorCount++;
      if (durationMs !== undefined)
        row.latenciesUs.record(Math.min(MAX_LATENCY_US, Math.max(1, Math.round(durationMs * 1000))));
    };
  }

  *takeOutput(): Generator<string> {
    const header = ["PROCEDURE", "CALLS", "ERRORS", "NO_REPLY", ...LATENCY_COLUMNS.map(formatLatencyHeading)];
    const rows = [...this.rows.values()]
      .sort(compareRows)
      .map((row) => [
        row.name,
        row.callCount,
        row.errorCount,
        row.noReplyCount,
        ...formatLatencies(row.latenciesUs),
      ]);
    yield `${formatTable(header, rows)}\n`;
  }

  private getRow({ program, version, procedure }: RecordedCall): Row {
    const key = `${program}.${version}.${procedure}`;
    const existing = this.rows.get(key);
    if (existing) return existing;
    const name = this.table.find(program, version, procedure)?.name;
    if (name === undefined && this.rows.size >= MAX_ROW_COUNT)
      return this.rows.getOrInsertComputed("", () => createRow("(others)", [2 ** 32, 0, 0]));
    return this.rows.getOrInsert(key, createRow(name ?? key, [program, version, procedure]));
  }
}
