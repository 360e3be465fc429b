import type { Duplex } from "node:stream";
import type { Failure } from "../../../ics/common/errors.ts";
import { formatLimit } from "../../../ics/common/limits.ts";
import {
  createIncomingCall,
  type LinkOwner,
  type OutgoingCall,
  type ProgramVersion,
  type Slice,
  type TransportContext,
} from "../../../ics/common/transport.ts";
import { ConditionVariable } from "../../../util/condition-variable.ts";
import { CONNECTION_LIMIT_HINT, isClosedByPeer } from "../../close-causes.ts";
import { type Connect, Connection, type Receiver } from "../../stream/connection.ts";
import { Connector } from "../connector.ts";
import {
  createNullCall,
  encodeErrorReply,
  isCall,
  MAX_HEADER_BYTES,
  readCall,
  readReply,
  writeCallRecord,
} from "../messages.ts";
import type { MessageEncoder, RawCall, RawLink } from "../raw-link.ts";
import { TickBudget } from "../tick-budget.ts";
import { BidirectionalConnection } from "./bidirectional.ts";
import { HalfOpenDetector } from "./half-open-detector.ts";
import { PROGRAM_NOT_LISTED } from "./listed-services.ts";
import type { StreamSource } from "./source.ts";

const MESSAGES_PER_TURN = 8192;

const connectedLinks = new Set<StreamLink>();

/**
 * Closes links gracefully: exiting with unread replies resets the connection, and the peer loses its unread
 * messages.
 */
function closeLinksBeforeExit(): void {
  for (const link of connectedLinks) if (link.unconfirmedCount > 0) link.close();
}

/** The state of a link that its `Upgrade` needs. */
export interface UpgradeRequest {
  readonly address: string;
  readonly context: TransportContext;
  /** The service to which the upgrade sends its own calls. Their xids must precede `nextXid`. */
  readonly service: ProgramVersion;
  readonly nextXid: number;
  readonly signal: AbortSignal;
  /** Records the name of the step in progress, for the message of a timeout. */
  onStep(name: string): void;
}

/** Opens streams with `openStream` and negotiates TLS, before the link sends any call. Resolves with the stream to use. */
type Upgrade = (openStream: () => Promise<Duplex>, request: UpgradeRequest) => Promise<Duplex>;

/** The client side of ONC RPC over a stream. Reconnects on demand after the stream ends. */
export class StreamLink implements RawLink {
  readonly maxCallBytes = Infinity;
  readonly isDatagram = false;
  parseReply: RawLink["parseReply"];
  /** The number of one-way messages not yet confirmed by a reply to a later call. */
  unconfirmedCount = 0;
  /** For an existing stream: throws if it is unusable, and returns the source that already reads it, if any. */
  claimStream: (() => StreamSource | undefined) | undefined;
  private readonly address: string;
  private readonly owner: LinkOwner;
  private readonly context: TransportContext;
  private readonly connector: Connector;
  private readonly hasUpgrade: boolean;
  private readonly tickBudget: TickBudget;
  private readonly disconnected = new ConditionVariable();
  private connection: Connection | undefined;
  private bidirectional: BidirectionalConnection | undefined;
  private createSource: ((connection: Connection) => StreamSource) | undefined;
  private halfOpenDetector: HalfOpenDetector | undefined;
  /** The service of the last call that waited for a connection. */
  private dialedService: ProgramVersion | undefined;
  private upgradeStep: string | undefined;
  private lastMessageXid = 0;
  /** The operation of the last one-way message. Cleared when a probe is sent after that message. */
  private unprobedOperation: OutgoingCall["operation"] | undefined;
  private isClosingIdle = false;
  private closeTimer: NodeJS.Timeout | undefined;

  /**
   * Handles the probe's reply. A gateway that has lost messages fails their sender's next call, which may be
   * the probe.
   */
  private readonly probeOwner: Pick<LinkOwner, "replied" | "refused"> = {
    replied: () => {
      this.unconfirmedCount = 0;
    },
    refused: (_xid, { code }) => {
      if (code === "SYSTEM_ERR")
        this.destroy("the procedure 0 call sent to confirm one-way messages failed with SYSTEM_ERR");
      else this.unconfirmedCount = 0;
    },
  };

  private readonly receiver: Receiver = {
    onRecord: (record) => this.handleRecord(record),
    onOversizedRecord: (head, recordBytes) => this.rejectOversizedReply(head, recordBytes),
    onDrain: () => this.owner.resume(),
    onEnd: (reason) => this.onConnectionEnd(reason),
  };

