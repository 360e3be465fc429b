import { runInCleanContext } from "../util/clean-context.ts";
import { getMonotonicMs } from "../util/clock.ts";

const INITIAL_DELAY_MS = 20;
const MAX_DELAY_MS = 1000;

/** Exponential backoff for connection attempts to one address. Jitter prevents nodes from retrying in sync. */
export class Backoff {
  private failureCount = 0;
  private startedAt = 0;
  private nextAttemptAt = 0;
  private timer: NodeJS.Timeout | undefined;

  /** Calls `attempt` after the current delay, unless an attempt is already scheduled. The timer is unreferenced. */
  scheduleAttempt(attempt: () => void): void {
    if (this.timer) return;
    const startAttempt = (): void => {
      this.timer = undefined;
      this.startedAt = getMonotonicMs();
      // A socket retains the async context that opened it, which would leak one caller's AsyncLocalStorage stores.
      runInCleanContext(attempt, undefined);
    };
    const delayMs = this.nextAttemptAt - getMonotonicMs();
    if (delayMs > 0) this.timer = setTimeout(startAttempt, delayMs).unref();
    else startAttempt();
  }

  /** Records a failed attempt or a disconnection. A connection that outlived twice `MAX_DELAY_MS` resets the delay. */
  recordFailure(): void {
    const time = getMonotonicMs();
    if (time - this.startedAt > 2 * MAX_DELAY_MS) this.failureCount = 0;
    this.nextAttemptAt =
      time + Math.min(INITIAL_DELAY_MS * 2 ** this.failureCount++, MAX_DELAY_MS) * (0.5 + Math.random() / 2);
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}
