import { getMonotonicMs } from "./clock.ts";

/** Accumulates the time during which `start` calls outnumber `stop` calls. */
export class Stopwatch {
  private activeCount = 0;
  private startedAt = 0;
  private totalMs = 0;

  get isRunning(): boolean {
    return this.activeCount > 0;
  }

  get elapsedMs(): number {
    return Math.round(this.totalMs + (this.isRunning ? getMonotonicMs() - this.startedAt : 0));
  }

  start(): void {
    if (this.activeCount++ === 0) this.startedAt = getMonotonicMs();
  }

  stop(): void {
    if (--this.activeCount === 0) this.totalMs += getMonotonicMs() - this.startedAt;
  }
}
