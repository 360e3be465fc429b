// Sends undecoded calls to one server, in order, with a connection for each client.

import { createNode, type NodeOptions } from "../../../create-node.ts";
import type { CallOptions } from "../../../ics/client/call-options.ts";
import {
  icscli_handle_get,
  icscli_handle_release,
  icscli_send,
  icscli_wait,
} from "../../../ics/client/icscli.ts";
import { isErrorReply, type RpcError } from "../../../ics/common/errors.ts";
import type { ServiceInfo } from "../../../ics/common/operations.ts";
import type { Node } from "../../../node.ts";
import { runWithUsageErrors } from "../../common/run-program.ts";
import { checkAddress } from "../node/check-flags.ts";
import type { RecordedCall } from "../recording/recorded-call.ts";

/** Below the 360 or so reserved ports that a client may bind, and the usual limit of 1,024 descriptors. */
const MAX_CLIENT_COUNT = 256;
/** UDP has no flow control, so this many one-way calls, or bytes of them, must fit a server's socket buffer. */
const MAX_UNCONFIRMED_DATAGRAMS = 32;
const MAX_UNCONFIRMED_DATAGRAM_BYTES = 32 * 1024;
/** With a header and a credential, this fits the 8,800 bytes that libtirpc reads by default. */
const MAX_DATAGRAM_ARGUMENT_BYTES = 8192;
const MAX_STREAM_ARGUMENT_BYTES = 16 * 1024 * 1024;

export interface Reply extends Pick<RecordedCall, "status" | "result" | "low" | "high" | "authStatus"> {
  /** The local cause of a status that is not the server's. */
  readonly reason?: string;
}

export interface Request extends Pick<RecordedCall, "client" | "program" | "version" | "procedure" | "args"> {
  readonly auth: CallOptions["auth"];
  readonly channel: number | undefined;
  readonly isOneway: boolean;
}

/** True for the statuses that mean that the server sent no reply. */
export function isUnanswered(status: Reply["status"]): boolean {
  return ["NO_REPLY", "TIMEOUT", "NODE_DOWN", "CANCELLED", "CLOSED"].includes(status);
}

function convertError(error: RpcError): Reply {
  const { code, low, high, authStatus } = error;
  const reason = isErrorReply(error) ? undefined : error.reason;
  return { status: isUnanswered(code) ? "NO_REPLY" : code, result: undefined, low, high, authStatus, reason };
}

export class ServerConnections {
  /** The size of the largest arguments that any server on this transport can be expected to read. */
  readonly maxArgumentBytes: number;
  private readonly isDatagram: boolean;
  private readonly address: string;
  private readonly nodeOptions: NodeOptions;
  private readonly timeoutMs: number;
  /** A node has one connection for each address. Ordered from the least recently used. */
  private readonly nodesByClient = new Map<string, Node>();
  private readonly services = new Map<string, ServiceInfo>();
  /** The latest run of one-way calls that no reply has followed. */
  private unconfirmed: { request: Request; callCount: number; byteCount: number } | undefined;
  private hasReplied = false;
  private ignoresProbes = false;

  constructor(address: string, nodeOptions: NodeOptions, timeoutMs: number) {
    this.address = address;
    this.isDatagram = /^udp:/i.test(address);
    this.maxArgumentBytes = this.isDatagram ? MAX_DATAGRAM_ARGUMENT_BYTES : MAX_STREAM_ARGUMENT_BYTES;
    this.nodeOptions = nodeOptions;
    this.timeoutMs = timeoutMs;
  }

  /** Resolves with the reply, or with `NO_REPLY` for a one-way call. Rejects if the server is unreachable. */
  async sendRequest(request: Request): Promise<Reply> {
    if (this.needsConfirmation(request)) await this.confirmOnewayCalls();
    const reply = await this.exchangeMessages(request);
    if (request.isOneway) {
      this.unconfirmed ??= { request, callCount: 0, byteCount: 0 };
      this.unconfirmed.callCount++;
      this.unconfirmed.byteCount += request.args.length;
    } else {
      this.unconfirmed = undefined;
      if (reply.status === "NO_REPLY" && !this.hasReplied) await this.probeServer(request);
    }
    return reply;
  }

  /** Waits until the server has read the one-way calls, so that a call on another connection cannot precede them. */
  async confirmOnewayCalls(): Promise<void> {
    const request = this.unconfirmed?.request;
    this.unconfirmed = undefined;
    if (request && !this.ignoresProbes) await this.probeServer(request);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.nodesByClient.values().map((node) => node.close()));
  }

  private needsConfirmation({ client, program, version }: Request): boolean {
    if (!this.unconfirmed) return false;
    const { request, callCount, byteCount } = this.unconfirmed;
    if (client !== request.client || program !== request.program || version !== request.version) return true;
    const isAtLimit = callCount >= MAX_UNCONFIRMED_DATAGRAMS || byteCount >= MAX_UNCONFIRMED_DATAGRAM_BYTES;
    return isAtLimit && this.isDatagram;
  }

  /** Calls procedure 0. Any reply, also an error reply, proves that the server is reachable. */
  private async probeServer(request: Request): Promise<void> {
    const reply = await this.exchangeMessages({
      ...request,
      procedure: 0,
      args: new Uint8Array(),
      isOneway: false,
    });
    if (!this.hasReplied) throw new Error(`${this.address} is unreachable: ${reply.reason}`);
    this.ignoresProbes = reply.status === "NO_REPLY";
  }

  private async getNode(client: string): Promise<Node> {
    let node = this.nodesByClient.get(client);
    this.nodesByClient.delete(client);
    if (this.nodesByClient.size === MAX_CLIENT_COUNT) {
      const [[oldestClient, oldestNode]] = this.nodesByClient;
      this.nodesByClient.delete(oldestClient);
      await oldestNode.close();
    }
    const isNew = !node;
    node ??= await runWithUsageErrors(() => createNode(this.nodeOptions));
    this.nodesByClient.set(client, node);
    if (isNew) await checkAddress(node, this.address);
    return node;
  }

  private async exchangeMessages(request: Request): Promise<Reply> {
    const { program, version, channel, auth } = request;
    const node = await this.getNode(request.client);
    // The service declares no procedures, so that the engine never retries a call or makes it one-way.
    const name = `${program}.${version}`;
    const service = this.services.getOrInsert(name, { name, program, version, channel });
    const options = { auth, timeoutMs: this.timeoutMs };
    const handle = icscli_handle_get(node.ics, this.address, service, request.procedure, options);
    try {
      handle.args.append(request.args);
      icscli_send(handle, request.isOneway);
      await icscli_wait(handle);
      const { error } = handle;
      if (error && !error.mayHaveRun && isUnanswered(error.code))
        throw new Error(`${this.address} is unreachable: ${error.reason}`, { cause: error });
      // Without `authStatus`, the failure is local, such as a missing ticket, and is no reply of the server.
      if (error?.code === "AUTH_ERROR" && error.authStatus === undefined)
        throw new Error(error.reason, { cause: error });
      if (request.isOneway && !error) return { status: "NO_REPLY", result: undefined };
      const reply: Reply = error
        ? convertError(error)
        : { status: "SUCCESS", result: new Uint8Array(handle.result.readRemaining()) };
      this.hasReplied ||= reply.status !== "NO_REPLY";
      return reply;
    } finally {
      icscli_handle_release(handle);
    }
  }
}
