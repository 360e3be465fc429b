/**
 * Calls in both directions on one stream. ONC RPC applies back-pressure by not reading, which would also block the
 * replies that running handlers wait for. Three rules prevent that deadlock:
 *
 * 1. A sender keeps at most a `CallWindow` of unstarted calls at its peer, and queues the others locally.
 * 2. A receiver that awaits a reply reads on, up to the node's limits instead of those of one sender.
 * 3. If the node's limits block reading for too long, the calls that await replies fail with `BUSY`.
 */
import type { Failure } from "../../../ics/common/errors.ts";
import { formatLimit, type Limits } from "../../../ics/common/limits.ts";
import type { LinkOwner, OutgoingCall, Slice, TransportContext } from "../../../ics/common/transport.ts";
import type { CapacityWaiter } from "../../../ics/common/usage.ts";
import { runInCleanContext } from "../../../util/clean-context.ts";
import type { Connection, Receiver } from "../../stream/connection.ts";
import { createNullCall, isCall, readReply, writeCallRecord } from "../messages.ts";
import { CallWindow, WINDOW_CALL_COUNT } from "./call-window.ts";

const CHECK_INTERVAL_MS = 100;
/** Reading may be blocked for `limits.maxStallMs` divided by this, which exceeds the time to evict a stalled peer. */
const STALL_DIVISOR = 5;
/** A probe's xid is that of the preceding call with this bit inverted, so that no pending call has it. */
const PROBE_BIT = 1 << 31;

/** The side of the connection that receives calls. */
export interface IncomingSide extends Required<Receiver> {
  readonly connection: Connection;
  halfClose(): void;
}

/** The side of the connection that sends calls. */
export interface OutgoingSide {
  readonly owner: LinkOwner;
  readonly receiver: Receiver;
  setUnconfirmedCount(messageCount: number): void;
}

export class BidirectionalConnection implements Receiver, CapacityWaiter {
  readonly exceededLimit = "maxUnwrittenBytes";
  private readonly incoming: IncomingSide;
  private readonly outgoing: OutgoingSide;
  private readonly connection: Connection;
  private readonly context: TransportContext;
  private readonly isClient: boolean;
  private readonly window = new CallWindow();
  private lastXid = 0;
  private lastOperation: OutgoingCall["operation"] | undefined;
  /** The xid of the unanswered procedure 0 call, whose reply confirms the calls that get none. */
  private probeXid: number | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** How long reading has been blocked since the last record. */
  private blockedMs = 0;
  /** True from a failure by rule 3 until the next reply. Meanwhile the rule applies without delay. */
  private hasStalled = false;
  private resumesOutgoingFirst = false;
  private hasEnded = false;

  /** `isClient` is true if the connection was opened for the outgoing calls. */
  constructor(incoming: IncomingSide, outgoing: OutgoingSide, context: TransportContext, isClient: boolean) {
    this.incoming = incoming;
    this.outgoing = outgoing;
    this.connection = incoming.connection;
    this.context = context;
    this.isClient = isClient;
    this.connection.receiver = this;
  }

  get awaitsReplies(): boolean {
    return !this.hasEnded && (this.outgoing.owner.awaitedReplyCount > 0 || this.probeXid !== undefined);
  }

  get hasUnconfirmedMessages(): boolean {
    return !this.hasEnded && this.window.messageCount > 0;
  }

  /** True if both peers may be waiting to write, so that only starting the queued calls lets this one read again. */
  get mustStartCalls(): boolean {
    return this.awaitsReplies && !this.connection.isReading;
  }

  wouldThrottle(): boolean {
    const { writer } = this.connection;
    const { usage, limits } = this.context;
    if (this.window.isFull || !writer.isWritable) return true;
    if (writer.unwrittenBytes === 0 || usage.unwrittenBytes < limits.maxUnwrittenBytes) return false;
    usage.addWaiter(this);
    return true;
  }

  retry(): void {
    this.context.usage.removeWaiter(this);
    this.outgoing.owner.resume();
  }

  /** `flushNow` is passed to `RecordWriter.finishRecord`. */
  sendCall(call: OutgoingCall, flushNow: boolean): void {
    const { connection } = this;
    // A server may throttle its client indefinitely, so a client's unwritten calls are no reason to disconnect.
    if (this.isClient && connection.writer.unwrittenBytes === 0) connection.hasOnlyCalls = true;
    this.lastXid = call.xid;
    this.lastOperation = call.operation;
    this.window.addCall(call.xid, call.args.length, call.oneway);
    if (!call.oneway) this.prepareForReply();
    writeCallRecord(connection.writer, call, flushNow);
    if (this.window.isHalfFull) this.sendProbe();
    this.timer ??= runInCleanContext(
      () => setInterval(this.checkProgress, CHECK_INTERVAL_MS).unref(),
      undefined,
    );
  }

