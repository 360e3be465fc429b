/**
 * One process of a soak test: `peer.ts ROLE ADDRESS...`. An IPC message is a number of calls to make, or 0 to
 * measure resource usage. Each gets one response.
 */
import { createHook } from "node:async_hooks";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createNode } from "ics-rpc";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";
import { HANDLERS, PLANNED_FAULT, Traffic } from "./traffic.ts";

export interface ResourceUsage {
  heap: number;
  buffers: number;
  rss: number;
  /** The number of open file descriptors, which includes sockets. */
  sockets: number;
  timers: number;
}

if (!import.meta.resolve("ics-rpc").includes("/dist/"))
  throw new Error("ics-rpc must resolve to the built package in dist/");

// Node lists only referenced timers, and most of the package's timers are unreferenced.
const timers = new Set<number>();
createHook({
  init: (id, type) => void (type === "Timeout" && timers.add(id)),
  destroy: (id) => void timers.delete(id),
}).enable();

async function measureUsage(): Promise<ResourceUsage> {
  // Buffers are freed, and `destroy` hooks run, asynchronously after a garbage collection.
  for (let pass = 0; pass < 3; pass++) {
    (globalThis.gc as () => void)();
    await sleep(20);
  }
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  const sockets = readdirSync("/dev/fd").length;
  return { heap: heapUsed, buffers: arrayBuffers, rss, sockets, timers: timers.size };
}

const [role, ...targets] = process.argv.slice(2);
const listen = role === "client" ? [] : ["ics://127.0.0.1:0", "tcp://127.0.0.1:0"];
const node = await createNode({ listen });
node.on("fault", ({ subject, error }) => {
  // One client resets its connection during the handshake.
  if (error !== PLANNED_FAULT && !subject.startsWith("handshake from")) throw error;
});
if (role === "server") node.serve(PROBE_V1, HANDLERS);
if (role === "gateway") node.forward(PROBE_V1, targets[0]);

const traffic = new Traffic(node, targets);
process.on("message", async (callCount: number) =>
  process.send?.(await (callCount ? traffic.runCalls(callCount) : measureUsage())),
);
process.on("disconnect", () => process.exit());
process.send?.(node.addresses);
