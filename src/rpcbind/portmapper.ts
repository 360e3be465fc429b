import { isIPv6 } from "node:net";
import type { Context } from "../ics/common/context.ts";
import type { Service } from "../ics/common/service.ts";
import type { Peer } from "../ics/common/transport.ts";
import type { Handlers } from "../ics/server/handlers.ts";
import { isLoopback } from "../transport/address.ts";
import {
  createEntry,
  createServiceEntries,
  formatUniversalAddress,
  fromVersion2,
  isSameService,
  isWildcard,
  parseProtocol,
  parseSocketAddress,
  parseUniversalAddress,
  toVersion2,
} from "./entries.ts";
import { findLocalAddress } from "./interfaces.ts";
import {
  NC_TPI_CLTS,
  NC_TPI_COTS_ORD,
  PMAP_V2,
  RPCB_V3,
  RPCB_V4,
  type rpcb,
  type rpcb_entry,
} from "./rpcbind.gen.ts";
import { PortmapperTable } from "./table.ts";

/** The members of `Node` that the portmapper uses. */
interface Server {
  readonly addresses: readonly string[];
  serve<S extends Service<object>>(service: S, handlers: Handlers<S>): void;
}

const UNIX = "unix://";

function isLocal({ address, incarnation }: Peer): boolean {
  if (incarnation !== undefined) return false;
  return address.startsWith(UNIX) || isLoopback(parseSocketAddress(address)?.host ?? "");
}

/** A UDP source address can be spoofed, so large replies to other hosts would allow amplification attacks. */
function canReceiveLargeReply(peer: Peer): boolean {
  return !peer.address.startsWith("udp:") || isLocal(peer);
}

/** Replies with `AUTH_ERROR` unless `isAllowed` accepts the peer. The handler's return value is then ignored. */
function requirePeer<T>(isAllowed: (peer: Peer) => boolean, context: Context, computeResult: () => T): T {
  return isAllowed(context.peer) ? computeResult() : (context.refuseAuth() as never);
}

/** RFC 1833 takes the transport of a lookup from the call itself, and not from its argument. */
function applyCallerNetid(request: rpcb, { address }: Peer): rpcb {
  return {
    ...request,
    r_netid: address.startsWith(UNIX) ? "local" : (parseSocketAddress(address)?.netid ?? request.r_netid),
  };
}

/**
 * Returns the entry's address, with a wildcard host replaced. `request.r_addr` is the address that the caller
 * dialled.
 */
function resolveEntryAddress(entry: rpcb | undefined, request: rpcb, peer: Peer): string {
  const bound = parseUniversalAddress(entry?.r_addr ?? "");
  const caller = parseSocketAddress(peer.address);
  if (!bound || !caller || !isWildcard(bound.host)) return entry?.r_addr ?? "";
  const dialled = parseUniversalAddress(request.r_addr)?.host;
  const isDialledUsable = dialled && !isWildcard(dialled) && isIPv6(dialled) === isIPv6(bound.host);
  const host = isDialledUsable ? dialled : (findLocalAddress(caller.host) ?? bound.host);
  return formatUniversalAddress({ host, port: bound.port });
}

function getNetconfig(netid: string): Omit<rpcb_entry, "r_maddr"> {
  const protocol = parseProtocol(netid);
  return {
    r_nc_netid: netid,
    r_nc_semantics: protocol === "udp" ? NC_TPI_CLTS : NC_TPI_COTS_ORD,
    r_nc_protofmly: !protocol ? "loopback" : netid.endsWith("6") ? "inet6" : "inet",
    r_nc_proto: protocol ?? "-",
  };
}

function createOwnEntries(addresses: readonly string[]): rpcb[] {
  const path = addresses.find((address) => address.startsWith(UNIX))?.slice(UNIX.length);
  return [
    ...[RPCB_V4, RPCB_V3].flatMap((service) => [
      ...createServiceEntries(service, addresses),
      ...(path ? [createEntry(service, "local", path)] : []),
    ]),
    ...createServiceEntries(PMAP_V2, addresses).filter(toVersion2),
  ];
}

function createRpcbindHandlers(table: PortmapperTable): Handlers<typeof RPCB_V4> {
  return {
    SET: (entry, context) => requirePeer(isLocal, context, () => table.set(entry)),
    UNSET: (entry, context) => requirePeer(isLocal, context, () => table.unset(entry)),
    GETADDR: (request, { peer }) =>
      resolveEntryAddress(table.findNearest(applyCallerNetid(request, peer)), request, peer),
    GETVERSADDR: (request, { peer }) =>
      resolveEntryAddress(table.find(applyCallerNetid(request, peer)), request, peer),
    DUMP: (context) =>
      requirePeer(canReceiveLargeReply, context, () => table.entries.map((map) => ({ map }))),
    GETADDRLIST: (request, context) =>
      requirePeer(canReceiveLargeReply, context, () => {
        const family = getNetconfig(applyCallerNetid(request, context.peer).r_netid).r_nc_protofmly;
        return table.entries
          .filter((entry) => isSameService(entry, request))
          .map((entry) => ({
            r_maddr: resolveEntryAddress(entry, request, context.peer),
            ...getNetconfig(entry.r_netid),
          }))
          .flatMap((map) => (map.r_nc_protofmly === family ? { map } : []));
      }),
    GETTIME: () => Math.floor(Date.now() / 1000),
    CALLIT() {},
  };
}

function createPortmapHandlers(table: PortmapperTable): Handlers<typeof PMAP_V2> {
  return {
    PMAP_SET: (map, context) =>
      requirePeer(isLocal, context, () => {
        const entry = fromVersion2(map);
        return !!parseProtocol(entry.r_netid) && table.set(entry);
      }),
    PMAP_UNSET: (map, context) =>
      requirePeer(isLocal, context, () =>
        ["tcp", "udp"].map((r_netid) => table.unset({ ...fromVersion2(map), r_netid })).includes(true),
      ),
    PMAP_GETPORT: (map) =>
      parseUniversalAddress(table.findNearest(fromVersion2(map))?.r_addr ?? "")?.port ?? 0,
    PMAP_DUMP: (context) =>
      requirePeer(canReceiveLargeReply, context, () =>
        table.entries.flatMap((entry) => toVersion2(entry) ?? []).map((map) => ({ map })),
      ),
    CALLIT() {},
  };
}

/**
 * Serves portmapper versions 2, 3 and 4 on `node`, for a machine that has no rpcbind. It accepts changes only from
 * loopback and Unix sockets, and does not relay calls. Throws if `node` already serves one of those versions.
 */
export function servePortmapper(node: Server): void {
  const table = new PortmapperTable(createOwnEntries(node.addresses));
  const rpcbind = createRpcbindHandlers(table);
  node.serve(PMAP_V2, createPortmapHandlers(table));
  node.serve(RPCB_V3, rpcbind);
  node.serve(RPCB_V4, rpcbind);
}
