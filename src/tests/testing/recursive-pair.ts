import { setImmediate as nextTurn } from "node:timers/promises";
import type { CallOptions } from "../../ics/index.ts";
import type { NodeOptions } from "../../index.ts";
import { createRange, ICS_LOOPBACK, startNode } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

/** Starts two nodes whose `BOUNCE` handlers call each other until `depth` is 0, and returns their clients. */
export async function startRecursivePair(nested?: CallOptions, options?: NodeOptions) {
  const nodes = await Promise.all(
    createRange(2).map(() => startNode({ listen: [ICS_LOOPBACK], ...options })),
  );
  return nodes.map((node, index) => {
    const other = node.client(PROBE_V1, nodes[1 - index].addresses[0]);
    node.on("fault", () => {});
    node.serve(PROBE_V1, {
      async BOUNCE(depth, { priority }) {
        await nextTurn();
        return depth === 0 ? [priority] : [priority, ...(await other.BOUNCE(depth - 1, nested))];
      },
    });
    return other;
  });
}
