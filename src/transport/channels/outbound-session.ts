import type { TLSSocket } from "node:tls";
import {
  getChannelPriority,
  getReplyChannel,
  ics_membership_chan,
  isCallChannel,
  isReplyChannel,
} from "../../ics/common/channels.ts";
import { createNotRunFailure, type Failure } from "../../ics/common/errors.ts";
import { formatLimit } from "../../ics/common/limits.ts";
import type { LinkOwner, OutgoingCall, Slice, TransportContext } from "../../ics/common/transport.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import { escapeControlCharacters } from "../../util/text.ts";
import { CONNECTION_LIMIT_HINT, isClosedByPeer } from "../close-causes.ts";
import { reportRejectedHandshake } from "../handshake-reporter.ts";
import { Connection, type Dial } from "../stream/connection.ts";
import { getRecordBytes, MAX_HEADER_BYTES, METADATA_TOKEN_PREFIX, readReply, writeCall } from "./frames.ts";
import { MAX_MISSED_HEARTBEATS, MissedHeartbeatCounter } from "./heartbeat.ts";
import { toPeer, toWireIdentity } from "./identity.ts";
import { describeTlsFailure, SECURITY_HINT } from "./sockets.ts";
import { SendWindow } from "./window.ts";
import {
  type control,
  control_kind,
  ICS_MAGIC,
  ICS_VERSION,
  type terms,
  xdr_control,
  xdr_flow,
  xdr_hello,
  xdr_welcome,
} from "./wire.gen.ts";

/**
 * Why a session ended. `timeout`: the peer did not respond, and a retry would take as long to fail. `rejected`:
 * the peer accepted the session, but closed one of its channels during that channel's handshake.
 */
export type EndCause = "timeout" | "rejected" | "idle" | "other";

interface SessionOptions {
  readonly address: string;
  readonly dial: Dial;
  readonly context: TransportContext;
  readonly owner: LinkOwner;
  /** The token of the session that this one replaces. */
  readonly previousSessionToken: Uint8Array | undefined;
  /** Called exactly once, when the session is destroyed. */
  onSessionEnd(reason: string, lostMessageCount: number, cause: EndCause): void;
}

interface Channel {
  readonly connection: Connection;
  /** Undefined until the channel's handshake completes. */
  window: SendWindow | undefined;
  /** True once TCP has connected, so that a failure is a rejected handshake and not an unreachable peer. */
  hasConnected: boolean;
}

/** Formats a handshake failure. Extracts the cause from an OpenSSL error, and adds hints if the peer just closed. */
function describeHandshakeFailure(reason: string | undefined): string {
  if (reason === undefined || isClosedByPeer(reason)) {
    return `the peer closed the connection during the handshake: ${SECURITY_HINT}; otherwise ${CONNECTION_LIMIT_HINT}`;
  }
  return describeTlsFailure(reason) ?? reason;
}

/** The client side of an ICS session. Channels are opened on first use, and all close together. */
export class OutboundSession {
  /** Undefined until the peer accepts the session. */
  sessionParameters: terms | undefined;
  private readonly options: SessionOptions;
  private readonly channels: (Channel | undefined)[] = [];
  private readonly readableConnections = new Set<Connection>();
  private readonly controlConnection: Connection;
  private readonly heartbeatTimer: NodeJS.Timeout;
  private retiredPriority = -1;
  private readonly missedHeartbeats = new MissedHeartbeatCounter();
  private lastTickAt = getMonotonicMs();
  /** The last two intervals between heartbeat ticks. A long interval means that the local event loop was blocked. */
  private tickIntervalsMs: number[] = [];
  private unreceivedCount = 0;
  private acceptsMetadata = false;
  private isClosing = false;
  /** Set when the session starts to shut down. Data that the peer has already sent is still read. */
  private endReason: string | undefined;
  private endCause: EndCause = "other";
  private isDestroyed = false;

  constructor(options: SessionOptions) {
    this.options = options;
    this.controlConnection = this.openChannel(ics_membership_chan, options.previousSessionToken).connection;
    this.heartbeatTimer = setInterval(
      () => this.onHeartbeatTick(),
      options.context.limits.heartbeatMs,
    ).unref();
  }

  wouldThrottle(call: OutgoingCall): boolean {
    return (
      getChannelPriority(call.channel) > this.retiredPriority && this.findWritableChannel(call) === undefined
    );
  }

  send(call: OutgoingCall): boolean | Failure {
    if (getChannelPriority(call.channel) <= this.retiredPriority && !this.endReason)
      return createNotRunFailure("NODE_DOWN", "the peer is shutting down");
    const channel = this.findWritableChannel(call);
    if (!channel) return false;
    const bytes = call.args.length;
    const limit = (this.sessionParameters as terms).max_message_bytes;
    if (bytes > limit)
      return createNotRunFailure(
        "TOO_LARGE",
        `arguments of ${bytes} bytes exceed the peer's limits.maxMessageBytes = ${limit}`,
      );
    const { writer } = channel.connection;
    const metadata = this.acceptsMetadata ? call.encodedMetadata : undefined;
    (channel.window as SendWindow).consumeCredit(bytes + (metadata?.length ?? 0), call.oneway);
    writeCall(writer, call, metadata);
    if (call.oneway) writer.markMessage();
    writer.finishRecord(
      call.oneway ? writer.scheduleTickFlush() : this.options.owner.awaitedReplyCount === 0,
    );
    if (call.oneway && this.unreceivedCount++ === 0) this.controlConnection.setReferenced(true);
    return true;
  }

