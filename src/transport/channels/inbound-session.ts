import {
  getChannelPriority,
  getReplyChannel,
  ICS_MAX_CHANNELS,
  ics_membership_chan,
  isReplyChannel,
} from "../../ics/common/channels.ts";
import type { Peer, TransportContext } from "../../ics/common/transport.ts";
import { loadCrypto } from "../../util/builtins.ts";
import { ConditionVariable } from "../../util/condition-variable.ts";
import { reportRejectedHandshake } from "../handshake-reporter.ts";
import type { Connection } from "../stream/connection.ts";
import type { RecordWriter } from "../stream/record-writer.ts";
import { CANCEL, CallChannel } from "./call-channel.ts";
import { getRecordBytes, METADATA_TOKEN_PREFIX } from "./frames.ts";
import { MAX_MISSED_HEARTBEATS, MissedHeartbeatCounter } from "./heartbeat.ts";
import { checkClaim, describeInvalidClaim, removeUnprovenId } from "./identity.ts";
import { type control, control_kind, type hello, xdr_control } from "./wire.gen.ts";

const PONG = xdr_control.encode({ kind: control_kind.PONG });

/** The server side of an ICS session: all channels opened by one client. */
export class InboundSession {
  readonly token: Buffer = Buffer.concat([METADATA_TOKEN_PREFIX, loadCrypto().randomBytes(12)]);
  readonly context: TransportContext;
  readonly localAddress: string;
  /** The peer as its handshake request described it. Its `id` may be unproven. */
  readonly claimedPeer: Peer;
  /** The peer as handlers see it. */
  peer: Peer;
  readonly peerMaxMessageBytes: number;
  /** True once the client has disconnected or is being disconnected. Messages already sent are still read. */
  isShuttingDown = false;
  private readonly connections: (Connection | undefined)[] = [];
  private readonly openConnections = new Set<Connection>();
  private readonly callChannels = new Map<number, CallChannel>();
  private readonly callChannelEnded = new ConditionVariable();
  private readonly onClosed: () => void;
  private readonly heartbeatTimeoutMs: number;
  private retiredPriority: number;
  private readonly missedHeartbeats = new MissedHeartbeatCounter();

  constructor(
    context: TransportContext,
    localAddress: string,
    claimedPeer: Peer,
    request: hello,
    retiredPriority: number,
    onClosed: () => void,
  ) {
    this.context = context;
    this.localAddress = localAddress;
    this.claimedPeer = claimedPeer;
    this.peer = removeUnprovenId(context, claimedPeer);
    this.peerMaxMessageBytes = request.max_message_bytes;
    this.heartbeatTimeoutMs =
      MAX_MISSED_HEARTBEATS * Math.max(request.heartbeat_ms, context.limits.heartbeatMs);
    this.retiredPriority = retiredPriority;
    this.onClosed = onClosed;
  }

  /** True if `channel` is a valid, unused channel number, and the session is not shutting down. */
  canAddChannel(channel: number): boolean {
    return !this.isShuttingDown && channel < ICS_MAX_CHANNELS && !this.connections[channel];
  }

  /** Repeats the check of the peer's node number, after the members have changed. */
  verifyPeer(): void {
    const { context, claimedPeer } = this;
    // The unread messages of a member that has left keep the number that it had proved when it sent them.
    if (this.isShuttingDown || !claimedPeer.certificate) return;
    this.peer = removeUnprovenId(context, claimedPeer);
    for (const each of this.callChannels.values()) each.updatePeer();
    if (checkClaim(context, claimedPeer) !== "invalid") return;
    reportRejectedHandshake(context, "from", claimedPeer.address, describeInvalidClaim(context, claimedPeer));
    this.beginShutdown();
  }

