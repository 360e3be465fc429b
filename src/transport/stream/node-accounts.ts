import type { TransportContext } from "../../ics/common/transport.ts";
import { RecordMemory } from "./record-memory.ts";
import { StallMonitor } from "./stall-monitor.ts";

/** The memory accounting and stall detection that all connections of one node share. */
export interface NodeAccounts {
  readonly context: TransportContext;
  readonly memory: RecordMemory;
  readonly monitor: StallMonitor;
}

/** Keyed by node, because the limits span all of a node's transports and user-supplied streams. */
const accountsByNode = new WeakMap<TransportContext, NodeAccounts>();

/** Returns the accounts of the node that `context` represents, and creates them on first use. */
export function getNodeAccounts(context: TransportContext): NodeAccounts {
  return accountsByNode.getOrInsertComputed(context, () => {
    const memory = new RecordMemory(context.limits, context.usage);
    return { context, memory, monitor: new StallMonitor(context, memory) };
  });
}
