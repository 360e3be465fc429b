/** The client and server sockets of ICS channels: plain TCP, TLS with a pre-shared key, or mutual TLS. */
import type { X509Certificate } from "node:crypto";
import { connect, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { ConnectionOptions, TLSSocket, TlsOptions, Server as TlsServer } from "node:tls";
import type { TransportContext } from "../../ics/common/transport.ts";
import { loadCrypto, loadTls } from "../../util/builtins.ts";
import { formatAddress } from "../address.ts";
import { findTlsReason, reportRejectedHandshake } from "../handshake-reporter.ts";
import type { SecurityHolder, SecuritySettings } from "../security.ts";
import type { Dial } from "../stream/connection.ts";
import { createPlainServer } from "../stream/plain-server.ts";
import { MAX_MISSED_HEARTBEATS } from "./heartbeat.ts";
import { selectSecret } from "./select-secret.ts";

/** The remote end of an accepted connection. */
export interface Origin {
  readonly address: string;
  /** Set only with mutual TLS, and only if an authority in `tls.ca` has signed it. */
  readonly certificate?: X509Certificate | undefined;
  /** Set if the peer failed to authenticate. The connection may only be told this reason, and closed. */
  readonly rejectionReason?: string | undefined;
}

type Accept = (source: Duplex | Dial, origin: Origin) => void;

const PSK_IDENTITY = "ics";
// OpenSSL associates a key from `pskCallback` with SHA-256, which requires this cipher suite.
const PSK_OPTIONS = { ciphers: "TLS_AES_128_GCM_SHA256", minVersion: "TLSv1.3" } as const;

export const SECURITY_HINT =
  "check that the peer is an ICS node with the same security options ('secret' or 'tls')";
export const CLOSED_BY_CLIENT = `the peer closed the connection during the handshake, and may have rejected this node's credentials: ${SECURITY_HINT}`;

/** Formats an OpenSSL error message. Returns undefined for any other message. */
export function describeTlsFailure(message: string): string | undefined {
  const reason = findTlsReason(message);
  if (!reason) return undefined;
  const cause = /binder does not verify|alert decrypt error/.test(reason)
    ? ", as it does for a wrong secret"
    : "";
  return `the TLS handshake failed (${reason})${cause}: ${SECURITY_HINT}`;
}

/** Throws if `ics://` would use a `tls` option that is valid only for `tls://`. */
export function checkIcsSettings({ secrets, tls }: SecuritySettings): void {
  // Without `ca`, Node would trust every public authority.
  if (!secrets && tls && !(tls.options.ca && tls.options.cert))
    throw new TypeError("ics:// requires 'secret', or all of 'ca', 'cert' and 'key' in the 'tls' option");
}

const pskClientOptions = new WeakMap<readonly Buffer[], ConnectionOptions>();

function getPskClientOptions(secrets: readonly Buffer[]): ConnectionOptions {
  const options = pskClientOptions.get(secrets) ?? {
    secureContext: loadTls().createSecureContext(PSK_OPTIONS),
    pskCallback: () => ({ psk: secrets[0], identity: PSK_IDENTITY }),
    // A server that presents a certificate has not proved that it has the pre-shared key.
    checkServerIdentity: (_host, certificate) =>
      certificate.raw
        ? new Error("the peer authenticated with a certificate, but this node uses the 'secret' option")
        : undefined,
  };
  pskClientOptions.set(secrets, options);
  return options;
}

export function createDial(security: SecurityHolder, host: string, port: number): Dial {
  return (onread) => {
    const { secrets, tls } = security.current;
    const options = { host, port, onread, allowHalfOpen: true };
    if (!secrets && !tls) return connect(options);
    const credentials = secrets ? getPskClientOptions(secrets) : { secureContext: tls?.secureContext };
    return loadTls().connect({ ...options, ...credentials, rejectUnauthorized: true });
  };
}

function getPeerAddress(socket: Socket): string {
  return formatAddress("ics", socket.remoteAddress, socket.remotePort);
}

function createPskServerOptions(secret: Buffer): TlsOptions {
  return { ...PSK_OPTIONS, pskCallback: (_socket, identity) => (identity === PSK_IDENTITY ? secret : null) };
}

function authenticateClient(socket: TLSSocket, address: string): Origin {
  const certificate = socket.getPeerX509Certificate();
  if (certificate && socket.authorized) return { address, certificate };
  const rejectionReason = certificate
    ? `the client's certificate failed verification against the server's 'tls.ca' (${socket.authorizationError})`
    : "the client sent no certificate";
  return { address, rejectionReason };
}

/** Performs the TLS handshakes of accepted sockets, for one value of the settings. */
class TlsTerminator {
  readonly settings: SecuritySettings;
  /** One for each secret, or one for mutual TLS. They are not bound. */
  private readonly servers: TlsServer[];
  /** One for each secret but the last. */
  private readonly trialServers: TlsServer[];
  /** The peer addresses of the handshakes that have neither completed nor been reported. */
  private readonly pendingAddresses = new Set<string>();
  private readonly context: TransportContext;
  private readonly accept: Accept;

  constructor(settings: SecuritySettings, context: TransportContext, accept: Accept) {
    this.settings = settings;
    this.context = context;
    this.accept = accept;
    const pskOptions = settings.secrets?.map(createPskServerOptions);
    // `authenticateClient` rejects instead of Node, which would close the connection without telling either end why.
    const mutualOptions = { ...settings.tls?.options, requestCert: true, rejectUnauthorized: false };
    this.servers = (pskOptions ?? [mutualOptions]).map((options) => this.createTlsServer(options));
    this.trialServers = pskOptions?.slice(0, -1).map((options) => loadTls().createServer(options)) ?? [];
  }

  private get timeoutMs(): number {
    return MAX_MISSED_HEARTBEATS * this.context.limits.heartbeatMs;
  }

  startHandshake(socket: Socket): void {
    const address = getPeerAddress(socket);
    this.pendingAddresses.add(address);
    socket.once("close", () => {
      // A connection that sent nothing is a health check or a port scan, not a handshake.
      if (socket.bytesRead > 0) this.reportFailure(address, CLOSED_BY_CLIENT);
      else this.pendingAddresses.delete(address);
    });
    selectSecret(socket, this.trialServers, this.timeoutMs, (index) =>
      this.servers[index].emit("connection", socket),
    );
  }

  private createTlsServer(options: TlsOptions): TlsServer {
    // A resumed session would skip the verification of the client's credentials.
    const secureOptions = loadCrypto().constants.SSL_OP_NO_TICKET;
    return loadTls()
      .createServer({ ...options, secureOptions, handshakeTimeout: this.timeoutMs }, (socket) => {
        const address = getPeerAddress(socket);
        this.pendingAddresses.delete(address);
        // Set after the handshake: otherwise a peer that closes during it would be kept until `handshakeTimeout`.
        socket.allowHalfOpen = true;
        this.accept(socket, this.settings.secrets ? { address } : authenticateClient(socket, address));
      })
      .on("tlsClientError", (error, socket) => {
        const cause = describeTlsFailure(error.message);
        if (cause) this.reportFailure(getPeerAddress(socket), cause);
        socket.destroy();
      });
  }

  private reportFailure(address: string, cause: string): void {
    if (this.pendingAddresses.delete(address)) reportRejectedHandshake(this.context, "from", address, cause);
  }
}

/** Creates the server of an `ics://` listener. With TLS, `accept` is called after the TLS handshake. */
export function createChannelServer(
  security: SecurityHolder,
  context: TransportContext,
  accept: Accept,
): Server {
  if (!security.current.secrets && !security.current.tls)
    return createPlainServer((socket, dial) => accept(dial, { address: getPeerAddress(socket) }));
  let terminator: TlsTerminator | undefined;
  return createServer({ pauseOnConnect: true }, (socket) => {
    if (terminator?.settings !== security.current)
      terminator = new TlsTerminator(security.current, context, accept);
    terminator.startHandshake(socket);
  });
}
