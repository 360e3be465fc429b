import type { Job } from "./rows.ts";

/** Runs for approximately `durationMs`, and resolves with the measurement in nanoseconds. */
export type Trial = (durationMs: number) => Promise<number>;

/** The exports of the adapter module for one JavaScript library. */
export interface Library {
  /** Resolves with the server's address. */
  startServer(job: Job): Promise<string>;
  connectClient(job: Job, addresses: string[]): Promise<Trial>;
}

/** Creates a trial of `operation` in `inFlight` concurrent loops. `checkResult` validates one result, untimed. */
export function createTrial<Result>(
  { inFlight = 1, coldCallCount }: Pick<Job, "inFlight" | "coldCallCount">,
  operation: () => Result | Promise<Result>,
  checkResult: (result: Result) => void,
): Trial {
  if (coldCallCount) {
    return async () => {
      const start = performance.now();
      let result = await operation();
      for (let count = 1; count < coldCallCount; count++) result = await operation();
      const elapsedMs = performance.now() - start;
      checkResult(result);
      return (elapsedMs * 1e6) / coldCallCount;
    };
  }
  return async (durationMs) => {
    checkResult(await operation());
    const start = performance.now();
    let count = 0;
    const runLoop = async (): Promise<void> => {
      do {
        await operation();
        count++;
      } while (performance.now() - start < durationMs);
    };
    await Promise.all(Array.from({ length: inFlight }, runLoop));
    return ((performance.now() - start) * 1e6) / count;
  };
}
