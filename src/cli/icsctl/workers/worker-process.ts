import cluster, { type Worker } from "node:cluster";
import type { ProgramVersion } from "../../../ics/common/transport.ts";
import type { Stats } from "../../../ics/stats.ts";
import { LISTEN_VARIABLE, STATS_REQUEST, type WorkerMessage } from "./protocol.ts";

/** Half of Prometheus's default scrape timeout. */
const STATS_TIMEOUT_MS = 5000;

export type ReadyMessage = Extract<WorkerMessage, { icsctl: "ready" }>;

export interface ExitStatus {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export function formatExitStatus({ code, signal }: ExitStatus): string {
  return signal ? `was terminated by ${signal}` : `exited with status ${code}`;
}

/** One worker process, as the primary sees it. */
export class WorkerProcess {
  /** Resolves with undefined if the process exits before it is ready. */
  readonly ready: Promise<ReadyMessage | undefined>;
  readonly exited: Promise<ExitStatus>;
  isReady = false;
  readonly #worker: Worker;
  #statsRequest: PromiseWithResolvers<Stats | undefined> | undefined;

  constructor(listen: readonly string[], onRegister: (services: readonly ProgramVersion[]) => void) {
    const ready = Promise.withResolvers<ReadyMessage | undefined>();
    const exited = Promise.withResolvers<ExitStatus>();
    this.ready = ready.promise;
    this.exited = exited.promise;
    this.#worker = cluster.fork({ [LISTEN_VARIABLE]: JSON.stringify(listen) });
    // A failed send or spawn is followed by `close`, which is reported.
    this.#worker.on("error", () => {});
    this.#worker.on("message", (message: WorkerMessage | undefined) => {
      if (message?.icsctl === "ready") {
        this.isReady = true;
        ready.resolve(message);
      } else if (message?.icsctl === "register") {
        onRegister(message.registrations);
      } else if (message?.icsctl === "stats") {
        this.#statsRequest?.resolve(message.stats);
        this.#statsRequest = undefined;
      }
    });
    this.#worker.process.once("close", (code, signal) => {
      this.isReady = false;
      this.#statsRequest?.resolve(undefined);
      ready.resolve(undefined);
      exited.resolve({ code, signal });
    });
  }

  get pid(): number | undefined {
    return this.#worker.process.pid;
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.#worker.process.kill(signal);
  }

  /** Resolves with undefined unless the worker is ready and responds in time. At most one request is in flight. */
  async requestStats(): Promise<Stats | undefined> {
    if (!this.isReady) return undefined;
    if (!this.#statsRequest) {
      this.#statsRequest = Promise.withResolvers();
      setTimeout(this.#statsRequest.resolve, STATS_TIMEOUT_MS, undefined).unref();
      this.#worker.send(STATS_REQUEST);
    }
    return this.#statsRequest.promise;
  }
}
