import { loadUtil } from "../../util/builtins.ts";
import { escapeControlCharacters, getErrorMessage } from "../../util/text.ts";
import type { Service } from "./service.ts";

const INSPECT_OPTIONS = {
  depth: 12,
  breakLength: Infinity,
  compact: true,
  maxArrayLength: 32,
  maxStringLength: 256,
};
const MAX_LINE_CHARS = 4096;

let tracedCallCount = 0;

export function isTracing(): boolean {
  return !/^(|0|false|no|off)$/i.test(process.env.ICS_TRACE?.trim() ?? "");
}

function printTraceLine(text: string): void {
  const line = text.length > MAX_LINE_CHARS ? `${text.slice(0, MAX_LINE_CHARS)}...` : text;
  console.error("%s", escapeControlCharacters(line));
}

/** Prints a call to standard error, and returns the functions that print its outcome. */
export function startCallTrace(
  title: string,
  args: readonly unknown[],
  peerDescription: string,
): { printResult(result: unknown): void; printError(error: unknown): void } {
  const label = `ics-rpc ${process.pid} #${++tracedCallCount} ${title}`;
  const startedAt = performance.now();
  const printCompletion = (text: string): void =>
    printTraceLine(`${label} after ${(performance.now() - startedAt).toFixed(1)} ms ${text}`);
  const printResult = (result: unknown): void =>
    printCompletion(`= ${loadUtil().inspect(result, INSPECT_OPTIONS)}`);
  const printError = (error: unknown): void => printCompletion(`failed: ${getErrorMessage(error)}`);
  printTraceLine(
    `${label}(${args.map((argument) => loadUtil().inspect(argument, INSPECT_OPTIONS)).join(", ")}) ${peerDescription}`,
  );
  return { printResult, printError };
}

/** Prints a call to standard error, invokes it, and prints its result or error. */
export function traceCall<T>(
  title: string,
  args: readonly unknown[],
  peerDescription: string,
  invokeCall: () => T,
): T {
  const { printResult, printError } = startCallTrace(title, args, peerDescription);
  try {
    const returnValue = invokeCall();
    if (returnValue instanceof Promise)
      return returnValue.then(
        (result) => {
          printResult(result);
          return result;
        },
        (error) => {
          printError(error);
          throw error;
        },
      ) as T;
    printResult(returnValue);
    return returnValue;
  } catch (error) {
    printError(error);
    throw error;
  }
}

/**
 * Returns `invoke` itself, or a wrapper that prints each call if `ICS_TRACE` is set. Tracing is not an
 * interceptor, because an interceptor makes every handler asynchronous and so changes the traced behaviour.
 *
 * @param describePeer Returns text such as `to node 2`, from the parameters of `invoke` that follow `args`.
 */
export function wrapWithTrace<Rest extends unknown[], Result>(
  service: Service,
  procedureName: string,
  describePeer: (...rest: NoInfer<Rest>) => string,
  invoke: (args: unknown[], ...rest: Rest) => Result,
): (args: unknown[], ...rest: Rest) => Result {
  if (!isTracing()) return invoke;
  const title = `${service.name}.${procedureName}`;
  const { arity } = service.procedures[procedureName];
  return (args, ...rest) =>
    traceCall(title, args.slice(0, arity), describePeer(...rest), () => invoke(args, ...rest));
}
