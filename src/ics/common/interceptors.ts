import type { Context } from "./context.ts";
import type { Service } from "./service.ts";
import type { Peer } from "./transport.ts";

/** The description of a call that an interceptor receives, on the client or the server. */
export interface Call {
  readonly side: "client" | "server";
  readonly service: Service;
  readonly procedure: string;
  readonly oneway: boolean;
  /** The caller on the server, and the target on the client. */
  readonly peer: Peer;
  /** On the client, a copy of the arguments as they were when the call was made. */
  readonly args: readonly unknown[];
  /** The handler's context. Undefined on the client. */
  readonly context?: Context | undefined;
}

/**
 * Wraps each call, and returns its result or a promise of it. `next()` runs the remaining interceptors and
 * the call, and `next(args)` does so with replacement arguments.
 */
export type Interceptor = (call: Call, next: (args?: readonly unknown[]) => Promise<unknown>) => unknown;

/** Runs `call` through `interceptors`, outermost first, and then passes it to `invokeCall`. */
export async function runInterceptors(
  interceptors: readonly Interceptor[],
  call: Call,
  invokeCall: (call: Call) => unknown,
  index = 0,
): Promise<unknown> {
  if (index === interceptors.length) return invokeCall(call);
  return interceptors[index](call, (args) =>
    runInterceptors(interceptors, args ? { ...call, args } : call, invokeCall, index + 1),
  );
}
