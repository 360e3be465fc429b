import { createNotRunFailure, RpcError } from "../ics/common/errors.ts";
import type { ProgramVersion } from "../ics/common/transport.ts";
import type { Ics } from "../ics/engine.ts";
import { formatAddress, parseHostPort } from "../transport/address.ts";
import { resolvePreferredIp } from "../transport/onc/sockets.ts";
import { loadDns } from "../util/builtins.ts";
import { callRpcbind } from "./client.ts";
import {
  createServiceEntries,
  isSameService,
  parseSocketAddress,
  RPCBIND_SOCKET,
  toVersion2,
} from "./entries.ts";
import { PMAP_PORT, RPCBPROG, type rpcb } from "./rpcbind.gen.ts";
import { hasSameEntries, isPortFree } from "./shared-ports.ts";

/** rpcbind treats a loopback caller as privileged only if its source port is reserved. */
const LOCAL_CALL_OPTIONS = { timeoutMs: 5000, reservedPort: true };

function isNodeDown(error: unknown): error is RpcError {
  return error instanceof RpcError && error.code === "NODE_DOWN";
}

function createRejectionError({ r_prog, r_vers, r_netid }: rpcb): Error {
  return new Error(
    `rpcbind rejected program ${r_prog} version ${r_vers} on ${r_netid}: another user owns the entry, or the table is full`,
  );
}

/** Replaces the host name in a listener's address with its bound IP address. A UDP listener prefers IPv4. */
async function resolveNumericAddress(address: string): Promise<string> {
  const [scheme] = address.split(":");
  const { host, port } = parseHostPort(address);
  const ip = scheme === "udp" ? await resolvePreferredIp(host) : (await loadDns().lookup(host)).address;
  return formatAddress(scheme, ip, port);
}

/** Replaces any existing registrations of one service with `entries`. */
function replaceEntries(
  rpcbindAddress: string,
  entries: readonly rpcb[],
  hasSharedPorts: boolean,
): Promise<void> {
  return callRpcbind(rpcbindAddress, LOCAL_CALL_OPTIONS, {
    async callRpcbind({ DUMP, SET, UNSET }) {
      if (hasSharedPorts) {
        // A lookup between UNSET and SET would fail, although the previous process still serves.
        const table = (await DUMP()).map(({ map }) => map);
        if (hasSameEntries(table, entries)) return;
      }
      await UNSET({ ...entries[0], r_netid: "", r_addr: "" });
      for (const entry of entries) if (!(await SET(entry))) throw createRejectionError(entry);
      // A portmapper that reads every version as 2 accepts that SET, but its list does not decode.
      await DUMP();
    },
    async callPortmap({ PMAP_SET, PMAP_UNSET }) {
      if (!entries.some(toVersion2))
        throw new Error(`the portmapper at ${rpcbindAddress} supports only IPv4 addresses`);
      await PMAP_UNSET({ prog: entries[0].r_prog, vers: entries[0].r_vers, prot: 0, port: 0 });
      for (const entry of entries) {
        const map = toVersion2(entry);
        if (map && !(await PMAP_SET(map))) throw createRejectionError(entry);
      }
    },
  });
}

/** Removes `entries`, except those that another server has since replaced. */
function removeEntries(rpcbindAddress: string, entries: readonly rpcb[]): Promise<void> {
  return callRpcbind(rpcbindAddress, LOCAL_CALL_OPTIONS, {
    async callRpcbind({ DUMP, UNSET }) {
      for (const { map } of await DUMP()) {
        const isOwnEntry = (entry: rpcb): boolean =>
          isSameService(entry, map) && entry.r_netid === map.r_netid && entry.r_addr === map.r_addr;
        if (entries.some(isOwnEntry)) await UNSET(map);
      }
    },
    async callPortmap({ PMAP_DUMP, PMAP_UNSET }) {
      const registered = (await PMAP_DUMP()).map(({ map }) => map);
      const ownMappings = entries.flatMap((entry) => toVersion2(entry) ?? []);
      for (const own of ownMappings) {
        const service = registered.filter(({ prog, vers }) => prog === own.prog && vers === own.vers);
        // Version 2 removes both protocols at once.
        const isOwnEntry = service.every(({ prot, port }) =>
          ownMappings.some((map) => map.prot === prot && map.port === port),
        );
        if (isOwnEntry) await PMAP_UNSET(own);
      }
    },
  });
}

