import type { X509Certificate } from "node:crypto";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { TLSSocket, Server as TlsServer } from "node:tls";
import type { Listener, TransportContext } from "../../../ics/common/transport.ts";
import { loadCrypto, loadTls } from "../../../util/builtins.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { formatAddress, parseHostPort } from "../../address.ts";
import { MAX_MISSED_HEARTBEATS } from "../../channels/heartbeat.ts";
import { findTlsReason, reportRejectedHandshake } from "../../handshake-reporter.ts";
import type { SecurityHolder, TlsSettings } from "../../security.ts";
import { bindServer } from "../../stream/bind-server.ts";
import { StreamListener } from "../stream/listener.ts";
import { ALPN_PROTOCOLS, ProbeResponder } from "./probe.ts";

function formatPeerAddress(socket: Socket): string {
  return formatAddress("tls", socket.remoteAddress, socket.remotePort);
}

/** Identifies a connection of one listener, both before and after it is wrapped in a `TLSSocket`. */
function getConnectionKey(socket: Socket): string {
  return `${socket.localAddress} ${formatPeerAddress(socket)}`;
}

/** Node's client sends no alert when it rejects a certificate, so the cause is inferred from the name in SNI. */
function describeClientClose({ servername }: TLSSocket, certificate: X509Certificate): string {
  const names = certificate.subjectAltName ?? certificate.subject;
  const cause =
    servername && /^[\w.-]{1,253}$/.test(servername) && !certificate.checkHost(servername)
      ? `it requested the name ${servername}, but 'tls.cert' is for ${names}`
      : `unless it cancelled its call, it may not trust the issuer of 'tls.cert' (${certificate.issuer}), or may expect a name other than ${names}`;
  return `the client closed the connection before any call: ${cause.replaceAll("\n", ", ")}`;
}

function describeHandshakeError(
  error: NodeJS.ErrnoException,
  socket: TLSSocket,
  certificate: X509Certificate,
): string {
  if (socket.authorizationError)
    return `the client's certificate failed verification against 'tls.ca' (${socket.authorizationError})`;
  if (error.code === "ECONNRESET" || error.code === "EPIPE") return describeClientClose(socket, certificate);
  return `the TLS handshake failed (${findTlsReason(error.message) ?? error.message})`;
}

/** The server side of RFC 9289. Owns each connection from `accept` until its TLS handshake has succeeded. */
class TlsAcceptor {
  private readonly context: TransportContext;
  private readonly security: SecurityHolder;
  private readonly onSecured: (socket: TLSSocket) => void;
  /** Never bound. Each receives connections after their probe. */
  private readonly tlsServers = new WeakMap<TlsSettings, TlsServer>();
  private readonly pendingSockets = new Map<string, Socket>();
  /** The limit for the probe, and again for the handshake. */
  private readonly timeoutMs: number;
  /** Set during the tick in which a pending socket closes, since its `TLSSocket` then has no address. */
  private closingAddress: string | undefined;
  private isClosed = false;

  constructor(context: TransportContext, security: SecurityHolder, onSecured: (socket: TLSSocket) => void) {
    this.context = context;
    this.security = security;
    this.onSecured = onSecured;
    this.timeoutMs = MAX_MISSED_HEARTBEATS * context.limits.heartbeatMs;
  }

