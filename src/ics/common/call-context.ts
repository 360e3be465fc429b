import { AsyncLocalStorage } from "node:async_hooks";
import { checkPriority } from "./channels.ts";

/** The state of a handler that is shared with the async flows that the handler started. */
export interface HandlerState {
  readonly running: boolean;
  /** True once any of those flows has sent a one-way message. */
  hasSentMessage: boolean;
}

/** The state that an outgoing call inherits from its async context. */
export interface CallContext {
  /** The default priority of calls made in this context. */
  readonly callPriority: number;
  /** The handler that started this flow, if any. Timers and sockets retain the context after it ends. */
  readonly handler: HandlerState | undefined;
}

const storage = new AsyncLocalStorage<CallContext | undefined>();

/** Returns the current call context, or undefined if its handler has ended. */
export function getCallContext(): CallContext | undefined {
  const context = storage.getStore();
  return context?.handler?.running === false ? undefined : context;
}

/** Sets the call context for the rest of the current async flow. */
export function enterCallContext(context: CallContext): void {
  storage.enterWith(context);
}

/**
 * Like `getCallContext`, but keeps the context of an ended handler that has sent a one-way message. Each
 * priority has its own channel, so reverting to priority 0 could reorder the flow's messages.
 */
function getPriorityContext(): CallContext | undefined {
  const context = storage.getStore();
  return context?.handler?.running === false && !context.handler.hasSentMessage ? undefined : context;
}

/** Returns the inherited priority. If `oneway` is true, the flow keeps it after its handler ends. */
export function inheritPriority(oneway: boolean): number {
  const context = getPriorityContext();
  if (oneway && context?.handler) context.handler.hasSentMessage = true;
  return context?.callPriority ?? 0;
}

/**
 * Returns the default priority of calls in the current async flow: 0, the value from `ics_setpriority`, or in
 * a handler the incoming call's priority plus one.
 */
export function ics_getpriority(): number {
  return inheritPriority(false);
}

/**
 * Sets the default priority of later calls in the current async flow. In a handler, the setting has the same
 * lifetime as an inherited priority.
 *
 * @param priority An integer from 0 to `ICS_MAX_PRIORITY`.
 * @throws {RangeError} If `priority` is out of range.
 */
export function ics_setpriority(priority: number): void {
  enterCallContext({ callPriority: checkPriority(priority), handler: getPriorityContext()?.handler });
}
