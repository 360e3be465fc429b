import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { getErrorMessage } from "../../util/text.ts";
import { EtcdError, FAILED_PRECONDITION, hasStatus, parseResponse, UNAUTHENTICATED } from "./response.ts";

/** The endpoints and credentials of an etcd cluster. */
export interface EtcdAccess {
  /** Client URLs, such as `http://10.0.0.1:2379`. The next is tried when one fails. */
  readonly endpoints: readonly string[];
  /** Certificates and key in PEM format, for `https://` endpoints. */
  readonly tls?:
    | {
        readonly ca?: string | Buffer | undefined;
        readonly cert?: string | Buffer | undefined;
        readonly key?: string | Buffer | undefined;
      }
    | undefined;
  /** For an etcd with authentication enabled. The user needs `readwrite` on the prefix `ics/CLUSTER/`. */
  readonly username?: string | undefined;
  readonly password?: string | undefined;
}

/** In etcd's JSON, 64-bit numbers are decimal strings, bytes are base64, and zero values are omitted. */
export interface KeyValue {
  readonly key: string;
  readonly value?: string;
  readonly mod_revision: string;
  readonly lease?: string;
}

interface Header {
  readonly header: { readonly revision: string };
}

export interface WatchResult extends Header {
  readonly canceled?: boolean;
  readonly events?: readonly { readonly type?: "DELETE"; readonly kv: KeyValue }[];
}

/** The response type of each request path. */
interface Responses {
  "lease/grant": { readonly ID: string; readonly TTL: string };
  "lease/keepalive": { readonly result?: { readonly TTL?: string } };
  "kv/lease/revoke": Header;
  "kv/range": Header & { readonly kvs?: readonly KeyValue[] };
  "kv/txn": Header & { readonly succeeded?: boolean };
}

function parseEndpoint(endpoint: string): URL {
  if (endpoint.includes("@")) {
    throw new TypeError(
      "an etcd endpoint must not contain credentials: set etcd.username and etcd.password, or pass --etcd-user to icsctl",
    );
  }
  const url = URL.parse(endpoint.includes("://") ? endpoint : `http://${endpoint}`);
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new TypeError(
    `invalid etcd endpoint ${JSON.stringify(endpoint)}: expected http://host:2379 or https://host:2379`,
  );
}

/** The token has expired, predates a change to the users or roles, or is absent. */
function needsNewToken(error: unknown): boolean {
  return (
    hasStatus(error, UNAUTHENTICATED) ||
    (error instanceof EtcdError && /revision (of|in) .* is old|user name is empty/.test(error.message))
  );
}

/** A client of etcd's v3 API. It uses the server's built-in JSON gateway, and so needs no gRPC dependency. */
export class EtcdClient {
  private readonly endpoints: URL[];
  private readonly tls: EtcdAccess["tls"];
  private readonly timeoutMs: number;
  readonly #credentials: { readonly name: string; readonly password: string } | undefined;
  /** Empty while etcd has authentication disabled. */
  #token: string | undefined;

  /** `timeoutMs` applies to each endpoint separately. */
  constructor({ endpoints, tls, username, password }: EtcdAccess, timeoutMs: number) {
    if (!Array.isArray(endpoints) || endpoints.length === 0)
      throw new TypeError("etcd.endpoints must be an array of at least one URL");
    if (username !== undefined || password !== undefined) {
      if (!(username && password && typeof username === "string" && typeof password === "string")) {
        throw new TypeError("etcd.username and etcd.password must both be non-empty strings");
      }
      this.#credentials = { name: username, password };
    }
    this.endpoints = endpoints.map(parseEndpoint);
    this.tls = tls;
    this.timeoutMs = timeoutMs;
  }

