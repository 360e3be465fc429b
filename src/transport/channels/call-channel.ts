import type { X509Certificate } from "node:crypto";
import type { Writer } from "../../../xdr/index.ts";
import { getChannelPriority } from "../../ics/common/channels.ts";
import { createNotRunFailure, type Failure } from "../../ics/common/errors.ts";
import type { Limits } from "../../ics/common/limits.ts";
import { copyValidMetadata, MAX_METADATA_BYTES } from "../../ics/common/metadata.ts";
import {
  createIncomingCall,
  type IncomingCall,
  type Intake,
  type Slice,
  type Source,
} from "../../ics/common/transport.ts";
import type { Connection, Receiver } from "../stream/connection.ts";
import { isLastReply } from "../stream/last-reply.ts";
import { isOnewayCall, MAX_HEADER_BYTES, readCall, writeFailure, writeReply } from "./frames.ts";
import type { InboundSession } from "./inbound-session.ts";
import { ReceiveWindow } from "./window.ts";
import { xdr_flow } from "./wire.gen.ts";

/** The delay for coalescing flow reports about one-way messages. */
const REPORT_DELAY_MS = 4;
/** The maximum number of signals buffered for calls that have not arrived yet. */
const MAX_EARLY_SIGNALS = 65_536;
/** The sentinel signal name for cancellation. Real signal names are never empty. */
export const CANCEL = "";

/** The server side of a connection that carries calls. */
export class CallChannel implements Source, Receiver {
  readonly channel: number;
  readonly connection: Connection;
  readonly intake: Intake;
  /** True once the read side of the connection has ended. */
  hasEnded = false;
  private readonly session: InboundSession;
  private readonly window: ReceiveWindow;
  private readonly call: IncomingCall;
  /** The certificate of this connection, which can be newer than the session's. */
  private readonly certificate: X509Certificate | undefined;
  private reportTimer: NodeJS.Timeout | undefined;
  private lastXid: number | undefined;
  /** Signal names by xid. Signals use the control connection, so they can arrive before their calls. */
  private readonly earlySignals = new Map<number, string[]>();
  private earlySignalCount = 0;

  constructor(
    session: InboundSession,
    channel: number,
    connection: Connection,
    certificate: X509Certificate | undefined,
  ) {
    const { context, peer } = session;
    this.session = session;
    this.channel = channel;
    this.connection = connection;
    this.window = new ReceiveWindow(context.limits.maxQueuedCalls, context.limits.maxQueuedBytes);
    this.call = createIncomingCall(peer);
    this.certificate = certificate;
    this.updatePeer();
    connection.receiver = this;
    connection.reader.maxRecordBytes = context.limits.maxMessageBytes + MAX_HEADER_BYTES + MAX_METADATA_BYTES;
    connection.countIncomingCalls(context, getChannelPriority(channel));
    this.intake = context.addSource(this);
  }

  get isCongested(): boolean {
    return this.session.getReplyWriter(this.channel)?.isFull === true;
  }

  get hasUnwrittenReplies(): boolean {
    return (this.session.getReplyWriter(this.channel)?.unwrittenBytes ?? 0) > 0;
  }

  /** Applies `session.peer` to later calls. */
  updatePeer(): void {
    const { certificate } = this;
    if (certificate) this.call.peer = Object.freeze({ ...this.session.peer, certificate });
  }

  findExceededLimit(frame: Slice): keyof Limits | undefined {
    const priority = getChannelPriority(this.channel);
    // An RPC with priority above 0 is rejected with BUSY instead of waiting for capacity.
    return priority > 0 && !isOnewayCall(frame)
      ? undefined
      : this.session.context.usage.findCapacityLimit(priority);
  }

  onEvicted(reason: string): void {
    this.session.reportEviction(reason);
  }

