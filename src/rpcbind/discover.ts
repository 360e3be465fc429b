import type { Socket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { createNotRunFailure, RpcError } from "../ics/common/errors.ts";
import type { ProgramVersion } from "../ics/common/transport.ts";
import { formatAddress } from "../transport/address.ts";
import { getCallHeaderBytes, readReply, writeCallHeader } from "../transport/onc/messages.ts";
import { loadCrypto, loadDgram } from "../util/builtins.ts";
import { getErrorMessage } from "../util/text.ts";
import {
  checkArrayOption,
  checkOptionNames,
  checkService,
  type OptionNames,
} from "../util/validate-options.ts";
import { checkRpcbindPort, isPort, PROTOCOL_NUMBERS, type Protocol } from "./entries.ts";
import { getBroadcastAddresses } from "./interfaces.ts";
import { PMAP_V2, xdr_pmap } from "./rpcbind.gen.ts";

const SEND_COUNT = 3;
const MAX_RESPONSE_COUNT = 4096;
const MAX_TIMEOUT_MS = 60_000;

/** The options of `discover`. */
export interface DiscoverOptions {
  /** The protocol of the servers to find. Default `tcp`. */
  readonly protocol?: Protocol | undefined;
  /** The IPv4 addresses to send to. Defaults to the broadcast address of each network of this machine. */
  readonly addresses?: readonly string[] | undefined;
  /** How long to collect responses. Default 1 s, and at most 60 s. */
  readonly timeoutMs?: number | undefined;
  /** The port of rpcbind. Default 111. */
  readonly rpcbindPort?: number | undefined;
  /** Cancels the discovery. */
  readonly signal?: AbortSignal | undefined;
}

const OPTIONS: OptionNames<DiscoverOptions> = {
  protocol: true,
  addresses: true,
  timeoutMs: true,
  rpcbindPort: true,
  signal: true,
};

function encodeRequest(xid: number, service: ProgramVersion, protocol: Protocol): Uint8Array {
  const operation = { ...PMAP_V2, number: PMAP_V2.procedures.PMAP_GETPORT.number };
  const call = { xid, operation, credential: undefined };
  const header = new Uint8Array(getCallHeaderBytes(call));
  writeCallHeader(new DataView(header.buffer), 0, call);
  const map = { prog: service.program, vers: service.version, prot: PROTOCOL_NUMBERS[protocol], port: 0 };
  return Buffer.concat([header, xdr_pmap.encode(map)]);
}

/** Returns the port in a reply to `xid`, or 0 if `bytes` is not such a reply. */
function parsePortResponse(bytes: Uint8Array, xid: number): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let port = 0;
  try {
    readReply(
      { bytes, view, start: 0, end: bytes.length, retainable: true },
      {
        replied(replyXid, body) {
          if (replyXid === xid) port = view.getUint32(body.start);
        },
        refused() {},
      },
    );
  } catch {
    // Any host can send a malformed datagram, which must not discard the valid responses.
  }
  return port;
}

/** Throws only if every send fails, since one interface may be down. */
async function sendToAll(
  socket: Socket,
  request: Uint8Array,
  port: number,
  addresses: readonly string[],
): Promise<void> {
  const errors = await Promise.all(
    addresses.map((address) => new Promise((resolve) => socket.send(request, port, address, resolve))),
  );
  if (errors.every(Boolean))
    throw errors[0] ?? new Error("no IPv4 address to send to: set the option 'addresses'");
}

/**
 * Returns the addresses of the servers of `service` on the local networks, in order of response. It broadcasts a
 * port lookup, since rpcbind disables CALLIT by default. Rejects with a `TypeError` or `RangeError` for an invalid
 * option, with `CANCELLED` if `options.signal` aborts, and with `NODE_DOWN` if no request can be sent.
 */
export async function discover(service: ProgramVersion, options: DiscoverOptions = {}): Promise<string[]> {
  checkService(service);
  checkOptionNames("option", options, OPTIONS);
  const { protocol = "tcp", addresses = getBroadcastAddresses(), timeoutMs = 1000, signal } = options;
  checkArrayOption("addresses", addresses);
  const rpcbindPort = checkRpcbindPort(options.rpcbindPort);
  if (!(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
    throw new RangeError(
      `discover(): timeoutMs must be above 0 and at most ${MAX_TIMEOUT_MS}, not ${timeoutMs}`,
    );
  }
  if (!Object.hasOwn(PROTOCOL_NUMBERS, protocol))
    throw new TypeError(`discover(): protocol must be tcp or udp, not ${protocol}`);
  const xid = loadCrypto().randomInt(2 ** 31);
  const request = encodeRequest(xid, service, protocol);
  const found = new Map<string, string>();
  const socket = loadDgram().createSocket("udp4", (bytes, { address }) => {
    const port = parsePortResponse(bytes, xid);
    if (isPort(port) && found.size < MAX_RESPONSE_COUNT)
      found.set(address, formatAddress(protocol, address, port));
  });
  // A receive error loses one response, which is equivalent to packet loss.
  socket.on("error", () => {});
  try {
    await once(socket.bind({ port: 0, exclusive: true }), "listening", { signal });
    socket.setBroadcast(true);
    for (let sendCount = 0; sendCount < SEND_COUNT; sendCount++) {
      await sendToAll(socket, request, rpcbindPort, addresses);
      await sleep(timeoutMs / SEND_COUNT, undefined, { signal });
    }
    return [...found.values()];
  } catch (error) {
    throw new RpcError(
      "discover()",
      signal?.aborted
        ? createNotRunFailure("CANCELLED")
        : createNotRunFailure("NODE_DOWN", getErrorMessage(error), error),
    );
  } finally {
    socket.close();
  }
}
