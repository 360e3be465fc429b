import { isIPv6 } from "node:net";
import { isSameService, parseProtocol, parseUniversalAddress } from "./entries.ts";
import { RPCBPROG, type rpcb } from "./rpcbind.gen.ts";

const MAX_ENTRIES = 4096;
const MAX_NETID_LENGTH = 32;
const MAX_ADDRESS_LENGTH = 128;

function isWellFormed({ r_netid, r_addr }: rpcb): boolean {
  if (!r_netid || !r_addr || r_netid.length > MAX_NETID_LENGTH || r_addr.length > MAX_ADDRESS_LENGTH)
    return false;
  if (!parseProtocol(r_netid)) return true;
  const endpoint = parseUniversalAddress(r_addr);
  return !!endpoint?.port && isIPv6(endpoint.host) === r_netid.endsWith("6");
}

/** The entries of the embedded portmapper. The entries for the portmapper itself are read-only. */
export class PortmapperTable {
  #entries: rpcb[];

  constructor(ownEntries: readonly rpcb[]) {
    this.#entries = [...ownEntries];
  }

  get entries(): readonly rpcb[] {
    return this.#entries;
  }

  find(query: rpcb): rpcb | undefined {
    return this.#entries.find((entry) => isSameService(entry, query) && entry.r_netid === query.r_netid);
  }

  /** Falls back to another version of the program, whose server then replies with its supported versions. */
  findNearest(query: rpcb): rpcb | undefined {
    return (
      this.find(query) ??
      this.#entries.find(({ r_prog, r_netid }) => r_prog === query.r_prog && r_netid === query.r_netid)
    );
  }

  set(entry: rpcb): boolean {
    const existing = this.find(entry);
    if (existing) return existing.r_addr === entry.r_addr;
    if (entry.r_prog === RPCBPROG || this.#entries.length >= MAX_ENTRIES || !isWellFormed(entry))
      return false;
    // Node has no API for the credentials of a Unix socket's peer.
    this.#entries.push({ ...entry, r_owner: "unknown" });
    return true;
  }

  /**
   * An empty netid matches all netids. As in rpcbind, returns false only for a read-only entry, not an absent one.
   */
  unset(query: rpcb): boolean {
    if (query.r_prog === RPCBPROG) return false;
    this.#entries = this.#entries.filter(
      (entry) => !(isSameService(entry, query) && (query.r_netid === "" || query.r_netid === entry.r_netid)),
    );
    return true;
  }
}
