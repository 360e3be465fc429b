import type { Duplex } from "node:stream";
import { ics_membership_chan } from "../../ics/common/channels.ts";
import { MAX_HEARTBEAT_MS } from "../../ics/common/limits.ts";
import type { Listener, Peer, TransportContext } from "../../ics/common/transport.ts";
import { ConditionVariable } from "../../util/condition-variable.ts";
import { reportRejectedHandshake } from "../handshake-reporter.ts";
import { Connection, type Dial } from "../stream/connection.ts";
import { getRecordBytes, MAX_HEADER_BYTES } from "./frames.ts";
import { MAX_MISSED_HEARTBEATS } from "./heartbeat.ts";
import {
  checkClaim,
  describeInvalidClaim,
  isClaimAheadOfView,
  isSameClient,
  toPeer,
  toWireIdentity,
} from "./identity.ts";
import { InboundSession } from "./inbound-session.ts";
import { CLOSED_BY_CLIENT, type Origin, SECURITY_HINT } from "./sockets.ts";
import { type hello, ICS_MAGIC, ICS_VERSION, xdr_hello, xdr_preamble, xdr_welcome } from "./wire.gen.ts";

/** The bound of `welcome.reason` in wire.x. */
const MAX_REASON_LENGTH = 255;

function toSessionKey(token: Uint8Array | null): string {
  return token?.toHex() ?? "";
}

/**
 * The ICS listener of one address. Performs the handshake on each accepted stream, and groups streams into
 * sessions.
 */
export class Acceptor implements Listener {
  readonly address: string;
  private readonly context: TransportContext;
  private readonly unbind: () => void;
  private readonly sessions = new Map<string, InboundSession>();
  /**
   * Connections that have not completed the handshake, with the number of heartbeat intervals since each was
   * accepted.
   */
  private readonly pendingHandshakes = new Map<Connection, number>();
  /** Pending handshakes that wait for a view with the peer's node number, each with the function that retries it. */
  private readonly deferredHandshakes = new Map<Connection, (canDefer: boolean) => void>();
  private readonly rejectedConnections = new WeakSet<Connection>();
  private readonly sessionRemoved = new ConditionVariable();
  private readonly heartbeatTimer: NodeJS.Timeout;
  private retiredPriority = -1;
  private isAccepting = true;

  constructor(context: TransportContext, address: string, unbind: () => void) {
    this.context = context;
    this.address = address;
    this.unbind = unbind;
    this.heartbeatTimer = setInterval(() => this.onHeartbeatTick(), context.limits.heartbeatMs).unref();
  }

  accept(source: Duplex | Dial, origin: Origin): void {
    const connection: Connection = new Connection(source, MAX_HEADER_BYTES, {
      onRecord: (record) => this.handleHandshake(connection, getRecordBytes(record), origin),
      onEnd: (reason) => {
        this.pendingHandshakes.delete(connection);
        this.deferredHandshakes.delete(connection);
        connection.stream.destroy();
        this.reportIncompleteHandshake(connection, origin, reason);
      },
    });
    this.pendingHandshakes.set(connection, 0);
    connection.pauseUntil(this.context.starting);
  }

  async drainPriority(priority: number): Promise<void> {
    this.retiredPriority = priority;
    await Promise.all([...this.sessions.values()].map((session) => session.drainPriority(priority)));
  }

  close(): Promise<void> {
    this.stopAccepting();
    for (const session of this.sessions.values()) session.beginShutdown();
    return this.sessionRemoved.waitUntil(() => this.sessions.size === 0);
  }

  destroy(): void {
    this.stopAccepting();
    clearInterval(this.heartbeatTimer);
    for (const session of this.sessions.values()) session.destroy();
  }

  disconnectPeers(shouldDisconnect: (peer: Peer) => boolean): void {
    for (const session of this.sessions.values()) if (shouldDisconnect(session.peer)) session.beginShutdown();
  }

  onMembersChange(): void {
    for (const session of this.sessions.values()) session.verifyPeer();
    for (const retryHandshake of [...this.deferredHandshakes.values()]) retryHandshake(true);
  }

  private stopAccepting(): void {
    this.isAccepting = false;
    this.unbind();
    for (const connection of this.pendingHandshakes.keys()) connection.destroy("this node closed");
  }

  private onHeartbeatTick(): void {
    for (const session of this.sessions.values()) session.onHeartbeatTick();
    for (const [connection, tickCount] of this.pendingHandshakes) {
      if (tickCount < MAX_MISSED_HEARTBEATS) this.pendingHandshakes.set(connection, tickCount + 1);
      else connection.destroy(`no handshake request within ${MAX_MISSED_HEARTBEATS} heartbeat intervals`);
      // The second tick is the first that comes at least one full interval after the connection was accepted.
      if (tickCount > 0) this.deferredHandshakes.get(connection)?.(false);
    }
  }

