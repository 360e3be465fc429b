/**
 * How long an unanswered call holds its sequence number. A server checks the number when it reads the call, before
 * the handler runs, so a slow handler is no reason to wait longer.
 */
export const HOLD_MS = 500;

/**
 * Assigns a client's sequence numbers. A server silently discards a number that is `size` or more below the highest
 * that it has seen, and its threads may check calls out of order, so the numbers in use span at most `size`.
 */
export class SendWindow {
  readonly size: number;
  nextNumber = 1;
  /** The time at which each number in use is released, in ascending order of both. */
  private readonly releaseTimes = new Map<number, number>();

  constructor(size: number) {
    this.size = size;
  }

  /** Returns 0 if the next number is inside the window at `time`, and otherwise the longest wait for that. */
  getDelayMs(time: number): number {
    for (const [number, releaseAt] of this.releaseTimes) {
      if (this.nextNumber - number < this.size) break;
      if (releaseAt > time) return releaseAt - time;
      this.releaseTimes.delete(number);
    }
    return 0;
  }

  acquireNumber(time: number): number {
    // A resend does not wait for the window, so expired numbers are also removed here.
    this.getDelayMs(time);
    this.releaseTimes.set(this.nextNumber, time + HOLD_MS);
    return this.nextNumber++;
  }

  releaseNumber(number: number): void {
    this.releaseTimes.delete(number);
  }
}
