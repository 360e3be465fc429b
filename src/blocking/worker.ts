/**
 * The worker thread of `connectSync`. It runs one node per blocking client, using the `icscli_*` routines.
 */

import { createNode } from "../create-node.ts";
import type { TargetResolver } from "../gateway/gateway.ts";
import type { ClientHandle } from "../ics/client/handle.ts";
import {
  icscli_handle_get,
  icscli_handle_release,
  icscli_send,
  icscli_signal,
} from "../ics/client/icscli.ts";
import type { NodeEvents } from "../ics/common/events.ts";
import type { ServiceInfo } from "../ics/common/operations.ts";
import { type Node, resolveTargets } from "../node.ts";
import { loadWorkerThreads } from "../util/builtins.ts";
import { isTransferred, MessageQueue } from "./message-queue.ts";
import {
  type CallRequest,
  type OpenRequest,
  REQUEST_FORMAT,
  RESPONSE_FORMAT,
  type Request,
  type Response,
  type WorkerData,
} from "./protocol.ts";

interface OpenClient {
  readonly node: Node;
  readonly service: ServiceInfo;
  readonly destination: ReturnType<TargetResolver>;
}

const { port, ...memory } = loadWorkerThreads().workerData as WorkerData;
const requests = new MessageQueue(memory.requests, port, REQUEST_FORMAT);
const responses = new MessageQueue(memory.responses, port, RESPONSE_FORMAT);
const clients = new Map<number, OpenClient>();
const calls = new Map<number, { handle: ClientHandle; controller: AbortController | undefined }>();
const lost: NodeEvents["lost"][] = [];

function sendResponse(response: Response): void {
  responses.sendMessage(lost.length > 0 ? { ...response, lost: lost.splice(0) } : response);
}

function readResultBody(handle: ClientHandle): Uint8Array {
  const body = handle.result.readRemaining();
  return isTransferred(body) ? new Uint8Array(body) : body;
}

function sendCallResult(handle: ClientHandle, id: number): void {
  const { error, subject } = handle;
  calls.delete(id);
  if (error) sendResponse({ id, failure: { ...error, subject } });
  else sendResponse({ id, body: handle.oneway ? undefined : readResultBody(handle) });
  icscli_handle_release(handle);
}

function startCall(request: CallRequest): void {
  const { id, client, procedure, oneway, timeoutMs, priority, auth, isCancellable, body } = request;
  const openedClient = clients.get(client);
  if (!openedClient) throw new Error(`blocking client ${client} is closed`);
  const { node, destination, service } = openedClient;
  const controller = isCancellable ? new AbortController() : undefined;
  const handle = icscli_handle_get(node.ics, destination, service, procedure, {
    timeoutMs,
    priority,
    auth,
    signal: controller?.signal,
  });
  handle.encodedMetadata = request.encodedMetadata;
  handle.args.appendOwned(body);
  calls.set(id, { handle, controller });
  icscli_send(handle, oneway);
  handle.onSettled(sendCallResult, id);
}

async function openClient({ options, service, target }: OpenRequest): Promise<OpenClient> {
  const node = await createNode(options);
  try {
    const destination = resolveTargets(node.ics, target)(service);
    return { node: node.on("lost", (event) => lost.push(event)), service, destination };
  } catch (error) {
    await node.close();
    throw error;
  }
}

async function handleRequest(request: Request): Promise<void> {
  if (request.kind === "call") return startCall(request);
  const { id } = request;
  if (request.kind === "open") {
    clients.set(id, await openClient(request));
  } else if (request.kind === "signal") {
    const call = calls.get(request.call);
    if (call) icscli_signal(call.handle, request.name);
  } else if (request.kind === "cancel") {
    calls.get(request.call)?.controller?.abort();
  } else {
    await clients.get(request.client)?.node.close();
    clients.delete(request.client);
  }
  sendResponse({ id });
}

async function serveRequests(): Promise<never> {
  for (;;) {
    requests.receiveMessages((request) => {
      handleRequest(request).catch((thrown) => sendResponse({ id: request.id, thrown }));
    });
    await requests.waitForMessagesAsync();
  }
}

// `Atomics.waitAsync` does not keep the event loop alive.
port.ref();
void serveRequests();
