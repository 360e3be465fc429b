/** The messages between the calling thread and the worker thread that runs the engine. */
import type { MessagePort } from "node:worker_threads";
import type { Reader, Writer } from "../../xdr/index.ts";
import type { NodeOptions } from "../create-node.ts";
import type { CallOptions } from "../ics/client/call-options.ts";
import type { Failure } from "../ics/common/errors.ts";
import type { NodeEvents } from "../ics/common/events.ts";
import type { ServiceInfo } from "../ics/common/operations.ts";
import type { Target } from "../node.ts";
import type { Message, MessageFormat, QueueMemory } from "./message-queue.ts";

export interface WorkerData {
  readonly port: MessagePort;
  readonly requests: QueueMemory;
  readonly responses: QueueMemory;
}

export interface OpenRequest extends Message {
  readonly kind: "open";
  readonly options: NodeOptions;
  readonly service: ServiceInfo;
  readonly target: Target | readonly Target[];
}

export interface CallRequest extends Message {
  readonly kind: "call";
  /** The id of the request that opened the client. */
  readonly client: number;
  readonly procedure: number;
  readonly oneway: boolean;
  readonly timeoutMs: number;
  readonly priority: number;
  readonly auth: CallOptions["auth"];
  readonly encodedMetadata: Uint8Array | undefined;
  /** True if a `cancel` request may follow. */
  readonly isCancellable: boolean;
  readonly body: Uint8Array;
}

export type Request =
  | OpenRequest
  | CallRequest
  | { readonly id: number; readonly kind: "signal"; readonly call: number; readonly name: string }
  | { readonly id: number; readonly kind: "cancel"; readonly call: number }
  | { readonly id: number; readonly kind: "close"; readonly client: number };

/** The worker sends exactly one response per request. */
export interface Response {
  readonly id: number;
  readonly body?: Uint8Array | undefined;
  readonly failure?: Failure & { readonly subject: string };
  /** The exception that the request caused, such as a `TypeError` for an invalid option. */
  readonly thrown?: unknown;
  /** `lost` events since the last response. The worker cannot print while the main thread is blocked. */
  readonly lost?: NodeEvents["lost"][];
}

function writeBody(writer: Writer, body: Uint8Array): void {
  writer.uint(body.length);
  writer.append(body);
}

/** Returns a view of the input. */
function readBody(reader: Reader): Uint8Array {
  const byteCount = reader.uint();
  const start = reader.take((byteCount + 3) & ~3);
  return new Uint8Array(reader.bytes.buffer, reader.bytes.byteOffset + start, byteCount);
}

/** Encodes calls that have no credential or metadata. Ids are doubles, so that they never overflow. */
export const REQUEST_FORMAT: MessageFormat<Request> = {
  writeMessage(writer, request) {
    if (request.kind !== "call" || request.auth !== undefined || request.encodedMetadata) return false;
    writer.double(request.id);
    writer.double(request.client);
    writer.uint(request.procedure);
    writer.bool(request.oneway);
    writer.double(request.timeoutMs);
    writer.uint(request.priority);
    writer.bool(request.isCancellable);
    writeBody(writer, request.body);
    return true;
  },
  readMessage: (reader) => ({
    kind: "call",
    id: reader.double(),
    client: reader.double(),
    procedure: reader.uint(),
    oneway: reader.bool(),
    timeoutMs: reader.double(),
    priority: reader.uint(),
    auth: undefined,
    encodedMetadata: undefined,
    isCancellable: reader.bool(),
    body: readBody(reader),
  }),
};

/** Encodes responses that report no error. */
export const RESPONSE_FORMAT: MessageFormat<Response> = {
  writeMessage(writer, { id, body, failure, thrown, lost }) {
    if (failure || thrown || lost) return false;
    writer.double(id);
    writer.bool(body !== undefined);
    if (body) writeBody(writer, body);
    return true;
  },
  readMessage: (reader) => ({ id: reader.double(), body: reader.bool() ? readBody(reader) : undefined }),
};
