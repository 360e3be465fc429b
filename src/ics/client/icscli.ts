/** The client's handle routines. The encode and decode families are in `stubs.ts`. */
import { AsyncResource } from "node:async_hooks";
import { MAX_TIMER_DELAY_MS } from "../../util/clock.ts";
import { getCallContext, inheritPriority } from "../common/call-context.ts";
import { encodeCredential } from "../common/credentials.ts";
import { createNotRunFailure, type RpcErrorCode } from "../common/errors.ts";
import { formatLimit } from "../common/limits.ts";
import { encodeMetadata } from "../common/metadata.ts";
import type { ServiceInfo } from "../common/operations.ts";
import {
  type CallOptions,
  checkCallOptions,
  hasGssOption,
  resolveSignal,
  resolveTimeout,
} from "./call-options.ts";
import { createGssTarget } from "./gss-option.ts";
import { ClientHandle, type Destination, OPEN, QUEUED, SENT, SETTLED } from "./handle.ts";
import { Remote } from "./remote.ts";
import type { ClientRuntime } from "./runtime.ts";

/** An engine: `node.ics`, or the result of `ics_init`. */
export interface ClientEngine {
  /** Identifies an engine in the published declarations, which omit `client`. */
  readonly [Symbol.toStringTag]: "Ics";
  /** @internal */
  readonly client: ClientRuntime;
}

/** The maximum length of a signal name. */
const MAX_SIGNAL_CHARS = 32;

/** Represents a node that has no address. It is not cached, because an address may be set at any time. */
function createUnknownNodeDestination(id: number): Destination {
  return {
    title: `node ${id}`,
    submit: (handle) => handle.fail(createNotRunFailure("NODE_DOWN", `node ${id} has no registered address`)),
    getPeer: () => ({ address: `node ${id}`, id }),
    shouldRetry: () => false,
    getGssDestination: () => createUnknownNodeDestination(id),
  };
}

/**
 * Opens a transaction. Call `icscli_handle_release` after decoding the result.
 *
 * @param ics The engine: `node.ics`, or the result of `ics_init`.
 * @param target An address or a node number. A call to a node with no address fails with `NODE_DOWN`.
 * @param service The program and version to call.
 * @param procedure The procedure number.
 * @param options See `CallOptions` for the defaults.
 * @throws {TypeError | RangeError} If the address or an option is invalid.
 */
export function icscli_handle_get(
  ics: ClientEngine,
  target: string | number | Destination,
  service: ServiceInfo,
  procedure: number,
  options?: CallOptions,
): ClientHandle {
  const gss =
    options?.auth && hasGssOption(options.auth) ? createGssTarget(options.auth, service) : undefined;
  const destination =
    typeof target === "object"
      ? gss
        ? target.getGssDestination(gss)
        : target
      : (ics.client.remotes.findRemote(target, service, gss) ??
        createUnknownNodeDestination(target as number));
  const callContext = getCallContext();
  if (options !== undefined) checkCallOptions(options);
  const priority = options?.priority ?? callContext?.callPriority ?? inheritPriority(false);
  const credential = options?.auth && !gss ? encodeCredential(options.auth) : undefined;
  const handle = new ClientHandle(
    ics.client,
    destination,
    ics.client.operations.find(service, procedure),
    priority,
    callContext,
  );
  if (options) {
    handle.timeoutMs = resolveTimeout(options);
    handle.abortSignal = resolveSignal(options);
    handle.credential = credential;
    if (options.metadata) handle.encodedMetadata = encodeMetadata(options.metadata);
  }
  return handle;
}

/** Returns true if `icscli_send` would queue the call, because its channel is throttled or not connected. */
export function icscli_wouldthrottle(handle: ClientHandle): boolean {
  return handle.destination instanceof Remote && handle.destination.wouldThrottle(handle);
}

/**
 * Resolves when `icscli_wouldthrottle(handle)` is false, the target is unreachable, the call's timeout
 * elapses, or the call's signal aborts. Never rejects.
 */
export async function icscli_waitforthrottle(handle: ClientHandle): Promise<void> {
  const { destination, abortSignal } = handle;
  if (!(destination instanceof Remote)) return;
  const { promise: cancelled, resolve } = Promise.withResolvers<false>();
  const cancelWait = (): void => resolve(false);
  const timer = setTimeout(cancelWait, Math.max(0, Math.min(handle.effectiveTimeoutMs, MAX_TIMER_DELAY_MS)));
  abortSignal?.addEventListener("abort", cancelWait);
  while (!abortSignal?.aborted && destination.wouldThrottle(handle))
    if (!(await Promise.race([destination.waitForChange(), cancelled]))) break;
  abortSignal?.removeEventListener("abort", cancelWait);
  clearTimeout(timer);
}

/**
 * Sends the call, or queues it while its channel is throttled. Buffers passed by reference are read before
 * this function returns. A failed call does not throw: see `icscli_get_status`.
 *
 * @param oneway If true, no reply is expected, and the handle settles once the link accepts the message.
 * Default false, but a procedure declared `oneway` is always one-way.
 * @throws {Error} If `handle` was already sent or released.
 */
