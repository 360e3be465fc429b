import { isIPv6 } from "node:net";
import { createNotRunFailure, RpcError } from "../ics/common/errors.ts";
import type { ProgramVersion } from "../ics/common/transport.ts";
import { formatAddress } from "../transport/address.ts";
import { loadDns } from "../util/builtins.ts";
import { getErrorMessage } from "../util/text.ts";
import { callRpcbind } from "./client.ts";
import {
  createEntry,
  type Endpoint,
  formatUniversalAddress,
  getNetid,
  isPort,
  PROTOCOL_NUMBERS,
  type Protocol,
  parseUniversalAddress,
} from "./entries.ts";

const MAX_HOST_ADDRESSES = 16;

/** Returns the registered port, or 0. The host in the reply is ignored: it is often a wildcard, or behind a NAT. */
function requestPort(
  protocol: Protocol,
  rpcbindEndpoint: Endpoint,
  service: ProgramVersion,
  signal: AbortSignal,
): Promise<number> {
  const { program: prog, version: vers } = service;
  return callRpcbind(
    formatAddress(protocol, rpcbindEndpoint.host, rpcbindEndpoint.port),
    { signal },
    {
      async callRpcbind({ GETADDR }) {
        const address = await GETADDR(
          createEntry(
            service,
            getNetid(protocol, rpcbindEndpoint.host),
            formatUniversalAddress(rpcbindEndpoint),
          ),
        );
        const port = address === "" ? 0 : parseUniversalAddress(address)?.port;
        if (port === undefined)
          throw new Error(`GETADDR returned the invalid address ${JSON.stringify(address.slice(0, 80))}`);
        return port;
      },
      // Version 2 reads the length of `r_netid` as the protocol, and its port 0 decodes as an empty address.
      isAmbiguous: (port) => port === 0 && !isIPv6(rpcbindEndpoint.host),
      async callPortmap({ PMAP_GETPORT }) {
        const port = await PMAP_GETPORT({ prog, vers, prot: PROTOCOL_NUMBERS[protocol], port: 0 });
        if (port !== 0 && !isPort(port)) throw new Error(`GETPORT returned the invalid port ${port}`);
        return port;
      },
    },
  );
}

/** Looks up the port of `service` in the rpcbind of `host`. Rejects with `PROG_UNAVAIL` or `NODE_DOWN`. */
export async function findPort(
  rpcbindPort: number,
  protocol: Protocol,
  host: string,
  service: ProgramVersion,
  signal: AbortSignal,
): Promise<Endpoint> {
  signal.throwIfAborted();
  const rpcbindAddress = formatAddress(protocol, host, rpcbindPort);
  const subject = `program ${service.program} version ${service.version}`;
  const settled = new AbortController();
  const cancelRequests = (): void => settled.abort();
  signal.addEventListener("abort", cancelRequests);
  let isUnregistered = false;
  try {
    const addresses = await loadDns().lookup(host, { all: true });
    // Query all addresses concurrently, since one that drops packets would consume the call's timeout.
    return await Promise.any(
      addresses.slice(0, MAX_HOST_ADDRESSES).map(async ({ address }) => {
        const port = await requestPort(
          protocol,
          { host: address, port: rpcbindPort },
          service,
          settled.signal,
        );
        if (port !== 0) return { host: address, port };
        isUnregistered = true;
        throw new Error("not registered");
      }),
    );
  } catch (error) {
    if (isUnregistered) {
      throw new RpcError(
        subject,
        createNotRunFailure("PROG_UNAVAIL", `${subject} is not registered with rpcbind at ${rpcbindAddress}`),
      );
    }
    const cause = error instanceof AggregateError ? error.errors[0] : error;
    const reason = cause instanceof RpcError ? cause.reason : getErrorMessage(cause);
    throw new RpcError(
      subject,
      createNotRunFailure("NODE_DOWN", `cannot query rpcbind at ${rpcbindAddress}: ${reason}`, cause),
    );
  } finally {
    signal.removeEventListener("abort", cancelRequests);
    cancelRequests();
  }
}