  /** Half-closes after the pending replies. The reply to a last probe, or the peer's end, confirms the messages. */
  close(): void {
    if (!this.connection.writer.isWritable) return;
    if (this.hasUnconfirmedMessages && this.probeXid !== (this.lastXid ^ PROBE_BIT)) {
      this.probeXid = undefined;
      this.sendProbe();
    }
    this.incoming.halfClose();
  }

  onRecord(record: Slice): void {
    this.blockedMs = 0;
    if (isCall(record)) this.incoming.onRecord(record);
    else this.handleReply(record, () => this.outgoing.receiver.onRecord(record));
  }

  onOversizedRecord(head: Slice, recordBytes: number): void {
    this.blockedMs = 0;
    if (isCall(head)) this.incoming.onOversizedRecord(head, recordBytes);
    else this.handleReply(head, () => this.outgoing.receiver.onOversizedRecord?.(head, recordBytes));
  }

  findExceededLimit(record: Slice): keyof Limits | undefined {
    const limit = isCall(record) ? this.incoming.findExceededLimit(record) : undefined;
    if (limit && !this.connection.exceededLimit) this.onReadingBlocked();
    return limit;
  }

  /** Starts the calls that waited only for the writer: see `mustStartCalls`. */
  onReadingBlocked(): void {
    if (this.awaitsReplies && this.connection.writer.isFull) process.nextTick(() => this.incoming.onDrain());
  }

  /** The sides take turns, since the first may fill the writer again. */
  onDrain(): void {
    this.resumesOutgoingFirst = !this.resumesOutgoingFirst;
    if (this.resumesOutgoingFirst) this.outgoing.owner.resume();
    this.incoming.onDrain();
    if (!this.resumesOutgoingFirst) this.outgoing.owner.resume();
  }

  onEvicted(reason: string): void {
    this.incoming.onEvicted(reason);
  }

  onEnd(reason: string | undefined): void {
    this.hasEnded = true;
    clearInterval(this.timer);
    this.context.usage.removeWaiter(this);
    this.outgoing.receiver.onEnd(reason);
    this.incoming.onEnd(reason);
  }

  onClose(): void {
    this.incoming.onClose();
  }

  /** Makes the engine apply rule 2 to a connection that it has paused, once the call counts as awaited. */
  private prepareForReply(): void {
    if (!this.awaitsReplies && !this.connection.isReading) process.nextTick(() => this.incoming.onDrain());
  }

  private sendProbe(): void {
    if (this.probeXid !== undefined || !this.lastOperation || this.hasEnded) return;
    this.prepareForReply();
    this.probeXid = this.lastXid ^ PROBE_BIT;
    writeCallRecord(this.connection.writer, createNullCall(this.probeXid, this.lastOperation), false);
  }

  private handleReply(reply: Slice, deliverReply: () => void): void {
    const { window } = this;
    const xid = reply.end - reply.start >= 4 ? reply.view.getInt32(reply.start) : undefined;
    const wasFull = window.isFull;
    this.hasStalled = false;
    if (xid !== undefined && this.isProbeXid(xid)) {
      readReply(reply, { replied: () => {}, refused: (_xid, failure) => this.checkProbeFailure(failure) });
      if (xid === this.probeXid) this.probeXid = undefined;
      window.confirmCalls(xid ^ PROBE_BIT);
      if (window.isHalfFull) this.sendProbe();
      this.outgoing.setUnconfirmedCount(window.messageCount);
    } else {
      deliverReply();
      window.confirmCalls(xid as number);
    }
    if (wasFull && !window.isFull) this.outgoing.owner.resume();
  }

  /** Also true for an earlier probe that `close` has superseded. */
  private isProbeXid(xid: number): boolean {
    return this.probeXid !== undefined && (this.probeXid - xid) >>> 0 <= WINDOW_CALL_COUNT;
  }

  /** A gateway that has lost messages fails their sender's next call. */
  private checkProbeFailure({ code }: Failure): void {
    if (code === "SYSTEM_ERR" && this.hasUnconfirmedMessages)
      throw new Error("the procedure 0 call sent to confirm one-way messages failed with SYSTEM_ERR");
  }

  private readonly checkProgress = (): void => {
    const { owner } = this.outgoing;
    const { limits } = this.context;
    if (this.hasUnconfirmedMessages || (!this.window.isEmpty && owner.awaitedReplyCount === 0))
      this.sendProbe();
    if (!this.awaitsReplies) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    if (this.mustStartCalls) this.incoming.onDrain();
    this.blockedMs = this.mustStartCalls ? this.blockedMs + CHECK_INTERVAL_MS : 0;
    if (this.blockedMs === 0 || (!this.hasStalled && this.blockedMs < limits.maxStallMs / STALL_DIVISOR))
      return;
    this.hasStalled = true;
    const limit = this.context.usage.findCapacityLimit(0) ?? "maxPartialBytes";
    owner.failPendingCalls?.(
      "BUSY",
      `no reply can be read, because it would follow incoming calls for which this node has no capacity (${formatLimit(limits, limit)})`,
    );
  };
}
