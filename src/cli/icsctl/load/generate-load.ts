import { setImmediate, setTimeout } from "node:timers/promises";
import { RpcError } from "../../../ics/common/errors.ts";
import { createProgress } from "../format/progress.ts";
import type { Measurements } from "./measurements.ts";

/** The longest time between two checks for the end of the run. */
const TICK_MS = 10;
/** A timer can fire this late, which would count as latency, so the rest of a wait polls the event loop. */
const TIMER_ERROR_MS = 2;

export interface LoadOptions {
  /** The maximum number of outstanding calls. */
  readonly concurrency: number;
  /** Calls per second. If undefined, each call starts when an earlier one ends. */
  readonly rate: number | undefined;
  readonly durationMs: number;
  /** Ends the run without waiting for the outstanding calls. */
  readonly signal: AbortSignal;
}

/** Calls `sendCall` for `durationMs`, waits for the outstanding calls, and records each in `measurements`. */
export async function generateLoad(
  sendCall: () => Promise<unknown>,
  { concurrency, rate, durationMs, signal }: LoadOptions,
  measurements: Measurements,
): Promise<void> {
  using progress = createProgress("bench", durationMs);
  const startTime = performance.now();
  const endTime = startTime + durationMs;
  let startedCount = 0;
  let workerCount = 0;
  let isSending = true;
  let lastTickTime = startTime;
  let lastSuccessTime = startTime;
  let unexpectedError: unknown;

  const getNextScheduledTime = (now: number): number =>
    rate ? startTime + (1000 * startedCount) / rate : now;

  /** Returns the time at which the next call was due, or undefined if none is due. */
  function claimDueCall(now: number): number | undefined {
    const scheduledTime = getNextScheduledTime(now);
    if (!isSending || scheduledTime > now || scheduledTime >= endTime) return undefined;
    startedCount++;
    return scheduledTime;
  }

  async function runWorker(firstScheduledTime: number): Promise<void> {
    workerCount++;
    for (let scheduledTime: number | undefined = firstScheduledTime; scheduledTime !== undefined;) {
      let now: number;
      try {
        await sendCall();
        now = lastSuccessTime = performance.now();
        measurements.recordSuccess(now - scheduledTime);
      } catch (error) {
        if (!(error instanceof RpcError)) {
          unexpectedError = error;
          break;
        }
        now = performance.now();
        measurements.recordError(error.code, error.reason);
      }
      // A one-way message or a local failure settles without I/O, so this loop would starve the event loop.
      if (now - lastTickTime > 2 * TICK_MS) {
        await setImmediate();
        now = performance.now();
      }
      scheduledTime = claimDueCall(now);
    }
    workerCount--;
  }

  function startWorkers(now: number): void {
    while (workerCount < concurrency) {
      const scheduledTime = claimDueCall(rate ? now : performance.now());
      if (scheduledTime === undefined) return;
      void runWorker(scheduledTime);
    }
  }

  while (!signal.aborted && !unexpectedError) {
    const now = performance.now();
    lastTickTime = now;
    startWorkers(now);
    isSending = now < endTime;
    if (!isSending && workerCount === 0) break;
    progress.update(now - startTime, `${startedCount} calls, ${measurements.errorCount} errors`);
    const waitMs = rate && isSending ? getNextScheduledTime(now) - now - TIMER_ERROR_MS : TICK_MS;
    await (waitMs >= 1 ? setTimeout(Math.min(waitMs, TICK_MS)) : setImmediate());
  }
  isSending = false;
  if (unexpectedError) throw unexpectedError;

  const sendingMs = Math.min(performance.now() - startTime, durationMs);
  measurements.elapsedMs = Math.max(sendingMs, lastSuccessTime - startTime);
  measurements.unfinishedCount = startedCount - measurements.successCount - measurements.errorCount;
  measurements.unsentCount = rate ? Math.max(0, Math.ceil((sendingMs * rate) / 1000) - startedCount) : 0;
}
