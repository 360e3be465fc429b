import { formatLimit } from "../common/limits.ts";
import type { ServerHandle } from "./handle.ts";
import type { ServerRuntime } from "./runtime.ts";

/** The number of checks in each period of `maxStallMs`. */
const CHECKS_PER_STALL = 5;

/** Reports a `fault` when calls wait on a limit because handlers do not finish. */
export class HandlerWatchdog {
  private readonly server: ServerRuntime;
  private timer: NodeJS.Timeout | undefined;
  private previousHandles = new Set<ServerHandle>();
  private hasReported = false;

  constructor(server: ServerRuntime) {
    this.server = server;
  }

  private get intervalMs(): number {
    return Math.ceil(this.server.limits.maxStallMs / CHECKS_PER_STALL);
  }

  /** Starts periodic checks. They stop when no call waits on a limit. */
  start(): void {
    this.timer ??= setInterval(() => this.checkHandlers(), this.intervalMs).unref();
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.previousHandles.clear();
    this.hasReported = false;
  }

  private checkHandlers(): void {
    const { server } = this;
    const limit = server.findBlockingLimit();
    if (!limit) {
      this.stop();
      return;
    }
    const running = server.getRunningHandles();
    const stalled = running.filter((handle) => this.previousHandles.has(handle));
    this.previousHandles = new Set(running);
    if (this.hasReported || stalled.length === 0 || 2 * stalled.length < running.length) return;
    this.hasReported = true;
    const byProcedure = Map.groupBy(stalled, (handle) => handle.operation.qualifiedName);
    const [procedureName, handles] = [...byProcedure].reduce((largest, each) =>
      each[1].length > largest[1].length ? each : largest,
    );
    const message =
      `${handles.length} handler(s) of ${procedureName} have not finished in ${this.intervalMs} ms, ` +
      `while other calls wait on ${formatLimit(server.limits, limit)}`;
    server.events.reportFault(procedureName, message);
  }
}
