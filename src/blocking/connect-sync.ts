import { addAbortListener } from "node:events";
import { describeValue } from "../../xdr/error.ts";
import { Reader, Writer } from "../../xdr/index.ts";
import type { NodeOptions } from "../create-node.ts";
import {
  type CallOptions,
  checkCallOptions,
  mergeCallOptions,
  resolveSignal,
  resolveTimeout,
} from "../ics/client/call-options.ts";
import { decodeCallResult, mapProcedures } from "../ics/client/create-client.ts";
import { checkGssOption } from "../ics/client/gss-option.ts";
import { inheritPriority } from "../ics/common/call-context.ts";
import { createNotRunFailure, RpcError } from "../ics/common/errors.ts";
import { getCallHeapLimit, type Limits, resolveLimits } from "../ics/common/limits.ts";
import { checkMetadata, encodeMetadata } from "../ics/common/metadata.ts";
import type { Procedure, Service } from "../ics/common/service.ts";
import { wrapWithTrace } from "../ics/common/trace.ts";
import type { Target } from "../node.ts";
import { ObjectPool } from "../util/object-pool.ts";
import { checkOptionNames, checkService, type OptionNames } from "../util/validate-options.ts";
import { isTransferred, openReader } from "./message-queue.ts";
import type { Response } from "./protocol.ts";
import { EngineThread } from "./thread.ts";

/** The options of a blocking call. There is no `signal`, because no code can abort it on a blocked thread. */
export type SyncCallOptions = Omit<CallOptions, "signal">;

/** The options of the blocking client's internal node, and the default options of its calls. */
export type SyncOptions = Omit<NodeOptions, "id" | "listen" | "reusePort" | "gss" | "interceptors"> &
  SyncCallOptions;

const OPTIONS: OptionNames<SyncOptions> = {
  timeoutMs: true,
  priority: true,
  auth: true,
  parent: true,
  metadata: true,
  clustertab: true,
  etcd: true,
  secret: true,
  tls: true,
  insecure: true,
  reservedPort: true,
  rpcbindPort: true,
  limits: true,
};

/** A call that was started with `SyncStub.send`. */
export interface SyncTicket<Result> {
  /** Blocks until the call settles, and returns its result or throws its `RpcError`. Repeatable. */
  wait(): Result;
  /** Sends a named signal to the handler, as `Ticket.signal` does. */
  signal(name: string): void;
}

/** The three call styles of one procedure. Each blocks and throws where a `Stub` returns a promise. */
export interface SyncStub<Args extends unknown[], Result> {
  (...args: [...Args, options?: SyncCallOptions]): Result;
  send(...args: [...Args, options?: SyncCallOptions]): SyncTicket<Result>;
  message(...args: [...Args, options?: SyncCallOptions]): void;
}

/** The blocking stubs of a service. If it has a procedure named `close`, close it with `using`. */
export type SyncClient<S extends Service<object>> = {
  readonly [Name in keyof S["procedures"]]: S["procedures"][Name] extends Procedure<infer Args, infer Result>
    ? SyncStub<Args, Result>
    : never;
} & Omit<Disposable & { close(): void }, keyof S["procedures"]>;

/** Acquired for one synchronous step. A codec that makes a blocking call itself gets new buffers. */
const bufferPool = new ObjectPool(
  () => ({ args: new Writer(), result: new Reader({ tolerant: true }) }),
  0,
  1,
);

let thread: EngineThread | undefined;
const openSessions = new Set<BlockingSession>();

function getRunningThread(): EngineThread {
  if (thread && !thread.getFailure()) return thread;
  const isFirst = !thread;
  thread = new EngineThread();
  if (isFirst) {
    // The worker terminates with the process, so accepted messages must be flushed first.
    process.once("exit", () => {
      for (const session of openSessions) session.close();
    });
  }
  return thread;
}

/**
 * Rejects targets that are not strings or numbers, as they may not be cloneable. The worker validates values.
 */
function checkTarget(target: unknown): void {
  for (const member of Array.isArray(target) ? target : [target]) {
    if (typeof member === "string" || typeof member === "number") continue;
    const actual =
      typeof member?.pipe === "function"
        ? "a stream, which its worker thread cannot use"
        : describeValue(member);
    throw new TypeError(
      `connectSync: expected an address, a node number, an array of them or "members" as the target, got ${actual}`,
    );
  }
}

/** Calls `getValue` at most once. Later calls return or throw the same outcome. */
function cacheOutcome<T>(getValue: () => T): () => T {
  let getOutcome = (): T => {
    try {
      const value = getValue();
      getOutcome = () => value;
    } catch (error) {
      getOutcome = () => {
        throw error;
      };
    }
    return getOutcome();
  };
  return () => getOutcome();
}

/** The proxy of one client's node in the worker. Encoding and decoding run on the calling thread. */
class BlockingSession {
  private readonly thread: EngineThread;
  private readonly id: number;
  private readonly service: Service;
  private readonly defaults: SyncCallOptions;
  private readonly limits: Limits;

  constructor(
    service: Service,
    target: Target | readonly Target[],
    { timeoutMs, priority, auth, parent, metadata, ...options }: SyncOptions,
  ) {
    this.service = service;
    this.defaults = { timeoutMs, priority, auth, parent, metadata };
    this.limits = resolveLimits(options.limits);
    checkCallOptions(this.defaults);
    checkGssOption(auth);
    const procedures = mapProcedures(service, (_name, { number, oneway, idempotent, nosignal }) => ({
      number,
      oneway,
      idempotent,
      nosignal,
    }));
    const { name, program, version, channel } = service;
    const thread = getRunningThread();
    this.thread = thread;
    const posted = thread.postRequest({
      kind: "open",
      id: thread.allocateRequestId(),
      options,
      service: { name, program, version, channel, procedures },
      target,
    });
    this.id = thread.waitForResponse(posted, 0).id;
    openSessions.add(this);
  }

