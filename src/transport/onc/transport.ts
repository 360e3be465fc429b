import type { Socket } from "node:net";
import type {
  Link,
  LinkOwner,
  Listener,
  ProgramVersion,
  Transport,
  TransportContext,
} from "../../ics/common/transport.ts";
import { formatAddress, parseHostPort } from "../address.ts";
import { SecurityHolder } from "../security.ts";
import type { Connect } from "../stream/connection.ts";
import { DatagramLink } from "./datagram/link.ts";
import { DatagramListener } from "./datagram/listener.ts";
import { ServerSockets } from "./datagram/server-sockets.ts";
import { type ClientSockets, closeClientSockets, openClientSockets } from "./datagram/sockets.ts";
import { createGssLink } from "./gss/lazy-link.ts";
import { openWithReservedPort } from "./reserved-port.ts";
import { listenForStreams, openStream, resolvePreferredIp } from "./sockets.ts";
import { inheritedTransport } from "./stream/inherited.ts";
import { StreamLink } from "./stream/link.ts";
import { unixTransport } from "./stream/unix.ts";

interface Endpoint {
  readonly host: string;
  readonly port: number;
}

interface OncOptions {
  /** Looks up the endpoint of `service`, for an address without a port. */
  readonly findPort?: (
    protocol: "tcp" | "udp",
    host: string,
    service: ProgramVersion,
    signal: AbortSignal,
  ) => Promise<Endpoint>;
  /**
   * Whether to bind a source port below 1024 if the process has the privilege. Read on each connection. Default
   * true.
   */
  readonly reservedPort?: boolean;
  /** Whether `tcp://`, `tls://` and `udp://` listeners set `SO_REUSEPORT`. Default false. */
  readonly reusePort?: boolean;
  /** The certificates for `tls://`. */
  readonly security?: SecurityHolder;
}

/** Creates the ONC RPC (RFC 5531) transports for `tcp://`, `tls://`, `udp://`, `unix://` and `fd://`. */
export function createOncTransports(
  options: OncOptions = {},
): Record<"tcp" | "tls" | "udp" | "unix" | "fd", Transport> {
  const { reusePort = false } = options;
  const findsServices = (address: string): boolean => parseHostPort(address).port === undefined;
  const checkAddress = (address: string): void => {
    const { port } = parseHostPort(address);
    if (port === 0 || (port === undefined && !options.findPort))
      throw new TypeError(`address ${address} has no port: expected a port from 1 to 65535`);
  };

  async function openEndpoint<T>(
    [protocol, address, service]: ["tcp" | "udp", string, ProgramVersion | undefined],
    signal: AbortSignal,
    openSocket: (remote: Endpoint, localPort: number) => Promise<T>,
  ): Promise<T> {
    const { host, port } = parseHostPort(address);
    const remote = port
      ? { host, port }
      : ((await options.findPort?.(protocol, host, service as ProgramVersion, signal)) as Endpoint);
    if (options.reservedPort === false) return openSocket(remote, 0);
    return openWithReservedPort(remote.port, (localPort) => openSocket(remote, localPort));
  }

  const tcp: Transport = {
    protectLink: createGssLink,
    checkAddress: checkAddress,
    hasPortPerService: findsServices,
    link(address: string, owner: LinkOwner, context: TransportContext, service?: ProgramVersion): Link {
      const connectSocket: Connect = (onread, signal) =>
        openEndpoint(["tcp", address, service], signal, (remote, localPort) =>
          openStream({ ...remote, localPort, onread }, signal),
        );
      return new StreamLink(address, connectSocket, owner, context);
    },
    async listen(address: string, context: TransportContext): Promise<Listener> {
      const { host, port = 0 } = parseHostPort(address);
      return listenForStreams(
        context,
        { host, port, reusePort },
        (bound) => formatAddress("tcp", host, bound.port),
        (socket) => formatAddress("tcp", socket.remoteAddress, socket.remotePort),
      );
    },
  };

  const { security = new SecurityHolder() } = options;
  const tls: Transport = {
    protectLink: createGssLink,
    checkAddress: checkAddress,
    hasPortPerService: findsServices,
    link(address: string, owner: LinkOwner, context: TransportContext, service?: ProgramVersion): Link {
      // Node does not support `onread` on a TLS socket that wraps another socket.
      const connectSocket: Connect = (_onread, signal) =>
        openEndpoint(["tcp", address, service], signal, (remote, localPort) =>
          openStream({ ...remote, localPort }, signal),
        );
      return new StreamLink(address, connectSocket, owner, context, async (openSocket, request) =>
        (await import("./tls/client.ts")).connectWithTls(
          openSocket as () => Promise<Socket>,
          security,
          request,
        ),
      );
    },
    listen: async (address, context) =>
      (await import("./tls/listener.ts")).listenWithTls(address, context, security, reusePort),
  };

  const udp: Transport = {
    protectLink: createGssLink,
    checkAddress: checkAddress,
    hasPortPerService: findsServices,
    link(address: string, owner: LinkOwner, context: TransportContext, service?: ProgramVersion): Link {
      const connectSocket = async (signal: AbortSignal): Promise<ClientSockets> => {
        const sockets = await openEndpoint(["udp", address, service], signal, async (remote, port) =>
          openClientSockets(await resolvePreferredIp(remote.host), remote.port, port),
        );
        if (signal.aborted) closeClientSockets(sockets);
        signal.throwIfAborted();
        return sockets;
      };
      return new DatagramLink(address, connectSocket, owner, context);
    },
    async listen(address: string, context: TransportContext): Promise<Listener> {
      const { host, port = 0 } = parseHostPort(address);
      const sockets = await ServerSockets.bind(await resolvePreferredIp(host), port, reusePort);
      return new DatagramListener(context, formatAddress("udp", host, sockets.port), sockets);
    },
  };

  return { tcp, tls, udp, unix: unixTransport, fd: inheritedTransport };
}
