import { isIPv6 } from "node:net";
import type { CallOptions } from "../ics/client/call-options.ts";
import { formatAddress, parseHostPort } from "../transport/address.ts";
import { callRpcbind } from "./client.ts";
import { fromVersion2, parseProtocol, parseUniversalAddress } from "./entries.ts";
import { PMAP_PORT, type rpcb } from "./rpcbind.gen.ts";

/** One registration in an rpcbind table. */
export interface RegisteredProgram {
  readonly program: number;
  readonly version: number;
  /** The transport, such as `tcp`, `udp6` or `local`. */
  readonly netid: string;
  /** A URL, such as `tcp://0.0.0.0:2049`. An address in an unknown format is returned unchanged. */
  readonly address: string;
  readonly owner: string;
}

function formatEntryUrl({ r_netid, r_addr }: rpcb): string {
  const [protocol, endpoint] = [parseProtocol(r_netid), parseUniversalAddress(r_addr)];
  if (protocol && endpoint) return formatAddress(protocol, endpoint.host, endpoint.port);
  return /^[/@]/.test(r_addr) ? `unix://${r_addr}` : r_addr;
}

function resolveRpcbindAddress(hostOrAddress: string): string {
  const url = hostOrAddress.includes("://")
    ? hostOrAddress
    : `tcp://${isIPv6(hostOrAddress) ? `[${hostOrAddress}]` : hostOrAddress}`;
  const protocol = parseProtocol(url.split(":")[0].toLowerCase());
  if (!protocol) return url;
  const { host, port = PMAP_PORT } = parseHostPort(url);
  return formatAddress(protocol, host, port);
}

/**
 * Lists the registrations of the rpcbind at `host`, which is `HOST[:PORT]` for TCP, or an address. The port
 * defaults to 111. `options` apply to each request. Rejects with an `RpcError` if the request fails.
 */
export async function listPrograms(host: string, options: CallOptions = {}): Promise<RegisteredProgram[]> {
  const entries = await callRpcbind<rpcb[]>(resolveRpcbindAddress(host), options, {
    callRpcbind: async ({ DUMP }) => (await DUMP()).map(({ map }) => map),
    callPortmap: async ({ PMAP_DUMP }) => (await PMAP_DUMP()).map(({ map }) => fromVersion2(map)),
  });
  return entries.map((entry) => ({
    program: entry.r_prog,
    version: entry.r_vers,
    netid: entry.r_netid,
    address: formatEntryUrl(entry),
    owner: entry.r_owner,
  }));
}