export function icscli_send(handle: ClientHandle, oneway = false): void {
  const { runtime } = handle;
  if (handle.state !== OPEN) throw new Error(`${handle.subject}: this handle has already been sent`);
  const { args } = handle;
  args.checkBorrowed();
  handle.oneway ||= oneway;
  if (handle.oneway && handle.scope?.handler) handle.scope.handler.hasSentMessage = true;
  runtime.beginCall(handle);
  handle.bytes = args.length + (handle.encodedMetadata?.length ?? 0);
  if (!handle.oneway) handle.startDeadline();
  if (
    runtime.state === "closed" ||
    (runtime.state === "closing" && !handle.scope?.handler && !handle.isInternal)
  ) {
    handle.abortCall("CLOSED");
  } else if (handle.abortSignal?.aborted) {
    handle.handleAbort(handle.abortSignal.reason);
  } else if (args.length > runtime.limits.maxMessageBytes) {
    handle.fail(
      createNotRunFailure(
        "TOO_LARGE",
        `the arguments are ${args.length} bytes, which exceeds ${formatLimit(runtime.limits, "maxMessageBytes")}`,
      ),
    );
  } else if (!handle.oneway && handle.remainingMs <= 0) {
    handle.expire();
  } else if (args.borrowed.length === 0) {
    handle.destination.submit(handle);
  } else {
    submitBorrowingCall(handle);
  }
}

/**
 * Submits a call whose arguments reference the caller's arrays. Each array is copied once: by the link if it
 * accepts the call immediately, and otherwise here, after which the link writes the copy by reference.
 */
function submitBorrowingCall(handle: ClientHandle): void {
  const { args, destination } = handle;
  const mayBeResent = handle.operation.idempotent || !(destination instanceof Remote);
  if (mayBeResent && !handle.oneway) args.copyBorrowed();
  destination.submit(handle);
  if (handle.state === QUEUED) args.copyBorrowed();
}

/**
 * Calls `callback(handle, callarg)` when the transaction settles, or immediately if it has settled. The
 * callback runs in the caller's async context, and an exception from it is reported as a `fault` event.
 *
 * @throws {Error} If `handle` already has a pending callback or `icscli_wait`.
 */
export function icscli_wait_callback<Callarg>(
  handle: ClientHandle,
  callback: (handle: ClientHandle, callarg: Callarg) => void,
  callarg: Callarg,
): void {
  const resource = new AsyncResource("icscli_wait_callback", { requireManualDestroy: true });
  handle.onSettled(() => resource.runInAsyncScope(callback, undefined, handle, callarg), undefined);
}

/**
 * Resolves with `"OK"` or an error code when the transaction settles. Rejects only if `handle` already has a
 * pending callback or `icscli_wait`.
 */
export function icscli_wait(handle: ClientHandle): Promise<RpcErrorCode | "OK"> {
  return new Promise((resolve) => handle.onSettled(resolveWithStatus, resolve));
}

function resolveWithStatus(handle: ClientHandle, resolve: (status: RpcErrorCode | "OK") => void): void {
  resolve(handle.error?.code ?? "OK");
}

/**
 * Returns `"PENDING"`, `"OK"` or the code of `handle.error`. This is the transport's status, and is
 * independent of the procedure's result.
 */
export function icscli_get_status(handle: ClientHandle): RpcErrorCode | "OK" | "PENDING" {
  return handle.error?.code ?? (handle.state === SETTLED ? "OK" : "PENDING");
}

/**
 * Sends a named signal to the handler without cancelling the call. Has no effect on a settled call, on a
 * `nosignal` procedure, or over ONC RPC.
 *
 * @param name 1 to 32 letters, digits, `_`, `+` or `-`, such as `SIGSTOP`.
 * @throws {RangeError} If `name` is invalid.
 */
export function icscli_signal(handle: ClientHandle, name: string): void {
  if (!/^[\w+-]+$/.test(name) || name.length > MAX_SIGNAL_CHARS) {
    throw new RangeError(
      `invalid signal name ${JSON.stringify(name)}: expected 1 to ${MAX_SIGNAL_CHARS} letters, digits, '_', '+' or '-'`,
    );
  }
  if (handle.nosignal || handle.state === SETTLED) return;
  if (handle.state === SENT) {
    handle.currentDestination?.sendSignal?.(handle, name);
  } else {
    handle.pendingSignals ??= [];
    handle.pendingSignals.push(name);
  }
}

/**
 * Releases the handle's buffers, and cancels an RPC that is in flight. A queued one-way message is not
 * cancelled: its buffers are released when it settles, and a failure is reported as a `fault` event.
 */
export function icscli_handle_release(handle: ClientHandle): void {
  if (handle.state !== SETTLED && handle.state !== OPEN) {
    if (handle.oneway) {
      const { callback, callarg } = handle;
      handle.callback = (): void => {
        if (callback) callback(handle, callarg as never);
        else if (handle.error) handle.runtime.events.reportFault(handle.subject, handle.error);
        handle.releaseBuffers();
      };
      return;
    }
    handle.abortCall("CANCELLED", "the handle was released before the reply arrived");
  }
  handle.releaseBuffers();
}
