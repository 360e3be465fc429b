/** A port may outlive the node that registered it: with `reusePort`, `fd://` or workers, other processes hold it too. */
import { BoundSocket } from "node:net";
import { bindSocket } from "../transport/onc/datagram/sockets.ts";
import { type Endpoint, isSameService, parseProtocol, parseUniversalAddress } from "./entries.ts";
import type { rpcb } from "./rpcbind.gen.ts";

/**
 * False if another socket has the port of `entry`, or if this process may not bind it. It binds instead of
 * connecting, because a connection would start a socket-activated service again.
 */
export function isPortFree({ r_netid, r_addr }: rpcb): boolean {
  const { host, port } = parseUniversalAddress(r_addr) as Endpoint;
  try {
    (parseProtocol(r_netid) === "udp" ? bindSocket(host, port) : new BoundSocket({ host, port })).close();
    return true;
  } catch {
    return false;
  }
}

/** True if `table` has exactly `entries` for their service. */
export function hasSameEntries(table: readonly rpcb[], entries: readonly rpcb[]): boolean {
  const formatEntries = (list: readonly rpcb[]): string =>
    list
      .map(({ r_netid, r_addr }) => `${r_netid} ${r_addr}`)
      .sort()
      .join();
  return formatEntries(table.filter((entry) => isSameService(entry, entries[0]))) === formatEntries(entries);
}
