/** The server's handle routines. The encode and decode families are in `stubs.ts`. */
import { checkFailure, type Failure } from "../common/errors.ts";
import type { Operation } from "../common/operations.ts";
import type { IncomingCall, Slice } from "../common/transport.ts";
import { type Routine, ServerHandle } from "./handle.ts";
import type { ReceiveQueue } from "./receive-queue.ts";
import type { ServerRuntime } from "./runtime.ts";

/**
 * Creates the handle for a received call. The node calls this routine for each call, and passes the handle to
 * the service's routine, so applications do not need to call it.
 *
 * @param routine The routine that serves the call, or the failure to reject it with.
 * @param body The encoded arguments. The handle references their memory until `icssvr_decode_done`.
 */
export function icssvr_handle_get(
  server: ServerRuntime,
  queue: ReceiveQueue,
  call: IncomingCall,
  operation: Operation,
  routine: Routine | Failure,
  body: Slice,
): ServerHandle {
  return new ServerHandle(server, queue, call, operation, routine, body);
}

/**
 * Releases the arguments of `handle`. If the routine throws an `XdrError` before this call, the reply is
 * `GARBAGE_ARGS`. If it throws one afterwards, the reply is `SYSTEM_ERR`.
 */
export function icssvr_decode_done(handle: ServerHandle): void {
  handle.releaseArgs();
}

/**
 * Sends the reply to the call of `handle`. Buffers that were encoded by reference are read before this routine
 * returns. A second reply is ignored.
 *
 * @param failure Sent as an error reply instead of the encoded result.
 * @throws TypeError if `failure` lacks a valid `code` or `mayHaveRun`.
 * @throws RangeError if its `authStatus`, `low` or `high` is not an unsigned 32-bit integer.
 */
export function icssvr_reply(handle: ServerHandle, failure?: Failure): void {
  if (failure) handle.sendFailure(checkFailure(failure));
  else handle.reply();
}

/** Ends the call of `handle`, and returns its buffers to the pool. Sends no result: call `icssvr_reply` first. */
export function icssvr_recv(handle: ServerHandle): void {
  handle.close();
}

/** Ends the call of `handle` like `icssvr_recv`, but discards its buffers instead of pooling them. */
export function icssvr_handle_release(handle: ServerHandle): void {
  handle.close(false);
}