  /** Answers plaintext calls on the paused `socket` until the probe, and then starts the handshake. */
  accept(socket: Socket): void {
    const key = getConnectionKey(socket);
    const address = formatPeerAddress(socket);
    const dropConnection = (cause: string): void => {
      this.reportFailure(address, cause);
      socket.destroy();
    };
    const responder = new ProbeResponder(address, {
      findNullCallFailure: (call) => this.context.findRoutineFailure(call),
      onPlaintextCall: () =>
        this.reportFailure(address, "a plaintext call got AUTH_TOOWEAK: the client must use RPC over TLS"),
    });
    const timer = setTimeout(
      dropConnection,
      this.timeoutMs,
      `no AUTH_TLS probe within ${MAX_MISSED_HEARTBEATS} intervals of limits.heartbeatMs = ${this.context.limits.heartbeatMs}`,
    );
    const onData = (chunk: Buffer): void => {
      try {
        socket.write(responder.push(chunk));
      } catch (error) {
        dropConnection(getErrorMessage(error));
      }
      if (!responder.isComplete) return;
      clearTimeout(timer);
      // Any later byte is input of the TLS handshake.
      this.getTlsServer().emit("connection", socket.pause().off("data", onData));
    };
    // Only connections that were reset before `accept` share a key, since they have no address.
    this.pendingSockets.get(key)?.destroy();
    this.pendingSockets.set(key, socket);
    socket.on("data", onData).on("error", () => {});
    socket.on("close", () => {
      clearTimeout(timer);
      if (this.pendingSockets.get(key) !== socket) return;
      this.pendingSockets.delete(key);
      this.closingAddress = address;
      queueMicrotask(() => {
        this.closingAddress = undefined;
      });
    });
    // The reply to procedure 0 depends on the services that are being added.
    Promise.resolve(this.context.starting).then(() => socket.resume());
  }

  close(): void {
    this.isClosed = true;
    for (const socket of this.pendingSockets.values()) socket.destroy();
    this.pendingSockets.clear();
  }

  private getTlsServer(): TlsServer {
    // `setSecurity` cannot remove the certificate that `listenWithTls` has required.
    return this.tlsServers.getOrInsertComputed(this.security.current.tls as TlsSettings, (settings) =>
      this.createTlsServer(settings),
    );
  }

  private createTlsServer({ options, certificate: ownCertificate }: TlsSettings): TlsServer {
    const certificate = ownCertificate as X509Certificate;
    const server = loadTls().createServer({
      ...options,
      requestCert: options.ca !== undefined,
      rejectUnauthorized: true,
      // A resumed session would skip the verification of the client's certificate.
      secureOptions: loadCrypto().constants.SSL_OP_NO_TICKET,
      // A client that offers no protocol is accepted.
      ALPNProtocols: ALPN_PROTOCOLS,
      handshakeTimeout: this.timeoutMs,
    });
    server.on("secureConnection", (socket) => {
      // The key is unknown if the connection has been reset, or if `close` has destroyed it.
      if (!this.pendingSockets.delete(getConnectionKey(socket))) return void socket.destroy();
      const address = formatPeerAddress(socket);
      // Set after the handshake: otherwise a peer that closes during it would be kept until `handshakeTimeout`.
      socket.allowHalfOpen = true;
      // A client may verify the certificate only after it has finished the handshake.
      socket.once("close", () => {
        if (socket.bytesRead === 0) this.reportFailure(address, describeClientClose(socket, certificate));
      });
      this.onSecured(socket);
    });
    return server.on("tlsClientError", (error, socket) => {
      const address = socket.remoteAddress ? formatPeerAddress(socket) : this.closingAddress;
      this.reportFailure(address ?? "a tls:// client", describeHandshakeError(error, socket, certificate));
      socket.destroy();
    });
  }

  private reportFailure(address: string, cause: string): void {
    if (!this.isClosed) reportRejectedHandshake(this.context, "from", address, cause);
  }
}

/** Binds a `tls://` address. Throws a `TypeError` unless `security` has a certificate. */
export async function listenWithTls(
  address: string,
  context: TransportContext,
  security: SecurityHolder,
  reusePort = false,
): Promise<Listener> {
  const { host, port = 0 } = parseHostPort(address);
  if (!security.current.tls?.certificate)
    throw new TypeError(`listen address ${address} requires a certificate: set 'tls.cert' and 'tls.key'`);
  const acceptor = new TlsAcceptor(context, security, (socket) =>
    listener.accept(socket, {
      address: formatPeerAddress(socket),
      certificate: socket.getPeerX509Certificate(),
    }),
  );
  const server = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => acceptor.accept(socket));
  await bindServer(server, { host, port, reusePort }, context);
  const boundAddress = formatAddress("tls", host, (server.address() as AddressInfo).port);
  const listener = new StreamListener(context, boundAddress, () => {
    server.close();
    acceptor.close();
  });
  return listener;
}
