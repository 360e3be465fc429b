import type { Worker } from "node:worker_threads";
import { startWorker } from "../../../util/start-worker.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { GssContext } from "./gss-api.ts";
import { getWorkerSource } from "./gss-worker.source.ts";
import type { StepRequest, StepResponse } from "./gss-worker.ts";

/** More than one, so that a realm whose KDC does not answer does not delay the contexts of the others. */
const MAX_THREAD_COUNT = 4;

const threads = new Set<InitiatorThread>();
let nextContextId = 0;

class InitiatorThread {
  readonly pendingSteps = new Map<number, (response: StepResponse) => void>();
  private readonly worker: Worker;
  private errorMessage: string | undefined;

  constructor() {
    // The main thread has printed the warning about FFI.
    const execArgv = process.execArgv.filter((flag) => flag === "--experimental-ffi");
    this.worker = startWorker(getWorkerSource(), {
      name: "ics-rpc-gss-worker.js",
      execArgv: [...execArgv, "--disable-warning=ExperimentalWarning"],
    });
    this.worker.on("message", (response: StepResponse) => this.resolveStep(response));
    this.worker.on("error", (error) => {
      const errorMessage = `the RPCSEC_GSS worker thread failed: ${getErrorMessage(error)}`;
      this.errorMessage = errorMessage;
      threads.delete(this);
      for (const id of this.pendingSteps.keys()) this.resolveStep({ id, errorMessage });
    });
    this.worker.unref();
    threads.add(this);
  }

  async runStep(request: StepRequest): Promise<StepResponse> {
    if (this.errorMessage) return { id: request.id, errorMessage: this.errorMessage };
    this.worker.postMessage(request);
    return new Promise((resolve) => this.pendingSteps.set(request.id, resolve));
  }

  disposeContext(id: number): void {
    this.worker.postMessage({ id } satisfies StepRequest);
  }

  private resolveStep(response: StepResponse): void {
    this.pendingSteps.get(response.id)?.(response);
    this.pendingSteps.delete(response.id);
  }
}

function selectThread(): InitiatorThread {
  const [leastBusy] = [...threads].sort((a, b) => a.pendingSteps.size - b.pendingSteps.size);
  return leastBusy?.pendingSteps.size === 0 || threads.size >= MAX_THREAD_COUNT
    ? leastBusy
    : new InitiatorThread();
}

/** Creates a client's context on a worker thread, and imports it into this thread once it is established. */
export class Initiator implements Disposable {
  /** Set once the context is established. It is disposed of with this object, unless it is reset to undefined. */
  context: GssContext | undefined;
  private readonly service: string;
  private readonly id = nextContextId++;
  private readonly thread = selectThread();

  constructor(service: string) {
    this.service = service;
  }

  /** The asynchronous form of `GssContext.processToken`. */
  async processToken(token?: Uint8Array): Promise<Uint8Array> {
    const response = await this.thread.runStep({ id: this.id, service: this.service, token });
    if ("errorMessage" in response) throw new Error(response.errorMessage);
    if (response.exportedContext) {
      this.context = GssContext.importContext(response.exportedContext);
      response.exportedContext.fill(0);
    }
    return response.token;
  }

  [Symbol.dispose](): void {
    this.thread.disposeContext(this.id);
    this.context?.dispose();
  }
}
