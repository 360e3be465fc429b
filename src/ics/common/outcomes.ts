import type { RpcErrorCode } from "./errors.ts";
import type { Operation } from "./operations.ts";

/** Whether the node made a call or received it. */
export type Side = "client" | "server";

/** The inclusive upper bounds of the histogram's buckets. The last finite one exceeds the default timeout. */
export const DURATION_BOUNDS_MS: readonly number[] = [
  0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000,
];

/** Peers choose the numbers of undeclared procedures, and each row is over 20 time series. */
const MAX_UNDECLARED_ROWS = 256;

/** These codes do not show that a procedure exists, so a scan of procedure numbers adds no row. */
const REJECTION_CODES: ReadonlySet<RpcErrorCode | undefined> = new Set([
  "PROG_UNAVAIL",
  "PROG_MISMATCH",
  "PROC_UNAVAIL",
  "RPC_MISMATCH",
  "AUTH_ERROR",
] as const);

/** The finished calls of one procedure on one side. */
export class OutcomeCounters {
  readonly side: Side;
  readonly service: string;
  readonly procedure: string;
  readonly errorCounts = new Map<RpcErrorCode, number>();
  /** The number of RPCs in each bucket. The last element counts those above every bound. */
  readonly bucketCounts = new Float64Array(DURATION_BOUNDS_MS.length + 1);
  totalDurationMs = 0;
  messageCount = 0;

  constructor(side: Side, service: string, procedure: string) {
    this.side = side;
    this.service = service;
    this.procedure = procedure;
  }

  addRpc(durationMs: number): void {
    let index = 0;
    while (index < DURATION_BOUNDS_MS.length && durationMs > DURATION_BOUNDS_MS[index]) index++;
    this.bucketCounts[index]++;
    this.totalDurationMs += durationMs;
  }

  addError(code: RpcErrorCode): void {
    this.errorCounts.set(code, (this.errorCounts.get(code) ?? 0) + 1);
  }
}

/** The outcome counters of one side of a node. */
export class OutcomeTable {
  private readonly side: Side;
  private readonly sideIndex: number;
  private readonly rows = new Map<string, OutcomeCounters>();
  private undeclaredRowCount = 0;

  constructor(side: Side) {
    this.side = side;
    this.sideIndex = side === "client" ? 0 : 1;
  }

  get allCounters(): Iterable<OutcomeCounters> {
    return this.rows.values();
  }

  /** Counts a finished call. One-way messages have no histogram, because most are faster than two clock reads. */
  addCall(operation: Operation, oneway: boolean, code: RpcErrorCode | undefined, durationMs: number): void {
    const counters = operation.outcomes[this.sideIndex] ?? this.findCounters(operation, code);
    if (oneway) counters.messageCount++;
    else counters.addRpc(durationMs);
    if (code !== undefined) counters.addError(code);
  }

  private findCounters(operation: Operation, code: RpcErrorCode | undefined): OutcomeCounters {
    const { service, name, isDeclared, qualifiedName } = operation;
    if (!isDeclared && !this.rows.has(qualifiedName)) {
      if (!name || REJECTION_CODES.has(code) || this.undeclaredRowCount >= MAX_UNDECLARED_ROWS)
        return this.getRow("other", "other");
      this.undeclaredRowCount++;
    }
    const counters = this.getRow(service.name, name || String(operation.number));
    operation.outcomes[this.sideIndex] = counters;
    return counters;
  }

  private getRow(service: string, procedure: string): OutcomeCounters {
    return this.rows.getOrInsertComputed(
      `${service}.${procedure}`,
      () => new OutcomeCounters(this.side, service, procedure),
    );
  }
}
