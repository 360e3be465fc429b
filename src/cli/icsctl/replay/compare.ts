import { hash } from "node:crypto";
import * as fc from "fast-check";
import type { Schema } from "../../../../idl/schema.ts";
import { XdrError } from "../../../../xdr/index.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { loadIdl } from "../../common/idl-options.ts";
import { UsageError } from "../../common/run-program.ts";
import { type AuthFlags, toAuthOption } from "../node/call-flags.ts";
import { checkTlsFlagsUsed } from "../node/check-flags.ts";
import { loadSecurityOptions } from "../node/options.ts";
import { loadProcedureTable, type ProcedureInfo } from "../recording/procedure-table.ts";
import { type Codecs, loadTypeCodecs } from "../schema/load-module.ts";
import { Arbitraries } from "../values/arbitraries.ts";
import { BoundaryValues } from "../values/boundary-values.ts";
import type { Fields, Shape } from "../values/shapes.ts";
import { shrinkValue } from "../values/shrink.ts";
import { type DifferenceList, truncateText } from "./difference.ts";
import type { CheckFlags } from "./options.ts";
import { catchXdrError, ReplyComparer } from "./reply-comparer.ts";
import { formatCount, type Report } from "./report.ts";
import { type Reply, ServerConnections } from "./server-connections.ts";

const MAX_BOUNDARY_COUNT = 5000;
const MAX_SHRINK_CALLS = 10_000;
/** A smaller case of a missing reply takes a whole timeout to confirm. */
const MAX_SHRINK_MS = 60_000;
const MAX_ARGUMENT_CHARS = 2000;
const RANDOM_BATCH_SIZE = 1000;
const NOT_RUN_STATUSES = [
  "PROG_UNAVAIL",
  "PROG_MISMATCH",
  "PROC_UNAVAIL",
  "RPC_MISMATCH",
  "AUTH_ERROR",
  "GARBAGE_ARGS",
];
/** Each costs two timeouts, so a procedure that never replies would otherwise take hours. */
const MAX_INITIAL_TIMEOUT_COUNT = 5;
const NOT_RUN_HINTS: Partial<Record<Reply["status"], string>> = {
  AUTH_ERROR: ": pass --auth-sys or --uid, or --gss-service",
  GARBAGE_ARGS: ": check that --idl matches the servers",
  NO_REPLY: ": raise --timeout, or declare the procedure one-way",
};

export interface CompareFlags extends CheckFlags, AuthFlags {
  readonly idl: string[];
  readonly procedure: string[];
  readonly seed: number;
  readonly values: number;
}

interface Context {
  readonly schema: Schema;
  readonly flags: CompareFlags;
  readonly servers: readonly ServerConnections[];
  readonly comparer: ReplyComparer;
  readonly boundaries: BoundaryValues;
  readonly report: Report;
}

interface Counterexample {
  /** The arguments, keyed by index. */
  readonly value: unknown;
  readonly args: Uint8Array;
  readonly differences: DifferenceList;
}

/** Shrinking keeps this key, so that it does not end at an unrelated difference. */
function getDifferenceKey({ items: [{ path, expected, actual }] }: DifferenceList): string {
  return path === "status" ? `${expected} ${actual}` : path.replace(/\[\d+\]/g, "[]");
}

class ProcedureComparison {
  private readonly context: Context;
  private readonly info: ProcedureInfo;
  private readonly codecs: readonly Codecs[];
  private readonly shape: Shape;
  private readonly sentHashes = new Set<string>();
  private hasRun = false;
  private timeoutCount = 0;
  /** Keeps its initial value if no arguments fit the transports. */
  private lastStatus: Reply["status"] = "TOO_LARGE";

  constructor(context: Context, info: ProcedureInfo, codecs: readonly Codecs[]) {
    this.context = context;
    this.info = info;
    this.codecs = codecs;
    this.shape = context.comparer.shapes.createTupleShape(info.parameterTypes);
    // Throws for an extern type, before any call is made.
    context.boundaries.createMinimalValue(this.shape);
  }

  /** Stops at the first difference, after which the states of the servers may differ. */
  async compareServers(): Promise<void> {
    const { servers } = this.context;
    for await (const value of this.generateArguments()) {
      const counterexample = await this.findDifferences(value);
      if (counterexample) return this.reportSmallestCase(counterexample);
      if (!this.hasRun && this.timeoutCount === MAX_INITIAL_TIMEOUT_COUNT) break;
    }
    if (!this.hasRun) {
      const hint = NOT_RUN_HINTS[this.lastStatus] ?? "";
      throw new Error(`${this.info.name}: neither server ran any call (${this.lastStatus})${hint}`);
    }
    for (const server of servers) await server.confirmOnewayCalls();
  }

