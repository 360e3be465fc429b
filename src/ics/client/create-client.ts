import { HeapLimitError } from "../../../xdr/error.ts";
import { XdrError } from "../../../xdr/index.ts";
import { RpcError } from "../common/errors.ts";
import { type Call, type Interceptor, runInterceptors } from "../common/interceptors.ts";
import type { ClientBuffers, Procedure, Service } from "../common/service.ts";
import { restoreArguments, snapshotArguments } from "../common/snapshot.ts";
import { wrapWithTrace } from "../common/trace.ts";
import { type CallOptions, checkCallOptions, mergeCallOptions } from "./call-options.ts";
import { createTicketWait, rejectCall } from "./caller-stack.ts";
import { copyAuthOption } from "./gss-option.ts";
import { type ClientHandle, type Destination, SETTLED } from "./handle.ts";
import {
  type ClientEngine,
  icscli_handle_get,
  icscli_handle_release,
  icscli_send,
  icscli_signal,
} from "./icscli.ts";

/** A call that was started with `Stub.send`. */
export interface Ticket<Result> {
  /** Resolves with the result, or rejects with an `RpcError`. Always returns the same promise. */
  wait(): Promise<Result>;
  /**
   * Sends a named signal, such as `SIGSTOP`, to the handler without cancelling the call. Has no effect over
   * ONC RPC. Throws a `RangeError` unless `name` is 1 to 32 letters, digits, `_`, `+` or `-`.
   */
  signal(name: string): void;
}

/**
 * The three call styles of one procedure. A failed call rejects with an `RpcError`, an argument that cannot
 * be encoded with an `XdrError`, and an invalid option with a `TypeError` or `RangeError`.
 */
export interface Stub<Args extends unknown[], Result> {
  /** Synchronous RPC. For a procedure that is marked `oneway`, the same as `message`. */
  (...args: [...Args, options?: CallOptions]): Promise<Result>;
  /** Request/response: sends the call immediately. Invalid arguments or options throw synchronously. */
  send(...args: [...Args, options?: CallOptions]): Ticket<Result>;
  /** One-way: resolves once the message is accepted, and waits while its channel is throttled. */
  message(...args: [...Args, options?: CallOptions]): Promise<void>;
}

/** The stubs of a service: `Client<typeof CALC_V1>`. */
export type Client<S extends Service<object>> = {
  readonly [Name in keyof S["procedures"]]: S["procedures"][Name] extends Procedure<infer Args, infer Result>
    ? Stub<Args, Result>
    : never;
};

/** The default options of a client's calls. An option passed to a call overrides its default. */
export interface ClientOptions extends CallOptions {
  /**
   * The services of this node that the server may call on the client's own connection. For `Node.client` with one
   * `tcp://`, `tls://` or `unix://` address, or a stream. Default: none.
   */
  readonly callbacks?: readonly Service<object>[] | undefined;
}

/** The configuration that the stubs of one client share. */
export interface ClientBinding {
  readonly ics: ClientEngine;
  readonly target: string | number | Destination;
  readonly service: Service;
  readonly defaults: CallOptions | undefined;
  readonly interceptors: readonly Interceptor[];
}

interface PendingResult {
  readonly procedure: Procedure;
  resolve(result: unknown): void;
}

const ACCEPTED = Promise.resolve();

/** Decodes a settled call's result, or throws its error. */
export function decodeCallResult(
  handle: ClientBuffers & Pick<ClientHandle, "error" | "oneway" | "subject">,
  procedure: Procedure,
): unknown {
  if (handle.error) throw handle.error;
  try {
    return handle.oneway ? undefined : procedure.decodeResult(handle);
  } catch (cause) {
    if (!(cause instanceof XdrError)) throw cause;
    const isOversized = cause instanceof HeapLimitError;
    throw new RpcError(handle.subject, {
      code: isOversized ? "TOO_LARGE" : "GARBAGE_REPLY",
      mayHaveRun: true,
      reason: isOversized ? `${cause.message}, which is half of limits.maxDecodedBytes` : cause.message,
      cause,
    });
  }
}

// Runs in the socket's read callback, so the reply is decoded from the read buffer without a copy.
function deliverResult(handle: ClientHandle, pending: PendingResult): void {
  try {
    pending.resolve(decodeCallResult(handle, pending.procedure));
  } catch (error) {
    // A reply that cannot be decoded counts as a failed call.
    if (error instanceof RpcError) handle.error = error;
    pending.resolve(rejectCall(error));
  }
  icscli_handle_release(handle);
}