  sendControlMessage(message: control): void {
    const { writer } = this.controlConnection;
    writer.writeRecord(xdr_control.encode(message), writer.scheduleTickFlush());
  }

  /** Destroys the session once the peer has acknowledged every one-way message. */
  close(): void {
    this.isClosing = true;
    if (this.unreceivedCount <= 0) this.destroy("this node closed");
  }

  /** Destroys the session, unless a one-way message has not started or a record is unwritten. */
  closeIdle(reason: string): void {
    const isBusy = this.channels.some(
      (each) => each?.window?.unstartedCount || each?.connection.writer.unwrittenBytes,
    );
    if (!isBusy && !this.endReason) this.destroy(reason, "idle");
  }

  /** Flushes synchronously at process exit. Returns the number of one-way messages that may be lost. */
  flushAtExit(): number {
    let lostCount = 0;
    for (const channel of this.channels) {
      // A flow report to a closed socket resets it, which also discards the backlog that the kernel has accepted.
      if (channel?.connection.writer.flushAtExit()) lostCount += channel.window?.unreceivedCount ?? 0;
    }
    return lostCount;
  }

  destroy(reason: string, cause: EndCause = this.endCause): void {
    if (this.isDestroyed) return;
    this.isDestroyed = true;
    this.endReason = reason;
    clearInterval(this.heartbeatTimer);
    let lostMessageCount = 0;
    for (const channel of this.channels) {
      // After a graceful close the peer still runs the messages that it received, so those are not lost.
      lostMessageCount +=
        (this.isClosing ? channel?.window?.unreceivedCount : channel?.window?.unstartedCount) ?? 0;
      channel?.connection.destroy(reason);
    }
    this.options.onSessionEnd(reason, lostMessageCount, cause);
  }

  private findWritableChannel(call: OutgoingCall): Channel | undefined {
    if (!this.sessionParameters || this.endReason) return undefined;
    const channel =
      this.channels[call.channel] ?? this.openChannel(call.channel, this.sessionParameters.session);
    if (!call.oneway) {
      const replyNumber = getReplyChannel(call.channel);
      const replyChannel =
        this.channels[replyNumber] ?? this.openChannel(replyNumber, this.sessionParameters.session);
      if (!replyChannel.window) return undefined;
    }
    if (!channel.window || channel.connection.writer.isFull) return undefined;
    return channel.window.isOpen || !call.throttleable ? channel : undefined;
  }

  private openChannel(channelNumber: number, session: Uint8Array | undefined): Channel {
    const { dial, context, owner } = this.options;
    const connection = new Connection(dial, MAX_HEADER_BYTES, {
      onRecord: (record) => this.handleHandshakeResponse(channelNumber, channel, record),
      onDrain: () => owner.resume(),
      onEnd: (reason) => this.onChannelEnd(channelNumber, channel, reason),
    });
    const channel: Channel = { connection, window: undefined, hasConnected: false };
    connection.stream.once("connect", () => {
      channel.hasConnected = true;
    });
    this.channels[channelNumber] = channel;
    this.readableConnections.add(connection);
    connection.setReferenced(false);
    connection.writer.writeRecord(
      xdr_hello.encode({
        protocol: { magic: ICS_MAGIC, vers: ICS_VERSION },
        channel: channelNumber,
        session: session ?? null,
        sender: toWireIdentity(context),
        max_message_bytes: context.limits.maxMessageBytes,
        heartbeat_ms: context.limits.heartbeatMs,
      }),
    );
    return channel;
  }

  private handleHandshakeResponse(channelNumber: number, channel: Channel, record: Slice): void {
    const { address, context, owner } = this.options;
    const response = xdr_welcome.decode(getRecordBytes(record));
    if (!response.accepted)
      throw new Error(`the peer rejected the handshake: ${escapeControlCharacters(response.reason)}`);
    const { offer } = response;
    if (owner.id !== undefined && offer.sender.id !== owner.id) {
      throw new Error(
        `expected node ${owner.id} at ${address}, but the peer ${offer.sender.id === null ? "has no node id" : `is node ${offer.sender.id}`}`,
      );
    }
    const { connection } = channel;
    const window = new SendWindow(offer.window_calls, offer.window_bytes);
    channel.window = window;
    if (channelNumber === ics_membership_chan) {
      this.sessionParameters = offer;
      this.acceptsMetadata = METADATA_TOKEN_PREFIX.every((byte, index) => offer.session[index] === byte);
      connection.receiver.onRecord = (frame): void =>
        this.handleControlMessage(xdr_control.decode(getRecordBytes(frame)));
      owner.onConnected(
        toPeer(offer.sender, address, (connection.stream as Partial<TLSSocket>).getPeerX509Certificate?.()),
      );
    } else if (isReplyChannel(channelNumber)) {
      connection.countIncomingReplies(context);
      connection.reader.maxRecordBytes = context.limits.maxMessageBytes + MAX_HEADER_BYTES;
      connection.receiver.onRecord = (frame): void => readReply(frame, owner);
    } else {
      connection.receiver.onRecord = (frame): void => this.handleFlowReport(window, frame);
    }
    this.retireChannels(offer.retired);
  }