  onRecord(frame: Slice): void {
    const { call, session } = this;
    readCall(frame, call);
    call.encodedMetadata &&= copyValidMetadata(call.encodedMetadata);
    const { id } = call;
    if (call.oneway) this.window.countReceivedMessage();
    else if (!session.isShuttingDown && !session.getReplyWriter(this.channel))
      throw new Error(`received an RPC on channel ${this.channel}, whose reply channel is not open`);
    this.lastXid = id;
    const signals = this.earlySignalCount > 0 ? this.takeEarlySignals(id) : undefined;
    call.rejection =
      !call.oneway && !call.nosignal && signals?.includes(CANCEL)
        ? createNotRunFailure("CANCELLED")
        : undefined;
    this.intake.receive(call, frame);
    call.encodedMetadata = undefined;
    if (signals) for (const name of signals) this.signal(id, name);
    this.scheduleFlowReport();
  }

  signal(xid: number, name: string): void {
    if (this.lastXid !== undefined && ((xid - this.lastXid) | 0) <= 0) {
      if (name === CANCEL) this.intake.cancel(xid);
      else this.intake.signal(xid, name);
    } else if (this.earlySignalCount < MAX_EARLY_SIGNALS) {
      this.earlySignalCount++;
      this.earlySignals.getOrInsert(xid, []).push(name);
    }
  }

  onEnd(reason: string | undefined): void {
    this.hasEnded = true;
    this.intake.end();
    this.session.onCallChannelEnd(this, reason);
  }

  onClose(): void {
    clearTimeout(this.reportTimer);
    this.session.onConnectionClose(this.connection);
  }

  get localAddress(): string {
    return this.session.localAddress;
  }

  findResultFailure(byteCount: number): Failure | undefined {
    const { peerMaxMessageBytes, context } = this.session;
    return byteCount > Math.min(peerMaxMessageBytes, context.limits.maxMessageBytes)
      ? { code: "TOO_LARGE", mayHaveRun: true }
      : undefined;
  }

  reply(xid: number, route: unknown, body: Writer): void {
    const writer = this.session.getReplyWriter(this.channel);
    const failure = this.findResultFailure(body.length);
    if (failure) {
      this.refuse(xid, route, failure);
    } else if (writer) {
      writeReply(writer, xid, body);
      writer.finishRecord(isLastReply(this));
    }
  }

  refuse(xid: number, _route: unknown, failure: Failure): void {
    const writer = this.session.getReplyWriter(this.channel);
    if (!writer) return;
    writeFailure(writer, xid, failure);
    writer.finishRecord(false);
  }

  yieldToEventLoop(): void {
    this.connection.yieldToEventLoop();
  }

  throttle(isThrottled: boolean): void {
    this.window.isThrottled = isThrottled;
    this.connection.setPaused(isThrottled);
    this.sendFlowReport();
  }

  dequeued(bytes: number, oneway: boolean): void {
    this.window.countDequeuedCall(bytes, oneway);
    if (this.window.isReportUrgent) this.sendFlowReport();
    else this.scheduleFlowReport();
  }

  readonly sendFlowReport = (): void => {
    clearTimeout(this.reportTimer);
    this.reportTimer = undefined;
    const record = xdr_flow.encode(this.window.takeReport());
    const { writer } = this.connection;
    // Writing to a closed peer resets the connection, which would discard received but unread messages.
    if (this.session.isShuttingDown) return;
    if (writer.isFull)
      setImmediate(() =>
        this.connection.destroy(`the peer is not reading flow reports on channel ${this.channel}`),
      );
    else writer.writeRecord(record);
  };

  private scheduleFlowReport(): void {
    if (!this.reportTimer && this.window.hasUnreportedMessages)
      this.reportTimer = setTimeout(this.sendFlowReport, REPORT_DELAY_MS);
  }

  private takeEarlySignals(xid: number): string[] | undefined {
    const names = this.earlySignals.get(xid);
    this.earlySignals.delete(xid);
    this.earlySignalCount -= names?.length ?? 0;
    return names;
  }
}
