import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { onTestFinished } from "vitest";
import {
  createNode,
  type Handlers,
  type Node,
  type NodeEvents,
  type NodeOptions,
  RpcError,
} from "../index.ts";
import { PROBE_V1 } from "./probe.gen.ts";

export const ICS_LOOPBACK = "ics://127.0.0.1:0";

export function createMemoryAddress() {
  return `memory://${randomUUID()}`;
}

/**
 * Starts a node that closes when the test ends. A short `drainMs` limits the wait for unfinished handlers.
 */
export async function startNode(options: NodeOptions = {}) {
  const node = await createNode({ ...options, limits: { drainMs: 500, ...options.limits } });
  onTestFinished(() => node.close());
  return node;
}

/** Starts a `PROBE_V1` server with `handlers`, and a client on a second node. */
export async function startPair(
  handlers: Handlers<typeof PROBE_V1>,
  serverOptions: NodeOptions = {},
  appOptions: NodeOptions = {},
) {
  const server = await startNode({ listen: [ICS_LOOPBACK], ...serverOptions });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b, ECHO: (blob) => blob, ...handlers });
  const app = await startNode(appOptions);
  const [address] = server.addresses;
  return { server, app, address, probe: app.client(PROBE_V1, address) };
}

export function waitForEvent<Name extends keyof NodeEvents>(node: Node, name: Name) {
  return new Promise<NodeEvents[Name]>((resolve) => node.on(name, resolve));
}

export function waitForAbort(signal: AbortSignal) {
  return new Promise<RpcError>((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    else signal.addEventListener("abort", () => resolve(signal.reason));
  });
}

/** Polls `condition` for up to 30 s. Use it only for state changes that emit no event. */
export async function waitUntil(condition: () => boolean) {
  const deadline = Date.now() + 30_000;
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`waitUntil timed out after 30 s: ${condition}`);
    await nextTurn();
  }
}

/** Returns the `RpcError` that `call` rejects with. Throws for any other outcome. */
export async function expectRpcError(call: Promise<unknown>) {
  const outcome = await call.then(
    (value) => new Error(`expected an RpcError, got the result ${value}`),
    (error) => error,
  );
  if (!(outcome instanceof RpcError)) throw outcome;
  return outcome;
}

export function createRange(length: number) {
  return Array.from({ length }, (_, index) => index);
}
