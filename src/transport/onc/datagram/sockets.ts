/** Binds UDP sockets. Node has neither `IP_PKTINFO` nor `IP_RECVERR`, so several sockets on one port replace them. */
import type { Socket, SocketOptions } from "node:dgram";
import { createServer, isIPv6 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { loadDgram } from "../../../util/builtins.ts";

/** Linux delivers to the most specific socket of a port, and lets only one user's sockets share it. */
export const CAN_SHARE_PORT = process.platform === "linux";
/** The kernel caps this at `net.core.rmem_max`. */
const RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024;
const LOCK_WAIT_MS = 200;

/** Every address here is numeric. Node's default would validate it, and defer each send by a tick. */
const skipLookup: SocketOptions["lookup"] = (address, _options, callback) => callback(null, address, 0);

/** `reusePort` is for a port from `claimPort`, or one that the user shares. `node:cluster` does not share the socket. */
export function bindSocket(address: string, port: number, reusePort = false): Socket {
  const socket = loadDgram().createSocket({
    type: isIPv6(address) ? "udp6" : "udp4",
    reusePort,
    lookup: skipLookup,
  });
  try {
    socket.bindSync({ address, port });
    socket.setRecvBufferSize(RECEIVE_BUFFER_BYTES);
    return socket;
  } catch (error) {
    socket.close();
    throw error;
  }
}

/** Binds a port that no other socket has, or rejects with EADDRINUSE. With `CAN_SHARE_PORT`, more sockets may join. */
export async function claimPort(address: string, requestedPort: number): Promise<Socket> {
  const probe = bindSocket(address, requestedPort);
  if (!CAN_SHARE_PORT) return probe;
  const { port } = probe.address();
  // The port is free between the two binds. A process whose probe succeeds in that interval finds this abstract
  // socket bound, and keeps its probe open until the second bind of the lock's owner has failed.
  const lock = createServer().on("error", () => {});
  try {
    if (!lock.listen({ path: `\0ics-rpc/udp/${port}`, exclusive: true }).listening) await sleep(LOCK_WAIT_MS);
    probe.close();
    return bindSocket(address, port, true);
  } finally {
    lock.close();
  }
}

/** Whether a UDP socket on `::` receives IPv4 too. libuv leaves that to `net.ipv6.bindv6only`, unlike for TCP. */
export function isUdpDualStack(): boolean {
  try {
    bindSocket("::ffff:0.0.0.0", 0).close();
    return true;
  } catch {
    return false;
  }
}

/** The sockets of one link, which have the same local port. */
export interface ClientSockets {
  /** Sends the calls. Only a connected socket receives ECONNREFUSED when the server's port is closed. */
  readonly connected: Socket;
  /** Receives the replies that a multi-homed server sends from another address. */
  readonly unconnected: Socket | undefined;
}

export async function openClientSockets(ip: string, port: number, localPort: number): Promise<ClientSockets> {
  const wildcard = isIPv6(ip) ? "::" : "0.0.0.0";
  const connected = await claimPort(wildcard, localPort);
  try {
    connected.connectSync(port, ip);
    const unconnected = CAN_SHARE_PORT ? bindSocket(wildcard, connected.address().port, true) : undefined;
    return { connected, unconnected };
  } catch (error) {
    connected.close();
    throw error;
  }
}

export function closeClientSockets({ connected, unconnected }: ClientSockets): void {
  connected.close();
  unconnected?.close();
}