  constructor(
    address: string,
    openStream: Connect,
    owner: LinkOwner,
    context: TransportContext,
    upgrade?: Upgrade,
  ) {
    this.address = address;
    this.owner = owner;
    this.context = context;
    this.hasUpgrade = upgrade !== undefined;
    const connect: Connect = (onread, signal) => {
      if (!upgrade) return openStream(onread, signal);
      const service = this.dialedService as ProgramVersion;
      const onStep = (name?: string): void => {
        this.upgradeStep = name;
      };
      return upgrade(() => openStream(onread, signal), {
        address,
        context,
        service,
        nextXid: owner.nextXid,
        signal,
        onStep,
      }).finally(onStep);
    };
    this.tickBudget = new TickBudget(MESSAGES_PER_TURN, owner);
    this.connector = new Connector(address, owner, context, async (signal) => {
      const source = this.claimStream?.();
      if (source) {
        this.connection = source.connection;
        this.shareConnection(source, false);
        return source.peer;
      }
      const maxRecordBytes = context.limits.maxMessageBytes + MAX_HEADER_BYTES;
      this.connection = await Connection.open(connect, signal, maxRecordBytes, this.receiver);
      this.connection.countIncomingReplies(context);
      this.connection.setReferenced(false);
      if (this.createSource) this.serveCalls(this.createSource);
      // A Unix socket loses no packets, and a user's stream may not be opened twice.
      if (/^(tcp|tls):/i.test(address)) {
        const { connection } = this;
        const hasUnconfirmedMessages = (): boolean => this.unconfirmedCount > 0;
        this.halfOpenDetector = new HalfOpenDetector({
          connection,
          connect,
          owner,
          context,
          hasUnconfirmedMessages,
        });
      }
      if (connectedLinks.add(this).size === 1) process.on("beforeExit", closeLinksBeforeExit);
      return undefined;
    });
  }

  /** Passes the calls that arrive on the current connection, and on each later one, to a source of `createSource`. */
  serveCalls(createSource: (connection: Connection) => StreamSource): void {
    this.createSource = createSource;
    if (!this.connection) return;
    // Like a listener, a connection that waits for calls keeps the process alive.
    this.connection.setReferenced(true);
    this.shareConnection(createSource(this.connection), true);
  }

  wouldThrottle(call: OutgoingCall): boolean {
    if (!this.connection) {
      this.dialedService = call.operation;
      this.connector.dial();
    } else if (!this.closeTimer) {
      return (
        this.connection.writer.isFull ||
        (call.oneway && this.tickBudget.isExhausted) ||
        this.bidirectional?.wouldThrottle() === true
      );
    }
    return true;
  }

  send(call: OutgoingCall): boolean | Failure {
    if (this.wouldThrottle(call)) return false;
    this.writeCall(call);
    this.recordSend(call);
    return true;
  }

  sendRawCall(call: RawCall, encodeMessage: MessageEncoder): void {
    const message = encodeMessage(call.xid);
    if (!message) return;
    const { writer } = this.connection as Connection;
    const flushNow = this.shouldFlushNow(call, writer);
    writer.beginRecord(0, message.length);
    writer.append(message);
    if (call.oneway) writer.markMessage();
    writer.finishRecord(flushNow);
    this.recordSend(call);
  }

  cancel(call: RawCall): void {
    this.halfOpenDetector?.recordTimeout(call);
  }

  diagnoseTimeout(): string | undefined {
    const bufferedBytes = this.connection?.reader.bufferedBytes;
    return bufferedBytes
      ? `a partial record of ${bufferedBytes} bytes is buffered, and its last fragment has not arrived`
      : undefined;
  }

  diagnoseConnectDelay(): string | undefined {
    return this.upgradeStep && `the server has not answered ${this.upgradeStep}`;
  }

  /** Half-closes and waits for the peer's end of stream, which is the only acknowledgement of unconfirmed messages. */
  close(): Promise<void> {
    const { drainMs } = this.context.limits;
    this.connector.stop();
    this.halfOpenDetector?.stop();
    if (this.unconfirmedCount === 0 && !this.bidirectional) {
      this.destroy("this node closed");
    } else {
      this.closeTimer ??= setTimeout(
        () => this.destroy(`the peer did not close the connection within limits.drainMs = ${drainMs}`),
        drainMs,
      );
      if (this.bidirectional) this.bidirectional.close();
      else this.connection?.end();
    }
    return this.disconnected.waitUntil(() => !this.connection);
  }

  /**
   * Closes an idle connection. If messages are unconfirmed, first sends a call to procedure 0, whose reply
   * confirms that they have started. A half-close would also confirm them, but would block new calls until
   * their handlers had returned.
   */
  closeIdle(reason: string): void {
    const { connection, unprobedOperation } = this;
    if (!connection || this.closeTimer || connection.writer.unwrittenBytes > 0) return;
    if (this.unconfirmedCount === 0) {
      this.isClosingIdle = true;
      connection.destroy(reason);
    } else if (unprobedOperation) {
      this.unprobedOperation = undefined;
      // Reuse the message's xid, which cannot collide with that of a pending RPC.
      this.writeCall(createNullCall(this.lastMessageXid, unprobedOperation));
    }
  }

