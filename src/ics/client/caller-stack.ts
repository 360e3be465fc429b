/**
 * Gives an `RpcError` the stack of the code that awaits it. The error is created in a socket or timer callback, but
 * V8 adds `async` frames only to a stack captured in a promise reaction, along promises that have one reaction each.
 */
import { RpcError } from "../common/errors.ts";

function ignoreRejection(): void {}

function captureCallerStack(error: unknown): void {
  if (error instanceof RpcError) Error.captureStackTrace(error, captureCallerStack);
}

/** Rejects with `error`. Pass the promise to the `resolve` function of the promise that the caller awaits. */
export async function rejectCall(error: unknown): Promise<never> {
  // `resolve` subscribes to this function's promise in a microtask, which runs between these two.
  await undefined;
  await undefined;
  captureCallerStack(error);
  throw error;
}

/** Returns the `wait` function of a ticket. The rejection of `call` is never reported as unhandled. */
export function createTicketWait(call: Promise<unknown>): () => Promise<unknown> {
  let hasFailed = false;
  let isAwaited = false;
  const rethrowError = (error: unknown): never => {
    if (hasFailed) captureCallerStack(error);
    hasFailed = true;
    // Added only now, because a second reaction would have hidden the caller from V8.
    result.catch(ignoreRejection);
    throw error;
  };
  let result = call.catch(rethrowError);
  return () => {
    if (hasFailed && !isAwaited) result = result.catch(rethrowError);
    isAwaited = true;
    return result;
  };
}
