/** The general routines: starting an engine, registering services, and declaring the state of other nodes. */

import type { ServiceInfo } from "./common/operations.ts";
import { Ics, type IcsOptions } from "./engine.ts";
import type { ServerHandle } from "./server/handle.ts";

/** The address and state of a node, as returned by `ics_geticsinfo`. */
export interface IcsInfo {
  readonly address: string;
  /** While a node is `booting`, only calls of priority 1 and above are sent to it. */
  readonly state: "booting" | "up" | "down";
  /** True while a link to the node is established. */
  readonly connected: boolean;
}

/**
 * Starts an engine on `options.transports`. `createNode` calls this, and exposes the result as `node.ics`.
 * Throws a `TypeError` for an unknown limit, and a `RangeError` for an `id` or a limit that is out of range.
 */
export function ics_init(options: IcsOptions): Ics {
  return new Ics(options);
}

/**
 * Serves every procedure of `service` with the routine `start`. The routine decodes the arguments, calls
 * `icssvr_decode_done`, encodes the result, and calls `icssvr_reply` and `icssvr_recv`. It occupies a daemon until
 * its promise, if any, settles. Throws if the engine already serves that program and version.
 */
export function ics_svc_register(
  ics: Ics,
  service: ServiceInfo,
  start: (handle: ServerHandle) => unknown,
): void {
  const routine = { start };
  ics.addService({ service, getRoutine: () => routine });
}

/** Returns the address and state of node `id`, or undefined if no address has been set for it. */
export function ics_geticsinfo(ics: Ics, id: number): IcsInfo | undefined {
  const remote = ics.getNode(id);
  return remote && { address: remote.address, state: remote.state, connected: remote.peer !== undefined };
}

/**
 * Sets the address of node `id`. Calls of priority 1 and above are then sent, and the others wait for
 * `ics_nodeup`. Throws a `RangeError` for an invalid `id`, and a `TypeError` for an invalid `address`.
 */
export function ics_seticsinfo(ics: Ics, id: number, address: string): void {
  ics.setNodeAddress(id, address);
  ics.notifyMembersChange();
}

/**
 * Enables every channel to node `id`, and monitors the node with `up` and `down` events. Throws if
 * `ics_seticsinfo` has not set its address.
 */
export function ics_nodeup(ics: Ics, id: number): void {
  ics.markNodeUp(id);
}

/**
 * Detaches node `id`: calls to it fail until `ics_nodeup`, and the signals of the handlers that serve it abort.
 * With `incarnation`, only that incarnation is disconnected, and its later connections are rejected.
 */
export function ics_nodedown(ics: Ics, id: number, incarnation?: string): void {
  ics.removeNode(id, incarnation);
}
