import type { NodeOptions } from "../../../create-node.ts";
import type { Node } from "../../../node.ts";
import { runWithUsageErrors } from "../../common/run-program.ts";
import { checkClusterFlags, checkListenOptions } from "./check-flags.ts";
import { type ClusterFlags, loadClusterOptions, loadSecurityOptions, type SecurityFlags } from "./options.ts";

/** Creates a node from `flags`. Imports the engine lazily, to keep it out of other commands' startup time. */
export async function startNode(
  flags: SecurityFlags & ClusterFlags,
  options: NodeOptions = {},
): Promise<Node> {
  checkClusterFlags(flags);
  const nodeOptions = {
    ...(await loadSecurityOptions(flags)),
    ...(await loadClusterOptions(flags)),
    ...options,
  };
  const { createNode } = await import("../../../create-node.ts");
  return runWithUsageErrors(() => {
    checkListenOptions(nodeOptions);
    return createNode(nodeOptions);
  });
}

/** Runs `action` with a new node, and then closes the node. */
export async function runWithNode<T>(
  flags: SecurityFlags & ClusterFlags,
  action: (node: Node) => Promise<T>,
): Promise<T> {
  const node = await startNode(flags);
  node.on("fault", ({ subject, error }) => {
    // The command prints the error of its call, which has the same cause.
    if (!subject.startsWith("handshake to ")) node.ics.events.printFault(subject, error);
  });
  try {
    return await action(node);
  } finally {
    await node.close();
  }
}
