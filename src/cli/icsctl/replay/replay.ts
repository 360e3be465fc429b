import { getErrorMessage } from "../../../util/text.ts";
import { loadIdl } from "../../common/idl-options.ts";
import { UsageError } from "../../common/run-program.ts";
import { checkTlsFlagsUsed } from "../node/check-flags.ts";
import { type GssFlags, toGssAuthOption } from "../node/gss-flags.ts";
import { loadSecurityOptions } from "../node/options.ts";
import { readRecording } from "../recording/format.ts";
import { loadProcedureTable } from "../recording/procedure-table.ts";
import type { CheckFlags } from "./options.ts";
import { ReplyComparer } from "./reply-comparer.ts";
import { formatCount, type Report } from "./report.ts";
import { isUnanswered, ServerConnections } from "./server-connections.ts";

export interface ReplayFlags extends CheckFlags, GssFlags {
  readonly to: string;
  readonly map?: string[];
}

/** Sends each call of the recording at `path`, adds its differences to `report`, and returns a summary. */
export async function replayRecording(path: string, flags: ReplayFlags, report: Report): Promise<string> {
  const schema = flags.idl && (await loadIdl(flags.idl, flags));
  const table = await loadProcedureTable(schema);
  const comparer = new ReplyComparer(schema, table, flags);
  checkTlsFlagsUsed(flags, [flags.to]);
  await using server = new ServerConnections(flags.to, await loadSecurityOptions(flags), flags.timeout);
  const fileName = path === "-" ? "<stdin>" : path;
  let onewayCount = 0;
  for await (const { call, lineNumber } of readRecording(path, table)) {
    const info = table.find(call.program, call.version, call.procedure);
    const name = info?.name ?? `program ${call.program} version ${call.version} procedure ${call.procedure}`;
    const prefix = `${fileName}:${lineNumber}: ${name}`;
    const isOneway = isUnanswered(call.status);
    try {
      const args = comparer.mapArguments(info, call.args);
      const auth = toGssAuthOption(flags) ?? call.auth;
      const reply = await server.sendRequest({
        ...call,
        args,
        auth,
        channel: info?.service.channel,
        isOneway,
      });
      const expected = isOneway ? { status: "NO_REPLY" as const, result: undefined } : call;
      report.addCall(name);
      report.addDifferences(name, prefix, comparer.compareReplies(info, expected, reply));
    } catch (error) {
      if (error instanceof UsageError) throw error;
      throw new Error(`${prefix}: ${getErrorMessage(error)}`, { cause: error });
    }
    if (isOneway) onewayCount++;
  }
  if (report.callCount === 0) throw new Error(`${fileName}: the recording contains no call`);
  await server.confirmOnewayCalls();
  if (onewayCount === report.callCount)
    throw new Error(`${fileName}: the calls were sent, but the recording contains no reply to compare`);
  const onewayNote = onewayCount > 0 ? ` (${onewayCount} with no recorded reply to compare)` : "";
  return `replayed ${formatCount(report.callCount, "call")}${onewayNote}`;
}
