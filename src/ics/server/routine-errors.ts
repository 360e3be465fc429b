import { HeapLimitError } from "../../../xdr/error.ts";
import { XdrError } from "../../../xdr/index.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import { createNotRunFailure, RpcError } from "../common/errors.ts";
import { formatLimit, getCallHeapLimit } from "../common/limits.ts";
import type { ServerHandle } from "./handle.ts";

/** Handles an error thrown by the routine of `handle`. The error's message is never sent to the client. */
export function handleRoutineError(handle: ServerHandle, error: unknown): void {
  const { events } = handle.server;
  const isExpired = handle.deadline <= getMonotonicMs();
  const { awaitsReply } = handle;
  if (!handle.isDecoded && error instanceof HeapLimitError) {
    rejectOversizedArgs(handle);
  } else if (awaitsReply && !handle.isDecoded && error instanceof XdrError) {
    events.emit("fault", { error, subject: handle.subject });
    handle.sendFailure(createNotRunFailure("GARBAGE_ARGS"));
  } else {
    const wasInterrupted = (isExpired || handle.abortReason) && isInterruption(error);
    if (!wasInterrupted) events.reportFault(handle.subject, error);
    const code = isExpired ? "TIMEOUT" : "SYSTEM_ERR";
    if (!handle.isDecoded && error instanceof XdrError) handle.server.recordOutcome(handle, "GARBAGE_ARGS");
    else handle.server.recordOutcome(handle, wasInterrupted && !isExpired ? handle.abortCode : code);
    if (awaitsReply) handle.sendFailure({ code, mayHaveRun: true });
  }
  handle.close();
}

/** Rejects a call whose decoded arguments exceeded `usage.availableHeapBytes`. */
function rejectOversizedArgs(handle: ServerHandle): void {
  const { limits, usage, events } = handle.server;
  const { availableHeapBytes } = usage;
  const reason =
    `decoding ${handle.inputBytes} bytes of arguments needs more than ${availableHeapBytes} bytes of heap ` +
    `(${formatLimit(limits, "maxDecodedBytes")}; one call may use half)`;
  if (handle.awaitsReply) events.reportFault(handle.subject, reason);
  handle.sendFailure(
    createNotRunFailure(availableHeapBytes < getCallHeapLimit(limits) ? "BUSY" : "TOO_LARGE", reason),
  );
}

/** Returns true if `error` results from an abort, a timeout or a disconnect, in the handler or a nested call. */
function isInterruption(error: unknown): boolean {
  if (error instanceof RpcError) return ["TIMEOUT", "CANCELLED", "NODE_DOWN"].includes(error.code);
  return error instanceof Error && error.name === "AbortError";
}