  send(name: string, args: unknown[], oneway: boolean): SyncTicket<unknown> {
    const { thread, service, limits } = this;
    const subject = `${service.name}.${name}`;
    if (!openSessions.has(this)) throw new RpcError(subject, createNotRunFailure("CLOSED"));
    const procedure = service.procedures[name];
    const options = mergeCallOptions(
      this.defaults,
      args[procedure.arity] as CallOptions | undefined,
    ) as CallOptions;
    if (options.metadata) checkMetadata(options.metadata);
    const encodedMetadata = options.metadata && encodeMetadata(options.metadata);
    const buffers = bufferPool.acquire();
    const outputBuffers: Uint8Array[] = [];
    buffers.args.reset();
    procedure.encodeArgs({ args: buffers.args, result: buffers.result, outputBuffers }, args);
    const body = buffers.args.bytes.subarray(0, buffers.args.pos);
    const abortSignal = resolveSignal(options);
    if (abortSignal?.aborted) {
      const error = new RpcError(subject, { ...createNotRunFailure("CANCELLED"), cause: abortSignal.reason });
      return {
        wait: () => {
          throw error;
        },
        signal: () => {},
      };
    }
    const timeoutMs = resolveTimeout(options) ?? limits.timeoutMs;
    // The worker has no access to this thread's call context.
    const priority = options.priority ?? inheritPriority(oneway || !!procedure.oneway);
    const isReusable = !isTransferred(body);
    thread.receiveResponses();
    const posted = thread.postRequest({
      kind: "call",
      id: thread.allocateRequestId(),
      client: this.id,
      procedure: procedure.number,
      oneway,
      timeoutMs,
      priority,
      auth: options.auth,
      encodedMetadata,
      isCancellable: abortSignal !== undefined,
      body,
    });
    if (isReusable) bufferPool.release(buffers);
    // The parent can be cancelled between `send` and `wait`, while this thread is not blocked.
    const abortListener =
      abortSignal &&
      addAbortListener(abortSignal, () =>
        thread.postRequest({ kind: "cancel", id: thread.allocateRequestId(), call: posted.id }),
      );
    const decodeResponse = ({ body, failure }: Response): unknown => {
      if (failure) {
        throw new RpcError(
          failure.subject,
          failure.code === "CANCELLED" ? { ...failure, cause: abortSignal?.reason } : failure,
        );
      }
      if (!body) return undefined;
      const buffers = bufferPool.acquire();
      const { args, result } = buffers;
      openReader(result, body, isTransferred(body));
      result.maxHeapBytes = getCallHeapLimit(limits);
      const value = decodeCallResult(
        { args, result, outputBuffers, subject, oneway, error: undefined },
        procedure,
      );
      result.close();
      bufferPool.release(buffers);
      return value;
    };
    return {
      // Decoding is not repeatable: it may return a view of the response buffer and zero the other bytes.
      wait: cacheOutcome(() => {
        abortListener?.[Symbol.dispose]();
        return decodeResponse(thread.waitForResponse(posted, timeoutMs));
      }),
      signal: (signal) =>
        void thread.waitForResponse(
          thread.postRequest({
            kind: "signal",
            id: thread.allocateRequestId(),
            call: posted.id,
            name: signal,
          }),
          0,
        ),
    };
  }

  close(): void {
    if (!openSessions.delete(this) || this.thread.getFailure()) return;
    this.thread.waitForResponse(
      this.thread.postRequest({ kind: "close", id: this.thread.allocateRequestId(), client: this.id }),
      this.limits.drainMs,
    );
  }
}

/**
 * Creates a client whose calls block, for scripts and for code ported from C. The engine runs in a worker
 * thread. No other code runs on the calling thread during a call, so the server must be on another thread.
 *
 * @param service A version from a generated module, such as `CALC_V1`.
 * @param target An address, a node number, an array of those, or `"members"`. Streams are not supported.
 * @param options Node options and default call options, with the defaults of `createNode` and `CallOptions`.
 * @throws {TypeError | RangeError} If `service`, `target` or an option is invalid.
 */
export function connectSync<S extends Service<object>>(
  service: S,
  target: Target | readonly Target[],
  options: SyncOptions = {},
): SyncClient<S> {
  checkService(service);
  checkTarget(target);
  checkOptionNames("option", options, OPTIONS);
  const session = new BlockingSession(service as Service, target, options);
  const closeSession = (): void => session.close();
  const stubs = mapProcedures(service as Service, (name) => {
    const createStub = <T>(invoke: (args: unknown[]) => T): ((...args: unknown[]) => T) => {
      const invokeTraced = wrapWithTrace(service as Service, name, () => `to ${target}`, invoke);
      return (...args) => invokeTraced(args);
    };
    return Object.assign(
      createStub((args) => session.send(name, args, false).wait()),
      {
        send: createStub((args) => session.send(name, args, false)),
        message: createStub((args) => session.send(name, args, true).wait()),
      },
    );
  });
  return { close: closeSession, [Symbol.dispose]: closeSession, ...stubs } as unknown as SyncClient<S>;
}
