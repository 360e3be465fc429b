/** The maximum delay of `setTimeout`. A timer with a longer delay fires immediately. */
export const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;

/** Returns the time of the monotonic clock that all deadlines use, in milliseconds. */
export function getMonotonicMs(): number {
  return performance.now();
}

/** A clock read is 3% of a call, so the records of one socket read share one. `timeMs` is NaN until it is needed. */
const currentRead = { isActive: false, timeMs: NaN };

/** Marks the start or the end of the synchronous delivery of the records of one socket read. */
export function setReadActive(isActive: boolean): void {
  currentRead.isActive = isActive;
  currentRead.timeMs = NaN;
}

/** Returns the time at which the record that is being delivered arrived, on the scale of `getMonotonicMs`. */
export function getArrivalMs(): number {
  if (!currentRead.isActive || Number.isNaN(currentRead.timeMs)) currentRead.timeMs = getMonotonicMs();
  return currentRead.timeMs;
}