  addChannel(channel: number, connection: Connection, { certificate }: Peer): void {
    this.connections[channel] = connection;
    this.openConnections.add(connection);
    const endHandlers = {
      onEnd: (): void => this.beginShutdown(),
      onClose: (): void => this.onConnectionClose(connection),
    };
    if (channel === ics_membership_chan) {
      connection.receiver = {
        ...endHandlers,
        onRecord: (record) => this.handleControlMessage(xdr_control.decode(getRecordBytes(record))),
      };
    } else if (isReplyChannel(channel)) {
      const onDrain = (): void => {
        for (const each of this.callChannels.values()) each.intake.resume();
      };
      connection.countOutgoingReplies(this.context);
      connection.receiver = {
        ...endHandlers,
        onDrain,
        onEvicted: (reason) => this.reportEviction(reason),
        onRecord: () => connection.destroy(`received an unexpected record on reply channel ${channel}`),
      };
    } else {
      this.callChannels.set(channel, new CallChannel(this, channel, connection, certificate));
    }
  }

  /** Undefined until the client has opened the reply channel, and after shutdown has begun. */
  getReplyWriter(channel: number): RecordWriter | undefined {
    return this.isShuttingDown ? undefined : this.connections[getReplyChannel(channel)]?.writer;
  }

  onCallChannelEnd(callChannels: CallChannel, reason: string | undefined): void {
    if (reason !== undefined || getChannelPriority(callChannels.channel) > this.retiredPriority)
      this.beginShutdown();
    this.callChannelEnded.notifyAll();
  }

  onConnectionClose(connection: Connection): void {
    this.openConnections.delete(connection);
    if (this.openConnections.size === 0) this.onClosed();
  }

  /** Sends RETIRE, so that the client ends its channels up to `priority`, and waits for their calls to complete. */
  async drainPriority(priority: number): Promise<void> {
    this.retiredPriority = priority;
    this.connections[ics_membership_chan]?.writer.writeRecord(
      xdr_control.encode({ kind: control_kind.RETIRE, priority }),
    );
    const listRetiringChannels = (): CallChannel[] =>
      [...this.callChannels.values()].filter((each) => getChannelPriority(each.channel) <= priority);
    await this.callChannelEnded.waitUntil(() => listRetiringChannels().every((each) => each.hasEnded));
    for (const each of listRetiringChannels()) {
      await each.intake.waitUntilIdle();
      each.sendFlowReport();
    }
  }

  /** Flushes and half-closes every connection. The connections close when the client has half-closed them too. */
  beginShutdown(): void {
    if (this.isShuttingDown) return;
    this.isShuttingDown = true;
    for (const connection of this.openConnections) connection.end();
    for (const each of this.callChannels.values()) each.intake.abortCalls("drop");
  }

  /** Reports that one connection was evicted. The others shut down gracefully, so their messages still run. */
  reportEviction(reason: string): void {
    this.context.events.reportFault(`the session of ${this.peer.address}`, `connection dropped: ${reason}`);
  }

  destroy(): void {
    for (const connection of this.openConnections) connection.destroy("the session was destroyed");
  }

  /** Called every `limits.heartbeatMs`. Shuts down or destroys the session once the heartbeat timeout has expired. */
  onHeartbeatTick(): void {
    const missedCount = this.missedHeartbeats.countInterval(this.openConnections);
    if (missedCount * this.context.limits.heartbeatMs < this.heartbeatTimeoutMs) return;
    const callChannels = [...this.callChannels.values()];
    if (this.isShuttingDown) {
      // A connection that this node has paused may still hold unread messages.
      if (callChannels.some((each) => !each.connection.isReading && !each.hasEnded))
        this.missedHeartbeats.reset();
      else this.destroy();
    } else if (this.retiredPriority >= 0 || callChannels.some((each) => !each.intake.isIdle)) {
      // A client with no active call may block its event loop indefinitely. TCP keepalive detects a dead one.
      this.beginShutdown();
    }
  }

  private handleControlMessage(message: control): void {
    if (message.kind === control_kind.PING) {
      const { writer } = this.connections[ics_membership_chan] as Connection;
      if (!writer.isFull) writer.writeRecord(PONG);
    } else if (message.kind === control_kind.CANCEL) {
      this.callChannels.get(message.call.channel)?.signal(message.call.xid, CANCEL);
    } else if (message.kind === control_kind.SIGNAL && /^[\w+-]+$/.test(message.signal.name)) {
      this.callChannels
        .get(message.signal.call.channel)
        ?.signal(message.signal.call.xid, message.signal.name);
    } else {
      throw new Error(`the peer sent an unexpected or invalid control message (kind ${message.kind})`);
    }
  }
}