  private handleFlowReport(window: SendWindow, record: Slice): void {
    const report = xdr_flow.decode(getRecordBytes(record));
    window.addCredit(report);
    this.unreceivedCount -= report.messages_received;
    if (report.messages_received > 0 && this.unreceivedCount <= 0) {
      this.controlConnection.setReferenced(false);
      if (this.isClosing) this.close();
    }
    this.options.owner.resume();
  }

  private handleControlMessage(message: control): void {
    if (message.kind === control_kind.RETIRE) this.retireChannels(message.priority);
    else if (message.kind !== control_kind.PONG)
      throw new Error(`the peer sent an unexpected control message (kind ${message.kind})`);
  }

  private retireChannels(priority: number): void {
    this.retiredPriority = Math.max(this.retiredPriority, priority);
    this.channels.forEach((channel, channelNumber) => {
      if (this.isRetired(channelNumber)) channel?.connection.end();
    });
    this.options.owner.resume();
  }

  private isRetired(channelNumber: number): boolean {
    return isCallChannel(channelNumber) && getChannelPriority(channelNumber) <= this.retiredPriority;
  }

  private onChannelEnd(channelNumber: number, channel: Channel, reason: string | undefined): void {
    this.readableConnections.delete(channel.connection);
    this.reportRejection(channel, reason);
    if (!this.sessionParameters) {
      this.destroy(this.describeLocalStall() ?? describeHandshakeFailure(reason));
      return;
    }
    // A draining peer ends or rejects its retired channels, while the session's other channels stay open.
    if (!this.isRetired(channelNumber) && !this.endReason) {
      const knownCause = this.retiredPriority >= 0 ? "the peer shut down" : this.describeLocalStall();
      this.endReason = knownCause ?? reason ?? "the peer closed the connection";
      if (!knownCause && !channel.window && isClosedByPeer(reason)) {
        this.endReason += ` during the handshake of channel ${channelNumber}: ${CONNECTION_LIMIT_HINT}`;
        this.endCause = "rejected";
      }
      // Half-close only: there is no ordering across connections, so replies may still be in flight on others.
      for (const each of this.channels) each?.connection.end();
    }
    if (this.readableConnections.size === 0) this.destroy(this.endReason ?? "the peer shut down");
  }

  private reportRejection({ window, hasConnected }: Channel, reason: string | undefined): void {
    if (window || !hasConnected || this.endReason || this.retiredPriority >= 0) return;
    // A peer that has accepted the session, and then closes a channel without a reason, is shutting down.
    if (this.sessionParameters && isClosedByPeer(reason)) return;
    reportRejectedHandshake(
      this.options.context,
      "to",
      this.options.address,
      describeHandshakeFailure(reason),
    );
  }

  /**
   * Returns a disconnection reason if the local event loop recently stalled long enough to exceed the peer's
   * heartbeat timeout.
   */
  private describeLocalStall(): string | undefined {
    const { limits } = this.options.context;
    const stallMs = Math.round(Math.max(getMonotonicMs() - this.lastTickAt, ...this.tickIntervalsMs));
    // The peer counts its own heartbeats, so its timeout can expire up to one interval early.
    if (stallMs < (MAX_MISSED_HEARTBEATS - 1) * limits.heartbeatMs) return undefined;
    return (
      `the connection closed after this process's event loop was blocked or suspended for up to ${stallMs} ms: ` +
      `a peer drops a caller that misses ${MAX_MISSED_HEARTBEATS} heartbeats (${formatLimit(limits, "heartbeatMs")})`
    );
  }

  private onHeartbeatTick(): void {
    const time = getMonotonicMs();
    this.tickIntervalsMs = [...this.tickIntervalsMs.slice(-1), time - this.lastTickAt];
    this.lastTickAt = time;
    if (this.missedHeartbeats.countInterval(this.readableConnections) >= MAX_MISSED_HEARTBEATS) {
      const { limits } = this.options.context;
      const timeoutMs = MAX_MISSED_HEARTBEATS * limits.heartbeatMs;
      const timeoutReason = `no heartbeat in ${timeoutMs} ms (${formatLimit(limits, "heartbeatMs")}): the peer is unreachable, or its event loop is blocked`;
      this.destroy(this.endReason ?? timeoutReason, "timeout");
    } else if (this.sessionParameters) {
      this.sendControlMessage({ kind: control_kind.PING });
    }
  }
}