/** Registers a node's services with the local rpcbind, and unregisters them when the node closes. */
export class Registrar {
  readonly #ics: Ics;
  readonly #addresses: readonly string[];
  readonly #rpcbindAddresses: readonly string[];
  /** Keyed by rpcbind address, since an entry can be removed only over the transport that registered it. */
  readonly #entries = new Map<string, rpcb[]>();
  readonly #hasSharedPorts: boolean;
  #lastRegistration: Promise<unknown> = Promise.resolve();

  /** With `hasSharedPorts`, the node unregisters after it has closed, and only the ports that no process holds. */
  constructor(ics: Ics, addresses: readonly string[], rpcbindPort: number, hasSharedPorts = false) {
    this.#hasSharedPorts = hasSharedPorts;
    this.#ics = ics;
    this.#addresses = addresses.filter(parseSocketAddress);
    const loopback = ["127.0.0.1", "::1"].map((host) => formatAddress("tcp", host, rpcbindPort));
    this.#rpcbindAddresses = rpcbindPort === PMAP_PORT ? [RPCBIND_SOCKET, ...loopback] : loopback;
    const unregisterEntries = (): Promise<void> =>
      this.#lastRegistration.then(() => this.#unregisterEntries());
    if (hasSharedPorts) ics.onClosed(unregisterEntries);
    else ics.onClose(unregisterEntries);
  }

  /** An empty `services` registers every service of the node. */
  async register(services: readonly ProgramVersion[]): Promise<void> {
    if (!this.#ics.isOpen) throw new RpcError("register()", createNotRunFailure("CLOSED"));
    const requested = services.length > 0 ? services : this.#ics.services;
    const registrable = requested.filter(({ program }) => program !== RPCBPROG);
    if (registrable.length === 0)
      throw new Error("register(): this node has no services: call serve() or forward() first");
    if (this.#addresses.length === 0)
      throw new Error("register(): this node listens on no tcp://, tls:// or udp:// address");
    const done = this.#lastRegistration.then(async () => {
      const addresses = await Promise.all(this.#addresses.map(resolveNumericAddress));
      for (const service of registrable)
        await this.#registerEntries(createServiceEntries(service, addresses));
    });
    this.#lastRegistration = done.catch(() => {});
    await done;
  }

  /** Removes this node's entries for `service`. Those of a shared port stay, since another process may serve it. */
  async unregister({ program, version }: ProgramVersion): Promise<void> {
    const isRemoved = ({ r_prog, r_vers }: rpcb): boolean => r_prog === program && r_vers === version;
    this.#lastRegistration = this.#lastRegistration.then(() => this.#unregisterEntries(isRemoved));
    await this.#lastRegistration;
  }

  async #registerEntries(entries: readonly rpcb[]): Promise<void> {
    let cause: RpcError | undefined;
    for (const rpcbindAddress of this.#rpcbindAddresses) {
      const before = this.#entries.get(rpcbindAddress) ?? [];
      // Recorded before the request, since a failed request may have registered some of the entries.
      this.#entries.set(rpcbindAddress, [
        ...before.filter((entry) => !isSameService(entry, entries[0])),
        ...entries,
      ]);
      try {
        return await replaceEntries(rpcbindAddress, entries, this.#hasSharedPorts);
      } catch (error) {
        if (!isNodeDown(error)) throw error;
        if (!error.mayHaveRun) this.#entries.set(rpcbindAddress, before);
        cause ??= error;
      }
    }
    const reason = `no rpcbind is reachable at ${this.#rpcbindAddresses.join(" or ")}: start rpcbind, or 'icsctl portmap'`;
    throw new RpcError("register()", createNotRunFailure("NODE_DOWN", reason, cause));
  }

  async #unregisterEntries(isRemoved: (entry: rpcb) => boolean = () => true): Promise<void> {
    for (const [rpcbindAddress, ownEntries] of this.#entries) {
      const entries = ownEntries.filter(
        (entry) => isRemoved(entry) && (!this.#hasSharedPorts || isPortFree(entry)),
      );
      this.#entries.set(
        rpcbindAddress,
        ownEntries.filter((entry) => !entries.includes(entry)),
      );
      if (entries.length === 0) continue;
      await removeEntries(rpcbindAddress, entries).catch((error) => {
        if (!isNodeDown(error)) this.#ics.events.reportFault("unregistering from rpcbind", error);
      });
    }
  }
}
