import { setTimeout as sleep } from "node:timers/promises";
import type { ProgramVersion } from "../../../ics/common/transport.ts";
import type { Stats } from "../../../ics/stats.ts";
import { isUdpAddress } from "./check-flags.ts";
import { type ExitStatus, formatExitStatus, type ReadyMessage, WorkerProcess } from "./worker-process.ts";

const INITIAL_RESTART_DELAY_MS = 100;
/** A worker that ran for longer than this is replaced at once. */
const MAX_RESTART_DELAY_MS = 10_000;

interface PoolEvents {
  onRegister(services: readonly ProgramVersion[]): void;
  /** The pool cannot replace a worker. */
  onFailure(error: Error): void;
}

/** A worker exited before the pool had started. It has printed the cause. */
export class WorkerStartError extends Error {
  readonly status: ExitStatus;

  constructor(workerNumber: number, status: ExitStatus) {
    super(`worker ${workerNumber} ${formatExitStatus(status)} during start-up`);
    this.status = status;
  }
}

/** Keeps a number of workers running. They are numbered from 1, and a replacement has its predecessor's number. */
export class WorkerPool {
  readonly #workers = new Map<number, WorkerProcess>();
  readonly #stopping = new AbortController();
  readonly #events: PoolEvents;
  #listen: readonly string[];

  constructor(listen: readonly string[], events: PoolEvents) {
    this.#listen = listen;
    this.#events = events;
  }

  /** Resolves once every worker is ready, with the bound addresses and the services to register. */
  async start(workerCount: number): Promise<ReadyMessage> {
    // Worker 1 starts alone, so that an error in the module or the flags is printed once.
    const first = await this.#startInitialWorker(1);
    this.#listen = this.#listen.map((address, index) =>
      isUdpAddress(address) ? first.addresses[index] : address,
    );
    this.#stopping.signal.throwIfAborted();
    await Promise.all(
      Array.from({ length: workerCount - 1 }, (_, index) => this.#startInitialWorker(index + 2)),
    );
    for (const workerNumber of this.#workers.keys()) this.#superviseWorker(workerNumber);
    return first;
  }

  /** A worker that is starting gets the signal once it is ready, since it may have read the old files. */
  forwardSighup(): void {
    for (const worker of this.#workers.values()) worker.ready.then(() => worker.sendSignal("SIGHUP"));
  }

  async collectStats(): Promise<Map<number, Stats>> {
    const entries = await Promise.all(
      [...this.#workers].map(async ([workerNumber, worker]) => {
        const stats = await worker.requestStats();
        return stats ? [[workerNumber, stats] as const] : [];
      }),
    );
    return new Map(entries.flat());
  }

  /** Sends `signal` to every worker. Resolves once all have exited, with false if a ready one failed. */
  async stop(signal: "SIGTERM" | "SIGKILL"): Promise<boolean> {
    this.#stopping.abort();
    const results = [...this.#workers].map(async ([workerNumber, worker]) => {
      const wasReady = worker.isReady;
      worker.sendSignal(signal);
      const status = await worker.exited;
      // A ready worker handles SIGTERM until Node shuts down. If systemd or a terminal has also signalled it, it may
      // have drained and reached that point already.
      if (!wasReady || status.code === 0 || status.signal === "SIGTERM") return true;
      if (status.signal !== "SIGKILL")
        console.error(`icsctl: worker ${workerNumber} ${formatExitStatus(status)}`);
      return false;
    });
    return (await Promise.all(results)).every(Boolean);
  }

  #forkWorker(workerNumber: number): WorkerProcess {
    // The reply cache is per process, and the kernel would move UDP clients whenever a worker came or went.
    const listen = this.#listen.filter((address) => workerNumber === 1 || !isUdpAddress(address));
    const worker = new WorkerProcess(listen, this.#events.onRegister);
    this.#workers.set(workerNumber, worker);
    return worker;
  }

  async #startInitialWorker(workerNumber: number): Promise<ReadyMessage> {
    const worker = this.#forkWorker(workerNumber);
    const message = await worker.ready;
    if (!message) throw new WorkerStartError(workerNumber, await worker.exited);
    return message;
  }

  /** node:cluster closes a socket with the last worker that listens on it, and an inherited one cannot be reopened. */
  #hasLostInheritedSocket(): boolean {
    const hasInheritedSocket = this.#listen.some((address) => /^fd:/i.test(address));
    return hasInheritedSocket && !this.#workers.values().some((worker) => worker.isReady);
  }

  async #superviseWorker(workerNumber: number): Promise<void> {
    const { signal } = this.#stopping;
    let worker = this.#workers.get(workerNumber) as WorkerProcess;
    let delayMs = 0;
    while (true) {
      const startedAt = performance.now();
      const status = await worker.exited;
      if (signal.aborted) return;
      const subject = `worker ${workerNumber} (pid ${worker.pid}) ${formatExitStatus(status)}`;
      if (this.#hasLostInheritedSocket())
        return this.#events.onFailure(
          new Error(`${subject}, and the fd:// socket closed with the last worker`),
        );
      if (performance.now() - startedAt > MAX_RESTART_DELAY_MS) delayMs = 0;
      console.error(`icsctl: ${subject}: replacing it in ${delayMs} ms`);
      await sleep(delayMs, undefined, { signal }).catch(() => {});
      if (signal.aborted) return;
      delayMs = Math.min(Math.max(2 * delayMs, INITIAL_RESTART_DELAY_MS), MAX_RESTART_DELAY_MS);
      worker = this.#forkWorker(workerNumber);
    }
  }
}