  private reportIncompleteHandshake(
    connection: Connection,
    origin: Origin,
    reason: string | undefined,
  ): void {
    if (!this.isAccepting || this.rejectedConnections.has(connection)) return;
    // A client verifies the server's certificate after the TLS handshake, and just closes if that fails.
    const cause =
      connection.readBytes > 0
        ? reason && `invalid handshake request (${reason}): ${SECURITY_HINT}`
        : origin.certificate && CLOSED_BY_CLIENT;
    const reportedCause = origin.rejectionReason ?? cause;
    if (reportedCause) reportRejectedHandshake(this.context, "from", origin.address, reportedCause);
  }

  private handleHandshake(connection: Connection, record: Uint8Array, origin: Origin): void {
    if (this.deferredHandshakes.has(connection)) throw new Error("a record preceded the handshake response");
    if (origin.rejectionReason) {
      this.rejectHandshake(connection, origin.address, origin.rejectionReason);
      return;
    }
    const { magic, vers: version } = xdr_preamble.decodePrefix(record).value;
    if (magic !== ICS_MAGIC)
      throw new Error(`magic is 0x${magic.toString(16)}, expected 0x${ICS_MAGIC.toString(16)}`);
    if (version === ICS_VERSION) {
      const request = xdr_hello.decode(record);
      this.handleRequest(
        connection,
        request,
        toPeer(request.sender, origin.address, origin.certificate),
        true,
      );
    } else {
      this.rejectHandshake(
        connection,
        origin.address,
        `unsupported ICS version ${version}: expected ${ICS_VERSION}`,
      );
    }
  }

  private handleRequest(connection: Connection, request: hello, peer: Peer, canDefer: boolean): void {
    this.deferredHandshakes.delete(connection);
    if (canDefer && request.channel === ics_membership_chan && isClaimAheadOfView(this.context, peer)) {
      this.deferredHandshakes.set(connection, (canDeferAgain) =>
        this.handleRequest(connection, request, peer, canDeferAgain),
      );
      return;
    }
    const rejectionReason = this.getRejectionReason(request, peer);
    const session = rejectionReason ? undefined : this.findOrCreateSession(request, peer);
    if (session) {
      this.acceptHandshake(connection, session, request.channel, peer);
    } else if (rejectionReason) {
      this.rejectHandshake(connection, peer.address, rejectionReason);
    } else {
      // Not reported, since any session can end while one of its channels is being opened.
      this.sendRejection(
        connection,
        "the session token is unknown or expired, or the channel number is unavailable",
      );
    }
  }

  private rejectHandshake(connection: Connection, peerAddress: string, reason: string): void {
    reportRejectedHandshake(this.context, "from", peerAddress, reason);
    this.sendRejection(connection, reason);
  }

  private sendRejection(connection: Connection, reason: string): void {
    this.rejectedConnections.add(connection);
    connection.reader.stop();
    connection.writer.writeRecord(
      xdr_welcome.encode({ accepted: false, reason: reason.slice(0, MAX_REASON_LENGTH) }),
    );
    connection.end();
  }

  private acceptHandshake(
    connection: Connection,
    session: InboundSession,
    channel: number,
    peer: Peer,
  ): void {
    const { limits } = this.context;
    const offer = {
      session: session.token,
      sender: toWireIdentity(this.context),
      max_message_bytes: limits.maxMessageBytes,
      window_calls: limits.maxQueuedCalls,
      window_bytes: limits.maxQueuedBytes,
      retired: this.retiredPriority,
    };
    this.pendingHandshakes.delete(connection);
    connection.writer.writeRecord(xdr_welcome.encode({ accepted: true, offer }));
    session.addChannel(channel, connection, peer);
  }

  private getRejectionReason(request: hello, peer: Peer): string | undefined {
    const { context } = this;
    if (request.heartbeat_ms > MAX_HEARTBEAT_MS)
      return `limits.heartbeatMs = ${request.heartbeat_ms} exceeds the maximum of ${MAX_HEARTBEAT_MS}`;
    if (checkClaim(context, peer) === "invalid") return describeInvalidClaim(context, peer);
    const owner = this.sessions.get(toSessionKey(request.session))?.claimedPeer;
    if (owner && request.channel !== ics_membership_chan && !isSameClient(context, owner, peer))
      return "the session belongs to a client with another node number, or other names in its certificate";
    return context.getRejectionReason(peer);
  }

  private findOrCreateSession(request: hello, peer: Peer): InboundSession | undefined {
    const existingSession = this.sessions.get(toSessionKey(request.session));
    if (request.channel !== ics_membership_chan)
      return existingSession?.canAddChannel(request.channel) ? existingSession : undefined;
    // Destroy the replaced session: its unread messages would otherwise run after those of the new session.
    if (existingSession && isSameClient(this.context, existingSession.claimedPeer, peer))
      existingSession.destroy();
    const session = new InboundSession(
      this.context,
      this.address,
      peer,
      request,
      this.retiredPriority,
      () => {
        this.sessions.delete(toSessionKey(session.token));
        this.sessionRemoved.notifyAll();
      },
    );
    this.sessions.set(toSessionKey(session.token), session);
    return session;
  }
}
