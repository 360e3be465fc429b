import { ICS_MAX_PRIORITY } from "../../../ics/common/channels.ts";
import type { RpcError } from "../../../ics/common/errors.ts";
import type { Member } from "../../../ics/common/events.ts";
import { ICS_NODE } from "../../../inspection/inspection.gen.ts";
import type { Node } from "../../../node.ts";

const MAX_CONCURRENT_PROBES = 64;

export interface MemberState {
  readonly state: "up" | "down" | "unknown";
  /** Why `state` is not `up`. */
  readonly reason?: string;
}

async function probeMember(node: Node, address: string, timeoutMs: number): Promise<MemberState> {
  if (address.startsWith("memory:")) {
    return { state: "unknown", reason: `${address} is reachable only within its own process` };
  }
  if (node.ics.hasPortPerService(address)) {
    return { state: "unknown", reason: `${address} has no port` };
  }
  try {
    await node.client(ICS_NODE, address, { priority: ICS_MAX_PRIORITY, timeoutMs }).VIEW();
  } catch (error) {
    // Any other error code means that the member replied, as with an ONC RPC server's PROG_UNAVAIL.
    const { code, message } = error as RpcError;
    if (code === "NODE_DOWN" || code === "TIMEOUT") return { state: "down", reason: message };
  }
  return { state: "up" };
}

/** Calls each member once, and adds its state as seen from this process. */
export async function probeMembers(
  node: Node,
  members: readonly Member[],
  timeoutMs: number,
): Promise<(Member & MemberState)[]> {
  const results: (Member & MemberState)[] = [];
  const pending = members.entries();
  const probePending = async (): Promise<void> => {
    for (const [index, member] of pending) {
      results[index] = { ...member, ...(await probeMember(node, member.address, timeoutMs)) };
    }
  };
  await Promise.all(Array.from({ length: MAX_CONCURRENT_PROBES }, probePending));
  return results;
}
