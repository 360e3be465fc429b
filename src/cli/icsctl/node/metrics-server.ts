import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { type Command, InvalidArgumentError } from "commander";
import { formatPrometheus } from "../../../inspection/prometheus.ts";
import { formatAddress, parseHostPort } from "../../../transport/address.ts";
import { getErrorMessage } from "../../../util/text.ts";

const MAX_CONNECTIONS = 64;
/** A connection that sends and reads nothing for this long is closed. */
const IDLE_TIMEOUT_MS = 10_000;

interface MetricsAddress {
  readonly host: string;
  readonly port: number;
}

/** The flag that `addMetricsOption` defines. */
export interface MetricsFlags {
  readonly metricsListen?: MetricsAddress;
}

/** The statistics of one node, or a map from the number of each worker to its statistics. */
type Snapshot = Parameters<typeof formatPrometheus>[0];

function parseMetricsAddress(text: string): MetricsAddress {
  try {
    const { host, port } = parseHostPort(`http://${text}`);
    if (port !== undefined) return { host, port };
  } catch {
    // The message of `parseHostPort` asks for a scheme, which this flag does not take.
  }
  throw new InvalidArgumentError("Expected HOST:PORT, such as 127.0.0.1:9464 or [::1]:9464.");
}

export function addMetricsOption(command: Command): Command {
  return command.option(
    "--metrics-listen <host:port>",
    "serve Prometheus metrics at /metrics, over HTTP with no authentication",
    parseMetricsAddress,
  );
}

async function handleRequest(
  { method, url = "" }: IncomingMessage,
  response: ServerResponse,
  getStats: () => Snapshot | Promise<Snapshot>,
): Promise<void> {
  const sendText = (status: number, text: string, headers?: Record<string, string>): void =>
    void response.writeHead(status, { "content-type": "text/plain; charset=utf-8", ...headers }).end(text);
  if (url.split("?")[0] !== "/metrics") return sendText(404, "not found: request /metrics\n");
  if (method !== "GET" && method !== "HEAD")
    return sendText(405, "expected GET or HEAD\n", { allow: "GET, HEAD" });
  try {
    sendText(200, formatPrometheus(await getStats()), {
      "content-type": "text/plain; version=0.0.4; charset=utf-8",
    });
  } catch (error) {
    sendText(500, `cannot read the statistics: ${getErrorMessage(error)}\n`);
  }
}

/**
 * Serves the result of `getStats` at `/metrics` until it is disposed. Prints the URL to standard error, since
 * standard output lists the RPC addresses.
 */
export async function serveMetrics(
  { host, port }: MetricsAddress,
  getStats: () => Snapshot | Promise<Snapshot>,
  reusePort = false,
): Promise<Disposable> {
  const { createServer } = await import("node:http");
  const server = createServer((request, response) => handleRequest(request, response, getStats));
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = IDLE_TIMEOUT_MS;
  await once(server.listen({ host, port, reusePort }), "listening").catch((cause) => {
    throw new Error(`--metrics-listen: ${getErrorMessage(cause)}`, { cause });
  });
  server.on("error", (error) => console.error(`icsctl: --metrics-listen: ${getErrorMessage(error)}`));
  const bound = server.address() as AddressInfo;
  console.error(`icsctl: metrics at ${formatAddress("http", bound.address, bound.port)}/metrics`);
  return { [Symbol.dispose]: () => server.close().closeAllConnections() };
}