function waitForResult(handle: ClientHandle, procedure: Procedure): Promise<unknown> {
  if (handle.state === SETTLED && !handle.error) {
    icscli_handle_release(handle);
    return ACCEPTED;
  }
  return new Promise((resolve) => handle.onSettled(deliverResult, { procedure, resolve }));
}

/** Validates `options`, and returns a copy that is unaffected by later mutation. */
function copyOptions(options: CallOptions | undefined): CallOptions | undefined {
  if (options === undefined) return undefined;
  checkCallOptions(options);
  return {
    ...options,
    auth: copyAuthOption(options?.auth),
    metadata: options?.metadata && { ...options.metadata },
  };
}

function createStub(binding: ClientBinding, name: string, procedure: Procedure): Stub<unknown[], unknown> {
  const { ics, target, service, defaults, interceptors } = binding;
  const { arity, number } = procedure;

  /** `args` is an array of values, or their XDR encoding. */
  const startCall = (
    args: readonly unknown[] | Uint8Array,
    options: CallOptions | undefined,
    oneway: boolean,
    onStart: ((handle: ClientHandle) => void) | undefined,
  ): Promise<unknown> => {
    const handle = icscli_handle_get(ics, target, service, number, options);
    try {
      if (Array.isArray(args)) procedure.encodeArgs(handle, args);
      else handle.args.appendOwned(args as Uint8Array);
      icscli_send(handle, oneway);
    } catch (error) {
      icscli_handle_release(handle);
      throw error;
    }
    onStart?.(handle);
    return waitForResult(handle, procedure);
  };

  type CallFunction = (
    args: unknown[],
    oneway: boolean,
    onStart?: (handle: ClientHandle) => void,
  ) => Promise<unknown>;
  const callDirectly: CallFunction = (args, oneway, onStart) =>
    startCall(args, mergeCallOptions(defaults, args[arity] as CallOptions | undefined), oneway, onStart);
  const address =
    typeof target === "object" ? target.title : typeof target === "number" ? `node ${target}` : target;
  const peer = { address, id: typeof target === "number" ? target : undefined };
  const callWithInterceptors: CallFunction = (args, oneway, onStart) => {
    const options = copyOptions(mergeCallOptions(defaults, args[arity] as CallOptions | undefined));
    const snapshot = snapshotArguments(procedure, args);
    let restored: unknown[] | undefined;
    const call: Call = {
      side: "client",
      service,
      procedure: name,
      oneway: oneway || !!procedure.oneway,
      peer,
      get args(): readonly unknown[] {
        restored ??= restoreArguments(procedure, snapshot);
        return restored;
      },
    };
    return runInterceptors(interceptors, call, (finalCall) =>
      startCall(finalCall === call ? (restored ?? snapshot) : [...finalCall.args], options, oneway, onStart),
    );
  };
  const callProcedure = wrapWithTrace(
    service,
    name,
    () => `to ${address}`,
    interceptors.length > 0 ? callWithInterceptors : callDirectly,
  );

  const callOrReject = (args: unknown[], oneway: boolean): Promise<unknown> => {
    try {
      return callProcedure(args, oneway);
    } catch (error) {
      return Promise.reject(error);
    }
  };

  return Object.assign((...args: unknown[]) => callOrReject(args, false), {
    message: (...args: unknown[]) => callOrReject(args, true) as Promise<void>,
    send: (...args: unknown[]): Ticket<unknown> => {
      let startedHandle: ClientHandle | undefined;
      // An interceptor may delay the call, so signals are buffered until the call has a handle.
      const pendingSignals: string[] = [];
      const result = callProcedure(args, false, (handle) => {
        startedHandle = handle;
        for (const signal of pendingSignals) icscli_signal(handle, signal);
      });
      return {
        wait: createTicketWait(result),
        signal: (signal) =>
          startedHandle ? icscli_signal(startedHandle, signal) : void pendingSignals.push(signal),
      };
    },
  });
}

/** Returns an object that maps each procedure name of `service` to the result of `createValue`. */
export function mapProcedures<T>(
  service: Service,
  createValue: (name: string, procedure: Procedure) => T,
): Record<string, T> {
  return Object.fromEntries(
    Object.entries(service.procedures).map(([name, procedure]) => [name, createValue(name, procedure)]),
  );
}

export function createClient(binding: ClientBinding): Record<string, Stub<unknown[], unknown>> {
  return mapProcedures(binding.service, (name, procedure) => createStub(binding, name, procedure));
}
