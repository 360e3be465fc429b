import { describeValue } from "../../../xdr/error.ts";
import { suggestName } from "../../../xdr/suggest.ts";
import { checkService } from "../../util/validate-options.ts";
import type { Context } from "../common/context.ts";
import { createNotRunFailure } from "../common/errors.ts";
import { type Interceptor, runInterceptors } from "../common/interceptors.ts";
import type { Procedure, Service } from "../common/service.ts";
import { copyResult } from "../common/snapshot.ts";
import { wrapWithTrace } from "../common/trace.ts";
import { isThenable } from "./daemons.ts";
import type { Routine, ServerHandle } from "./handle.ts";
import { HandlerContext } from "./handler-context.ts";
import { icssvr_decode_done, icssvr_recv, icssvr_reply } from "./icssvr.ts";
import type { Registration } from "./registry.ts";

/** A handler's return type. The return value for a `void` procedure is ignored, so any type is allowed. */
type HandlerResult<Result> = undefined extends Result ? unknown : Result | PromiseLike<Result>;

/**
 * The handlers of service `S`, as in `Handlers<typeof CALC_V1>`. Each takes the procedure's arguments followed by
 * a `Context`, and returns the result or a promise of it. A procedure with no handler replies `PROC_UNAVAIL`.
 */
export type Handlers<S extends Service<object>> = {
  readonly [Name in keyof S["procedures"]]?: S["procedures"][Name] extends Procedure<infer Args, infer Result>
    ? (...args: [...Args, context: Context]) => HandlerResult<Result>
    : never;
};

type Handler = (...args: unknown[]) => unknown;

const UNAVAILABLE = createNotRunFailure("PROC_UNAVAIL");

/** The routine for procedure 0 (the null procedure), which every program implements. */
const PING: Routine = {
  start(handle: ServerHandle): void {
    icssvr_reply(handle);
    icssvr_recv(handle);
  },
};

function createRoutine(
  procedure: Procedure,
  invokeHandler: (args: unknown[], handle: ServerHandle) => unknown,
): Routine {
  return {
    start(handle: ServerHandle): unknown {
      const args = procedure.decodeArgs(handle);
      icssvr_decode_done(handle);
      if (handle.oneway) icssvr_recv(handle);
      return invokeHandler(args, handle);
    },
    complete(handle: ServerHandle, result: unknown): void {
      if (!handle.isAnswered) {
        procedure.encodeResult(handle, result);
        icssvr_reply(handle);
      }
      icssvr_recv(handle);
    },
  };
}

function bindHandler(handlers: Record<string, unknown>, service: Service, name: string): Handler | undefined {
  const handler = handlers[name];
  if (handler === undefined || handler === Reflect.get(Object.prototype, name)) return undefined;
  if (typeof handler !== "function")
    throw new TypeError(
      `the handler of ${service.name}.${name} must be a function, not ${describeValue(handler)}`,
    );
  return handler.bind(handlers) as Handler;
}

/** Returns the names of the function-valued properties of `handlers`, including inherited methods. */
function getMethodNames(handlers: object | null): string[] {
  if (handlers === null || handlers === Object.prototype) return [];
  const ownNames = Object.entries(Object.getOwnPropertyDescriptors(handlers))
    .filter(([name, { value }]) => typeof value === "function" && name !== "constructor")
    .map(([name]) => name);
  return [...ownNames, ...getMethodNames(Object.getPrototypeOf(handlers))];
}

/**
 * Throws if a method name resembles the name of a procedure that has no handler. Such a typo would otherwise
 * appear only as `PROC_UNAVAIL` on a client. Methods with unrelated names are allowed.
 */
function checkHandlers(handlers: object, service: Service): void {
  if (typeof handlers !== "object" || handlers === null) {
    throw new TypeError(
      `expected an object with the handlers of ${service.name}, got ${describeValue(handlers)}`,
    );
  }
  const declared = Object.keys(service.procedures);
  const unhandled = declared.filter((name) => !(name in handlers));
  for (const name of getMethodNames(handlers)) {
    const hint = declared.includes(name) ? undefined : suggestName(name, unhandled);
    if (hint) throw new TypeError(`${service.name} has no procedure '${name}': ${hint}`);
  }
}

/**
 * Builds a routine for each procedure of `service` that has a function in `handlers`.
 *
 * @throws TypeError if `service` is invalid, or a handler is misspelled or is not a function.
 */
export function createRegistration(
  service: Service,
  handlers: object,
  interceptors: readonly Interceptor[],
): Registration {
  checkService(service);
  checkHandlers(handlers, service);
  const routines = new Map<number, Routine>([[0, PING]]);
  for (const [name, procedure] of Object.entries(service.procedures)) {
    const handler = bindHandler(handlers as Record<string, unknown>, service, name);
    if (!handler) continue;
    const invokeDirectly = (args: unknown[], handle: ServerHandle): unknown => {
      const context = new HandlerContext(handle);
      // Spread syntax is measurably slower, and most procedures have one argument.
      return args.length === 1 ? handler(args[0], context) : handler(...args, context);
    };
    const invokeWithInterceptors = (args: unknown[], handle: ServerHandle): unknown => {
      const { oneway, peer } = handle;
      const context = new HandlerContext(handle);
      const call = { side: "server", service, procedure: name, oneway, peer, args, context } as const;
      // Interceptors are asynchronous, so the result is copied before the application can modify it.
      const copyPendingResult = (result: unknown): unknown =>
        handle.isAnswered || oneway ? result : copyResult(procedure, result);
      return runInterceptors(interceptors, call, (last) => {
        const result = handler(...last.args, context);
        return isThenable(result)
          ? Promise.resolve(result).then(copyPendingResult)
          : copyPendingResult(result);
      });
    };
    const invoke = wrapWithTrace(
      service,
      name,
      (handle) => `from ${handle.peer.address}`,
      interceptors.length > 0 ? invokeWithInterceptors : invokeDirectly,
    );
    routines.set(procedure.number, createRoutine(procedure, invoke));
  }
  return { service, getRoutine: (number) => routines.get(number) ?? UNAVAILABLE };
}
