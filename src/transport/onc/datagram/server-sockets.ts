import type { RemoteInfo, Socket } from "node:dgram";
import { loadOs } from "../../../util/builtins.ts";
import { getMonotonicMs } from "../../../util/clock.ts";
import { bindSocket, CAN_SHARE_PORT, claimPort, isUdpDualStack } from "./sockets.ts";

const POLL_INTERVAL_MS = 1000;
/** A datagram on the wildcard socket may be for a new address, and causes a scan at most this often. */
const MIN_SCAN_INTERVAL_MS = 100;
const MAX_ADDRESS_SOCKETS = 1024;

/** The source and destination of a received datagram. */
export interface DatagramPath {
  readonly sender: RemoteInfo;
  /** The local address of the receiving socket. */
  readonly localAddress: string;
}

interface DatagramHandler {
  onDatagram(datagram: Buffer, path: DatagramPath): void;
  onError(error: unknown): void;
}

/**
 * The sockets of one UDP listener. A wildcard listener also binds each local address, so that a reply's source
 * is the address that the call was sent to.
 */
export class ServerSockets {
  readonly port: number;
  /** True if other processes may bind the port too. */
  readonly isShared: boolean;
  private readonly primary: Socket;
  private readonly ip: string;
  private readonly isWildcard: boolean;
  private readonly isDualStack: boolean;
  private readonly byAddress = new Map<string, Socket>();
  private handler: DatagramHandler | undefined;
  private timer: NodeJS.Timeout | undefined;
  private scannedAt = 0;
  private hasScanFailed = false;

  static async bind(ip: string, port: number, isShared = false): Promise<ServerSockets> {
    // Bind a probe socket so that the kernel normalises notations such as `0::0`.
    const probe = bindSocket(ip, 0);
    const isWildcard = CAN_SHARE_PORT && ["0.0.0.0", "::"].includes(probe.address().address);
    probe.close();
    // With `SO_REUSEPORT`, port 0 could select a port that an unrelated socket of this user has.
    const shouldClaim = isShared ? port === 0 && CAN_SHARE_PORT : isWildcard;
    const primary = shouldClaim ? await claimPort(ip, port) : bindSocket(ip, port, isShared);
    return new ServerSockets(primary, isWildcard, isShared);
  }

  private constructor(primary: Socket, isWildcard: boolean, isShared: boolean) {
    this.isShared = isShared;
    this.primary = primary;
    this.isWildcard = isWildcard;
    ({ address: this.ip, port: this.port } = primary.address());
    this.isDualStack = this.ip === "::" && isUdpDualStack();
  }

  start(handler: DatagramHandler): void {
    this.handler = handler;
    this.attachHandler(this.primary, this.ip);
    if (!this.isWildcard) return;
    this.scanAddresses();
    this.timer = setInterval(() => this.scanAddresses(), POLL_INTERVAL_MS).unref();
    this.primary.prependListener("message", () => {
      if (getMonotonicMs() - this.scannedAt >= MIN_SCAN_INTERVAL_MS) this.scanAddresses();
    });
  }

  send(reply: Uint8Array, { sender, localAddress }: DatagramPath, onSent: () => void): void {
    (this.byAddress.get(localAddress) ?? this.primary).send(reply, sender.port, sender.address, onSent);
  }

  close(): void {
    clearInterval(this.timer);
    for (const socket of [this.primary, ...this.byAddress.values()]) socket.close();
  }

  private attachHandler(socket: Socket, localAddress: string): Socket {
    const { onDatagram, onError } = this.handler as DatagramHandler;
    return socket
      .on("message", (datagram, sender) => onDatagram(datagram, { sender, localAddress }))
      .on("error", onError);
  }

  /** IPv4 addresses are mapped for `::`, so that a client has one address whichever socket receives its call. */
  private listAddresses(): string[] {
    return Object.entries(loadOs().networkInterfaces()).flatMap(([name, addresses = []]) =>
      addresses.flatMap(({ address, family, scopeid }) => {
        if (this.ip !== "::") return family === "IPv4" ? address : [];
        if (family === "IPv4") return this.isDualStack ? `::ffff:${address}` : [];
        return scopeid ? `${address}%${name}` : address;
      }),
    );
  }

  private scanAddresses(): void {
    this.scannedAt = getMonotonicMs();
    try {
      const addresses = new Set(this.listAddresses());
      for (const [address, socket] of this.byAddress) {
        if (addresses.has(address)) continue;
        this.byAddress.delete(address);
        socket.close();
      }
      for (const address of addresses) if (!this.byAddress.has(address)) this.addSocket(address);
      this.hasScanFailed = false;
    } catch (cause) {
      const message = "cannot bind every local address, so some replies may have another source address";
      if (!this.hasScanFailed) this.handler?.onError(new Error(message, { cause }));
      this.hasScanFailed = true;
    }
  }

  private addSocket(address: string): void {
    if (this.byAddress.size >= MAX_ADDRESS_SOCKETS)
      throw new RangeError(`the host has more than ${MAX_ADDRESS_SOCKETS} addresses`);
    try {
      this.byAddress.set(address, this.attachHandler(bindSocket(address, this.port, true), address));
    } catch (error) {
      // An IPv6 address cannot be bound during duplicate address detection. The next scan retries it.
      if ((error as NodeJS.ErrnoException).code !== "EADDRNOTAVAIL") throw error;
    }
  }
}