  /** Tries each endpoint once, starting with the last one that responded. */
  async call<Path extends keyof Responses>(
    path: Path,
    body: object,
    signal?: AbortSignal,
  ): Promise<Responses[Path]> {
    const failures: string[] = [];
    for (const endpoint of [...this.endpoints]) {
      try {
        return (await this.callAuthenticated(endpoint, path, body, signal)) as Responses[Path];
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof EtcdError) throw error;
        // etcd blocks on a token whose raft index it has not reached, as after a restore from a backup.
        this.#token = undefined;
        failures.push(`${endpoint.origin}: ${getErrorMessage(error)}`);
        this.demoteEndpoint(endpoint);
      }
    }
    throw new Error(`no etcd endpoint responded (${failures.join("; ")})`);
  }

  /** Yields watch results until the stream ends or `durationMs` elapses. Uses the token of the last `call`. */
  async *watch(request: object, signal: AbortSignal, durationMs: number): AsyncGenerator<WatchResult> {
    const [endpoint] = this.endpoints;
    const token = this.#token;
    let response: http.IncomingMessage | undefined;
    let timer: NodeJS.Timeout | undefined;
    try {
      response = await this.post(endpoint, "watch", { create_request: request }, token, signal);
      const lines = createInterface({ input: response });
      response.socket.setTimeout(0).unref();
      response.on("close", () => lines.close());
      timer = setTimeout(() => lines.close(), durationMs).unref();
      for await (const line of lines) {
        yield (parseResponse(response.statusCode, line, token) as { result: WatchResult }).result;
      }
    } catch (error) {
      if (!signal.aborted) this.demoteEndpoint(endpoint);
      throw error;
    } finally {
      clearTimeout(timer);
      response?.destroy();
    }
  }

  private async callAuthenticated(
    endpoint: URL,
    path: string,
    body: object,
    signal: AbortSignal | undefined,
  ): Promise<object> {
    if (!this.#credentials || this.#token !== undefined) {
      try {
        return await this.sendRequest(endpoint, path, body, this.#token, signal);
      } catch (error) {
        if (!(this.#credentials && needsNewToken(error))) throw error;
      }
    }
    try {
      const response = await this.sendRequest(endpoint, "auth/authenticate", this.#credentials, "", signal);
      this.#token = (response as { token: string }).token;
    } catch (error) {
      // Nodes can be given their credentials before authentication is enabled.
      if (!hasStatus(error, FAILED_PRECONDITION)) throw error;
      this.#token = "";
    }
    return this.sendRequest(endpoint, path, body, this.#token, signal);
  }

  private async sendRequest(
    endpoint: URL,
    path: string,
    body: object,
    token: string | undefined,
    signal: AbortSignal | undefined,
  ): Promise<object> {
    const response = await this.post(endpoint, path, body, token, signal);
    const secret = body === this.#credentials ? this.#credentials.password : token;
    return parseResponse(response.statusCode, await text(response), secret);
  }

  private demoteEndpoint(endpoint: URL): void {
    if (this.endpoints[0] === endpoint) this.endpoints.push(this.endpoints.shift() as URL);
  }

  private async post(
    endpoint: URL,
    path: string,
    body: object,
    token: string | undefined,
    signal: AbortSignal | undefined,
  ): Promise<http.IncomingMessage> {
    const timeout = this.timeoutMs;
    const request = (endpoint.protocol === "https:" ? https : http).request(
      new URL(`/v3/${path}`, endpoint),
      {
        ...this.tls,
        method: "POST",
        // `hasleader` makes a partitioned server return an error instead of a watch that receives no events.
        headers: {
          "content-type": "application/json",
          "grpc-metadata-hasleader": "true",
          ...(token && { authorization: token }),
        },
        agent: false,
        signal,
        timeout,
      },
    );
    let response: http.IncomingMessage | undefined;
    request.on("timeout", () => (response ?? request).destroy(new Error(`no response in ${timeout} ms`)));
    request.on("error", () => {});
    [response] = await once(request.end(JSON.stringify(body)), "response");
    return response as http.IncomingMessage;
  }
}