  flushAtExit(): number {
    return this.connection?.writer.flushAtExit() ?? 0;
  }

  destroy(reason: string): void {
    this.connector.stop();
    this.connection?.destroy(reason);
  }

  private shareConnection(source: StreamSource, isClient: boolean): void {
    const { owner, receiver, context } = this;
    const setUnconfirmedCount = (messageCount: number): void => {
      this.unconfirmedCount = messageCount;
    };
    this.bidirectional = new BidirectionalConnection(
      source,
      { owner, receiver, setUnconfirmedCount },
      context,
      isClient,
    );
    source.bidirectional = this.bidirectional;
  }

  private writeCall(call: OutgoingCall): void {
    const { writer } = this.connection as Connection;
    const flushNow = this.shouldFlushNow(call, writer);
    if (this.bidirectional) this.bidirectional.sendCall(call, flushNow);
    else writeCallRecord(writer, call, flushNow);
  }

  /** Replies to a callback on a connection that serves none, unless the server is not reading. */
  private rejectCallback(record: Slice): void {
    const { writer } = this.connection as Connection;
    const call = createIncomingCall({ address: this.address });
    const xid = readCall(record, call);
    this.context.recordRejection(call, PROGRAM_NOT_LISTED);
    if (!writer.isFull) writer.writeRecord(encodeErrorReply(xid, PROGRAM_NOT_LISTED) as Uint8Array, false);
  }

  private shouldFlushNow(call: RawCall, writer: Connection["writer"]): boolean {
    return call.oneway ? writer.scheduleTickFlush() : this.owner.awaitedReplyCount === 0;
  }

  private recordSend(call: RawCall): void {
    this.halfOpenDetector?.recordSend(call);
    if (!call.oneway) return;
    this.unconfirmedCount++;
    this.lastMessageXid = call.xid;
    this.unprobedOperation = call.operation;
    this.tickBudget.consume();
  }

  private handleRecord(record: Slice): void {
    if (isCall(record)) {
      this.rejectCallback(record);
      return;
    }
    const answersLaterCall =
      this.unconfirmedCount > 0 &&
      record.end - record.start >= 4 &&
      ((record.view.getInt32(record.start) - this.lastMessageXid) | 0) >= 0;
    const answersProbe =
      answersLaterCall &&
      !this.unprobedOperation &&
      record.view.getInt32(record.start) === this.lastMessageXid;
    if (answersLaterCall && !answersProbe) this.unconfirmedCount = 0;
    if (this.parseReply && !answersProbe) this.parseReply(record);
    else readReply(record, answersProbe ? this.probeOwner : this.owner);
  }

  /** Fails only the call whose reply is oversized, and keeps the connection open. */
  private rejectOversizedReply(head: Slice, recordBytes: number): void {
    if (isCall(head)) {
      this.rejectCallback(head);
      return;
    }
    const reason = `a reply of ${recordBytes} bytes exceeds the limit (${formatLimit(this.context.limits, "maxMessageBytes")})`;
    const refused = (xid: number): void =>
      this.owner.refused(xid, { code: "TOO_LARGE", mayHaveRun: true, reason });
    readReply(head, { replied: refused, refused });
  }

  private onConnectionEnd(reason: string | undefined): void {
    const lostMessageCount = this.closeTimer && reason === undefined ? 0 : this.unconfirmedCount;
    const wasUnanswered =
      !this.closeTimer && !this.hasUpgrade && this.connection?.readBytes === 0 && isClosedByPeer(reason);
    const hint = wasUnanswered
      ? ` before any reply: if its process has not exited, ${CONNECTION_LIMIT_HINT}`
      : "";
    const fullReason =
      (reason ?? (this.closeTimer ? "this node closed" : "the peer closed the connection")) + hint;
    const { isClosingIdle } = this;
    this.isClosingIdle = false;
    clearTimeout(this.closeTimer);
    // The source of a bidirectional connection closes it after its last reply.
    if (!this.bidirectional) this.connection?.stream.destroy();
    this.halfOpenDetector?.stop();
    this.connection = this.bidirectional = this.closeTimer = this.halfOpenDetector = undefined;
    this.unconfirmedCount = 0;
    connectedLinks.delete(this);
    if (connectedLinks.size === 0) process.off("beforeExit", closeLinksBeforeExit);
    this.connector.reportDisconnection(fullReason, lostMessageCount, isClosingIdle);
    this.disconnected.notifyAll();
  }
}
