import type { MessagePort } from "node:worker_threads";
import { Events } from "../ics/common/events.ts";
import { loadWorkerThreads } from "../util/builtins.ts";
import { getMonotonicMs } from "../util/clock.ts";
import { startWorker } from "../util/start-worker.ts";
import { getErrorMessage } from "../util/text.ts";
import { allocateQueue, MessageQueue } from "./message-queue.ts";
import { REQUEST_FORMAT, RESPONSE_FORMAT, type Request, type Response, type WorkerData } from "./protocol.ts";
import { getWorkerSource } from "./worker.source.ts";

/** A worker that runs out of memory cannot report it, so it is assumed dead when a response is this late. */
const GRACE_MS = 30_000;

/** The busy-wait time before `Atomics.wait`. A local server replies faster than a thread sleeps and wakes. */
const SPIN_MS = 0.1;

interface PostedRequest {
  readonly id: number;
  response: Response | undefined;
}

function createThreadError(cause: unknown): Error {
  return new Error(`connectSync: the worker thread failed: ${getErrorMessage(cause)}`, { cause });
}

/** Starts the worker thread, and exchanges requests and responses with it synchronously. */
export class EngineThread {
  private readonly requests: MessageQueue<Request>;
  private readonly responses: MessageQueue<Response>;
  private readonly pendingRequests = new Map<number, PostedRequest>();
  private readonly events = new Events();
  private readonly failurePort: MessagePort;
  private failure: Error | undefined;
  private nextId = 0;

  constructor() {
    const { MessageChannel } = loadWorkerThreads();
    const { port1, port2 } = new MessageChannel();
    const workerData: WorkerData = { port: port2, requests: allocateQueue(), responses: allocateQueue() };
    this.requests = new MessageQueue(workerData.requests, port1, REQUEST_FORMAT);
    this.responses = new MessageQueue(workerData.responses, port1, RESPONSE_FORMAT);
    const failurePorts = new MessageChannel();
    this.failurePort = failurePorts.port1;
    try {
      startWorker(getWorkerSource(), {
        name: "ics-rpc-worker.js",
        data: workerData,
        transferList: [port2],
        failureChannel: { port: failurePorts.port2, counter: workerData.responses.messageCounter },
      })
        .on("error", (error) => (this.failure ??= createThreadError(error)))
        .unref();
    } catch (error) {
      throw createThreadError(error);
    }
  }

  /** Returns the error that ended the worker, if it has ended. */
  getFailure(): Error | undefined {
    const entry = loadWorkerThreads().receiveMessageOnPort(this.failurePort);
    if (entry) this.failure ??= createThreadError(entry.message);
    return this.failure;
  }

  allocateRequestId(): number {
    return this.nextId++;
  }

  postRequest(request: Request): PostedRequest {
    const posted: PostedRequest = { id: request.id, response: undefined };
    this.requests.sendMessage(request);
    this.pendingRequests.set(posted.id, posted);
    return posted;
  }

  /** Drains the queue, so that responses to tickets that are never awaited do not accumulate. */
  receiveResponses(): void {
    this.responses.receiveMessages(this.storeResponse);
  }

  private readonly storeResponse = (response: Response): void => {
    (this.pendingRequests.get(response.id) as PostedRequest).response = response;
    this.pendingRequests.delete(response.id);
    for (const { peer, messages, reason } of response.lost ?? [])
      this.events.reportLoss(peer, messages, reason);
  };

  /** Blocks until the response arrives. Throws if that takes longer than `timeoutMs` plus `GRACE_MS`. */
  waitForResponse(posted: PostedRequest, timeoutMs: number): Response {
    let deadline: number | undefined;
    for (;;) {
      this.receiveResponses();
      if (posted.response?.thrown) throw posted.response.thrown;
      if (posted.response) return posted.response;
      const time = getMonotonicMs();
      deadline ??= time + timeoutMs + GRACE_MS;
      while (!this.responses.hasMessages && getMonotonicMs() < time + SPIN_MS);
      // The worker reports a failure before it wakes this thread, so a prompt response needs no check.
      if (!this.responses.hasMessages && this.getFailure()) throw this.failure;
      if (!this.responses.waitForMessages(deadline - time)) {
        throw new Error(`connectSync: the worker thread did not respond in ${timeoutMs + GRACE_MS} ms`);
      }
    }
  }
}
