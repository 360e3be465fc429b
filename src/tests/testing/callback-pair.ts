import { duplexPair } from "node:stream";
import type { CallerConnection, Handlers, NodeOptions } from "../../index.ts";
import { startNode } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { createCredentials } from "../../transport/onc/tls/testing/credentials.ts";

export const SCHEMES = ["tcp", "tls", "unix", "stream"] as const;

interface Side extends NodeOptions {
  readonly handlers?: Handlers<typeof PROBE_V1>;
}

let credentials: ReturnType<typeof createCredentials> | undefined;

async function startSide({ handlers, ...options }: Side, baseHandlers: Handlers<typeof PROBE_V1>) {
  const node = await startNode(options);
  node.serve(PROBE_V1, { ADD: (a, b) => a + b, ECHO: (blob) => blob, ...baseHandlers, ...handlers });
  return node;
}

/** Connects two nodes that both serve `PROBE_V1`. `forward` calls the server, and `reverse` calls the client. */
export async function startCallbackPair(
  scheme: (typeof SCHEMES)[number],
  serverSide: Side = {},
  appSide: Side = {},
) {
  if (scheme === "tls") credentials ??= createCredentials();
  const security = scheme === "tls" ? { tls: credentials } : {};
  const address = scheme === "unix" ? `unix://@${crypto.randomUUID()}` : `${scheme}://127.0.0.1:0`;
  const { promise, resolve } = Promise.withResolvers<CallerConnection>();
  const server = await startSide(
    { listen: scheme === "stream" ? [] : [address], ...security, ...serverSide },
    { TOUCH: (context) => resolve(context.connection as CallerConnection) },
  );
  const app = await startSide({ ...security, ...appSide }, {});
  const [serverStream, appStream] = duplexPair();
  if (scheme === "stream") server.accept(serverStream);
  const target = server.addresses[0] ?? appStream;
  const forward = app.client(PROBE_V1, target, { callbacks: [PROBE_V1] });
  await forward.TOUCH();
  const connection = await promise;
  return { server, app, target, connection, forward, reverse: server.client(PROBE_V1, connection) };
}