  private async *generateArguments(): AsyncGenerator<unknown> {
    const { schema, boundaries, flags } = this.context;
    yield* boundaries.generateValues(this.shape).take(MAX_BOUNDARY_COUNT);
    if (this.codecs.length === 0) return;
    const arbitraries = new Arbitraries(schema);
    const tuples = fc.tuple(...this.info.parameterTypes.map((type) => arbitraries.createTypeArbitrary(type)));
    for (let start = 0; start < flags.values; start += RANDOM_BATCH_SIZE) {
      const numRuns = Math.min(RANDOM_BATCH_SIZE, flags.values - start);
      yield* await fc.sample(tuples, { seed: flags.seed + start * 0x9e37, numRuns });
    }
  }

  /** Calls both servers, unless `value` is invalid for its type, is too large for a transport, or has already been sent. */
  private async findDifferences(value: unknown): Promise<Counterexample | undefined> {
    const { servers, comparer, report, flags } = this.context;
    const { service, number: procedure, isOneway, name } = this.info;
    const args = catchXdrError(() =>
      Buffer.concat(this.codecs.map(({ xdr }, index) => xdr.encode((value as Fields)[index]))),
    );
    if (args instanceof XdrError || servers.some((server) => args.length > server.maxArgumentBytes))
      return undefined;
    const argsHash = hash("sha256", args, "base64");
    if (this.sentHashes.has(argsHash)) return undefined;
    this.sentHashes.add(argsHash);
    const { program, version, channel } = service;
    const request = {
      client: "",
      program,
      version,
      procedure,
      channel,
      auth: toAuthOption(flags),
      args,
      isOneway,
    };
    const replies: Reply[] = [];
    for (const server of servers) replies.push(await server.sendRequest(request));
    if (replies[0].status === "NO_REPLY" && !isOneway) this.timeoutCount++;
    else if (!NOT_RUN_STATUSES.includes(replies[0].status)) this.hasRun = true;
    this.lastStatus = replies[0].status;
    report.addCall(name);
    const differences = comparer.compareReplies(this.info, replies[0], replies[1]);
    return differences.count > 0 ? { value, args, differences } : undefined;
  }

  private async reportSmallestCase(first: Counterexample): Promise<void> {
    const { report, boundaries } = this.context;
    const key = getDifferenceKey(first.differences);
    const maxCallCount = report.callCount + MAX_SHRINK_CALLS;
    const deadlineMs = performance.now() + MAX_SHRINK_MS;
    let smallest = first;
    let isComplete = false;
    try {
      let candidates = shrinkValue(this.shape, smallest.value, boundaries);
      while (report.callCount < maxCallCount && performance.now() < deadlineMs) {
        const { done, value } = candidates.next();
        isComplete = done === true;
        if (isComplete) break;
        const found = await this.findDifferences(value);
        if (!found || getDifferenceKey(found.differences) !== key) continue;
        smallest = found;
        candidates = shrinkValue(this.shape, value, boundaries);
      }
    } catch (error) {
      throw new Error(`${this.info.name}: after the difference, ${getErrorMessage(error)}`, { cause: error });
    } finally {
      const texts = this.info
        .argsToJson(smallest.args)
        .map((json) => truncateText(JSON.stringify(json), MAX_ARGUMENT_CHARS));
      const prefix = `${this.info.name}(${texts.join(", ")})${isComplete ? "" : " (not fully shrunk)"}`;
      report.addDifferences(this.info.name, prefix, smallest.differences);
    }
  }
}

/** Calls the procedures in `flags` on both servers, adds the differences to `report`, and returns a summary. */
export async function compareServers(
  oldAddress: string,
  newAddress: string,
  flags: CompareFlags,
  report: Report,
): Promise<string> {
  const schema = await loadIdl(flags.idl, flags);
  const [table, getCodecs] = await Promise.all([loadProcedureTable(schema), loadTypeCodecs(schema)]);
  const procedures = flags.procedure.map((name) => table.resolveName(name));
  if (procedures.every(({ isOneway }) => isOneway))
    throw new UsageError(
      "each --procedure is one-way, and has no reply to compare: also name one that replies",
    );
  const comparer = new ReplyComparer(schema, table, flags);
  checkTlsFlagsUsed(flags, [oldAddress, newAddress]);
  const nodeOptions = await loadSecurityOptions(flags);
  await using oldServer = new ServerConnections(oldAddress, nodeOptions, flags.timeout);
  await using newServer = new ServerConnections(newAddress, nodeOptions, flags.timeout);
  const servers = [oldServer, newServer];
  const context = { schema, flags, servers, comparer, boundaries: new BoundaryValues(schema), report };
  const comparisons = procedures.map(
    (info) => new ProcedureComparison(context, info, info.parameterTypes.map(getCodecs)),
  );
  for (const comparison of comparisons) await comparison.compareServers();
  return `compared ${formatCount(report.callCount, "call")} with seed ${flags.seed}`;
}
