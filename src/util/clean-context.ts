import { AsyncResource, createHook } from "node:async_hooks";

const RESOURCE_TYPE = "ics-rpc";

let resource = new AsyncResource(RESOURCE_TYPE, { requireManualDestroy: true });
let isCaptureStarted = false;

/**
 * Captures an async context that has no `AsyncLocalStorage` store, before the next `setImmediate` callback.
 *
 * The context that loaded this module is unsuitable, because a dynamic `import()` propagates its caller's
 * stores. A `destroy` hook is the only callback that Node runs outside every context.
 */
export function captureCleanContext(): void {
  if (isCaptureStarted) return;
  isCaptureStarted = true;
  const hook = createHook({
    trackPromises: false,
    destroy(): void {
      hook.disable();
      resource = new AsyncResource(RESOURCE_TYPE, { requireManualDestroy: true });
    },
  }).enable();
  resource.emitDestroy();
}

/** Runs `callback` with no `AsyncLocalStorage` store. A store that `callback` enters ends when it returns. */
export function runInCleanContext<Argument, Result>(
  callback: (argument: Argument) => Result,
  argument: Argument,
): Result {
  return resource.runInAsyncScope(callback, undefined, argument);
}
