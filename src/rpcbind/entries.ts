/** rpcbind entries, and their formats for transports (netids) and universal addresses (RFC 5665). */
import { isIP, isIPv6 } from "node:net";
import type { ProgramVersion } from "../ics/common/transport.ts";
import { parseHostPort } from "../transport/address.ts";
import { isUdpDualStack } from "../transport/onc/datagram/sockets.ts";
import { PMAP_PORT, PMAP_TCP, PMAP_UDP, type pmap, type rpcb } from "./rpcbind.gen.ts";

export type Protocol = "tcp" | "udp";

export interface Endpoint {
  /** A numeric address. */
  readonly host: string;
  readonly port: number;
}

/** The socket of this machine's rpcbind. */
export const RPCBIND_SOCKET = "unix:///var/run/rpcbind.sock";

export const PROTOCOL_NUMBERS: Readonly<Record<Protocol, number>> = { tcp: PMAP_TCP, udp: PMAP_UDP };

export function isPort(port: number): boolean {
  return Number.isInteger(port) && port > 0 && port <= 65_535;
}

/** Returns `port`, by default 111. Throws a `RangeError` if it is not a valid port. */
export function checkRpcbindPort(port: number = PMAP_PORT): number {
  if (isPort(port)) return port;
  throw new RangeError(`rpcbindPort must be an integer from 1 to 65535, not ${port}`);
}

export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}

/** Undefined for a netid other than `tcp`, `udp`, `tcp6` and `udp6`. */
export function parseProtocol(netid: string): Protocol | undefined {
  return /^(tcp|udp)6?$/.exec(netid)?.[1] as Protocol | undefined;
}

export function getNetid(protocol: Protocol, host: string): string {
  return isIPv6(host) ? `${protocol}6` : protocol;
}

/**
 * Parses a `tcp://`, `tls://` or `udp://` address, and returns undefined for any other. A host name becomes the
 * wildcard. RPC over TLS has no netid of its own, and uses that of TCP.
 */
export function parseSocketAddress(address: string): (Endpoint & { readonly netid: string }) | undefined {
  const protocol = parseProtocol(address.split(":")[0].replace(/^tls$/, "tcp"));
  if (!protocol) return undefined;
  const parts = parseHostPort(address);
  const host = isIP(parts.host) ? parts.host.replace(/^::ffff:(?=\d+\.)|%.*/gi, "") : "0.0.0.0";
  return { netid: getNetid(protocol, host), host, port: parts.port ?? 0 };
}

export function formatUniversalAddress({ host, port }: Endpoint): string {
  return `${host}.${port >>> 8}.${port & 0xff}`;
}

/** Parses `127.0.0.1.8.1` as port 2049. Returns undefined unless `address` is an IP address and two port bytes. */
export function parseUniversalAddress(address: string): Endpoint | undefined {
  const [, host = "", high, low] =
    /^([\da-f.:]{2,45})(?:%[\w.-]{1,16})?\.(\d{1,3})\.(\d{1,3})$/i.exec(address) ?? [];
  if (!isIP(host) || Number(high) > 255 || Number(low) > 255) return undefined;
  return { host, port: Number(high) * 256 + Number(low) };
}

export function createEntry({ program, version }: ProgramVersion, netid: string, address = ""): rpcb {
  return { r_prog: program, r_vers: version, r_netid: netid, r_addr: address, r_owner: "unknown" };
}

export function isSameService(left: rpcb, right: rpcb): boolean {
  return left.r_prog === right.r_prog && left.r_vers === right.r_vers;
}

/** Undefined for an entry that version 2 cannot express. */
export function toVersion2({ r_prog, r_vers, r_netid, r_addr }: rpcb): pmap | undefined {
  if (r_netid !== "tcp" && r_netid !== "udp") return undefined;
  const port = parseUniversalAddress(r_addr)?.port ?? 0;
  return { prog: r_prog, vers: r_vers, prot: PROTOCOL_NUMBERS[r_netid], port };
}

export function fromVersion2({ prog, vers, prot, port }: pmap): rpcb {
  const netid = prot === PMAP_TCP ? "tcp" : prot === PMAP_UDP ? "udp" : String(prot);
  return createEntry(
    { program: prog, version: vers },
    netid,
    formatUniversalAddress({ host: "0.0.0.0", port }),
  );
}

/** Returns one entry for each netid in `addresses`. rpcbind stores one address for each, so the first is used. */
export function createServiceEntries(service: ProgramVersion, addresses: readonly string[]): rpcb[] {
  const sockets = addresses.flatMap((address) => parseSocketAddress(address) ?? []);
  // A TCP socket on `::` always accepts IPv4 too.
  const implied = sockets
    .filter(({ host, netid }) => host === "::" && (netid === "tcp6" || isUdpDualStack()))
    .map(({ netid, port }) => ({ netid: netid.slice(0, -1), host: "0.0.0.0", port }));
  return [...sockets, ...implied]
    .filter(({ netid }, index, all) => all.findIndex((each) => each.netid === netid) === index)
    .map((socket) => createEntry(service, socket.netid, formatUniversalAddress(socket)));
}
