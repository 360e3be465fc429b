import type { Duplex } from "node:stream";
import type { Writer } from "../../../../xdr/index.ts";
import type { SecuredCall } from "../../../ics/common/authenticator.ts";
import { createNotRunFailure, type Failure, isErrorReply } from "../../../ics/common/errors.ts";
import { formatLimit, type Limits } from "../../../ics/common/limits.ts";
import {
  type CallerConnection,
  createIncomingCall,
  type IncomingCall,
  type Intake,
  type Peer,
  type ProgramVersion,
  type Slice,
  type Source,
  type TransportContext,
} from "../../../ics/common/transport.ts";
import { reportRejectedHandshake } from "../../handshake-reporter.ts";
import { Connection, type Dial, type Receiver } from "../../stream/connection.ts";
import { isLastReply } from "../../stream/last-reply.ts";
import {
  encodeErrorReply,
  encodeReply,
  INVALID_TLS_PROBE,
  MAX_HEADER_BYTES,
  REPLY_HEADER_BYTES,
  readCall,
  TLS_UNAVAILABLE,
  writeReplyHeader,
} from "../messages.ts";
import type { BidirectionalConnection } from "./bidirectional.ts";
import { findUnlistedFailure } from "./listed-services.ts";

/** An idle C client does not detect a half-close, so its connection is destroyed after this much inactivity. */
const LINGER_MS = 250;

/** The xid of a call, or its RPCSEC_GSS state. */
type Route = number | SecuredCall;

const sourcesByConnection = new WeakMap<object, StreamSource>();

/** Returns the source whose `callerConnection` is `value`, if there is one. */
export function findCallerSource(value: unknown): StreamSource | undefined {
  return sourcesByConnection.get(value as object);
}

/** The server side of ONC RPC over one stream. */
export class StreamSource implements Source, Receiver {
  readonly channel = undefined;
  readonly localAddress: string;
  readonly intake: Intake;
  readonly connection: Connection;
  readonly context: TransportContext;
  /** Set once this node also sends calls on the connection. */
  bidirectional: BidirectionalConnection | undefined = undefined;
  /** True once the read side has ended. */
  hasEnded = false;
  /** The only services that the peer may call. Undefined if it may call all. */
  private readonly listedServices: readonly ProgramVersion[] | undefined;
  private exposedConnection: CallerConnection | undefined = undefined;
  private resolveClosed: (() => void) | undefined = undefined;
  private readonly call: IncomingCall;
  private readonly onClosed: () => void;
  private wasEvicted = false;
  private lingerTimer: NodeJS.Timeout | undefined;

  constructor(
    stream: Duplex | Dial | Connection,
    peer: Peer,
    localAddress: string,
    context: TransportContext,
    onClosed: () => void,
    listedServices?: readonly ProgramVersion[],
  ) {
    this.listedServices = listedServices;
    this.localAddress = localAddress;
    this.context = context;
    this.onClosed = onClosed;
    this.call = createIncomingCall(Object.freeze(peer));
    this.connection =
      stream instanceof Connection
        ? stream
        : new Connection(stream, context.limits.maxMessageBytes + MAX_HEADER_BYTES, this);
    this.connection.countIncomingCalls(context, 0);
    this.connection.countOutgoingReplies(context);
    this.connection.pauseUntil(context.starting);
    this.intake = context.addSource(this);
  }

  get peer(): Peer {
    return this.call.peer;
  }

  get isCongested(): boolean {
    const { writer } = this.connection;
    return writer.isFull && writer.isWritable && !this.bidirectional?.mustStartCalls;
  }

  get awaitsReplies(): boolean {
    return this.bidirectional?.awaitsReplies === true;
  }

  get callerConnection(): CallerConnection {
    if (!this.exposedConnection) {
      const { promise, resolve } = Promise.withResolvers<void>();
      this.exposedConnection = Object.freeze({ peer: this.call.peer, closed: promise });
      this.resolveClosed = resolve;
      sourcesByConnection.set(this.exposedConnection, this);
      if (this.hasEnded) resolve();
    }
    return this.exposedConnection;
  }

  /** True if a handler may send calls on the connection. */
  get mayCarryCallbacks(): boolean {
    return this.exposedConnection !== undefined || this.bidirectional !== undefined;
  }

  get hasUnwrittenReplies(): boolean {
    return this.connection.hasUnwrittenReplies;
  }

  findExceededLimit(): keyof Limits | undefined {
    return this.context.usage.findCapacityLimit(0);
  }

  onRecord(record: Slice): void {
    this.submitCall(record, undefined);
  }

  /** Fails only the oversized call, since a gateway's connection carries the calls of many clients. */
  onOversizedRecord(head: Slice, recordBytes: number): void {
    const { call, context } = this;
    const reason = `a call of ${recordBytes} bytes, including its header, exceeds ${formatLimit(context.limits, "maxMessageBytes")}`;
    context.events.reportFault(`a call from ${call.peer.address}`, reason);
    this.submitCall(head, createNotRunFailure("TOO_LARGE", reason));
  }

  onEvicted(reason: string): void {
    this.wasEvicted = true;
    this.context.events.reportFault(
      `the connection of ${this.call.peer.address}`,
      `connection dropped: ${reason}`,
    );
  }

  onDrain(): void {
    this.intake.resume();
  }

  /**
   * Queued calls still run, since any of them may be batched, unless the client was evicted for not reading
   * replies. A client that only half-closed still receives its replies.
   */
  onEnd(): void {
    this.hasEnded = true;
    this.resolveClosed?.();
    this.intake.abortCalls(this.wasEvicted && this.hasUnwrittenReplies ? "drop" : "run");
    this.intake.end();
    this.intake.waitUntilIdle().then(() => this.halfClose());
  }

  onClose(): void {
    clearInterval(this.lingerTimer);
    this.intake.resume();
    this.onClosed();
  }

  getXid(route: unknown): number {
    return typeof route === "number" ? route : (route as SecuredCall).xid;
  }

  findResultFailure(byteCount: number): Failure | undefined {
    return byteCount > this.context.limits.maxMessageBytes
      ? { code: "SYSTEM_ERR", mayHaveRun: true }
      : undefined;
  }

  reply(id: number, route: unknown, body: Writer): void {
    const failure = this.findResultFailure(body.length);
    if (failure) {
      const { maxMessageBytes } = this.context.limits;
      const subject = `a reply to ${this.call.peer.address}`;
      this.context.events.reportFault(
        subject,
        `a result of ${body.length} bytes exceeds limits.maxMessageBytes = ${maxMessageBytes}`,
      );
      this.refuse(id, route, failure);
      return;
    }
    const { writer } = this.connection;
    if (typeof route !== "number") {
      this.finishCall(route as Route, encodeReply(this.getXid(route), body), isLastReply(this));
      return;
    }
    this.connection.hasOnlyCalls = false;
    const at = writer.beginRecord(REPLY_HEADER_BYTES, body.length);
    writeReplyHeader(writer.view, at, route);
    writer.appendBody(body);
    writer.finishRecord(isLastReply(this));
  }

  refuse(_id: number, route: unknown, failure: Failure): void {
    this.finishCall(route as Route, encodeErrorReply(this.getXid(route), failure), false);
    // Only a gateway produces these failures. Half-close, so that no later reply appears to confirm this call.
    if (!isErrorReply(failure) && !["TIMEOUT", "CLOSED", "TOO_LARGE"].includes(failure.code))
      this.halfClose();
  }

  forget(_id: number, route: unknown): void {
    this.finishCall(route as Route, undefined, false);
  }

  yieldToEventLoop(): void {
    this.connection.yieldToEventLoop();
  }

  throttle(isThrottled: boolean): void {
    this.connection.setPaused(isThrottled);
    if (isThrottled) this.bidirectional?.onReadingBlocked();
  }

  /** Flushes pending replies and ends the write side. Messages in flight are still read. */
  halfClose(): void {
    const { connection } = this;
    const { stream } = connection;
    if (this.lingerTimer || stream.destroyed) return;
    let lastUnwrittenBytes = -1;
    let stalledMs = 0;
    this.intake.rejectNewRpcs();
    connection.end();
    this.lingerTimer = setInterval(() => {
      const hasProgressed =
        connection.hasReceivedData ||
        !connection.isReading ||
        this.bidirectional?.hasUnconfirmedMessages ||
        connection.writer.unwrittenBytes !== lastUnwrittenBytes;
      stalledMs = hasProgressed ? 0 : stalledMs + LINGER_MS;
      connection.hasReceivedData = false;
      lastUnwrittenBytes = connection.writer.unwrittenBytes;
      if (stalledMs >= (lastUnwrittenBytes === 0 ? LINGER_MS : this.context.limits.drainMs)) stream.destroy();
    }, LINGER_MS);
  }

  private rejectTlsProbe(): void {
    if ("encrypted" in this.connection.stream) {
      this.call.rejection = INVALID_TLS_PROBE;
    } else {
      reportRejectedHandshake(
        this.context,
        "from",
        this.call.peer.address,
        `the client requested RPC over TLS, but ${this.localAddress} is not a tls:// address`,
      );
    }
  }

  private finishCall(route: Route, reply: Uint8Array | undefined, flushNow: boolean): void {
    const record = typeof route === "number" ? reply : route.finishCall(reply);
    if (!record) return;
    this.connection.hasOnlyCalls = false;
    this.connection.writer.writeRecord(record, flushNow);
  }

  /** `bodyFailure` is set if `message` is only the head of its record. */
  private submitCall(message: Slice, bodyFailure: Failure | undefined): void {
    const { call } = this;
    const headerStart = message.start;
    const xid = readCall(message, call);
    if (call.rejection === TLS_UNAVAILABLE) this.rejectTlsProbe();
    const unlisted =
      this.listedServices &&
      call.rejection?.code !== "RPC_MISMATCH" &&
      findUnlistedFailure(this.listedServices, call);
    // With a rejection other than AUTH_ERROR, the authenticator only clears the previous call's principal.
    if (unlisted) call.rejection = unlisted;
    const secured = this.context.authenticator?.authenticateCall(call, message, headerStart, bodyFailure);
    // A call that has a response is queued as a rejected one, so that back-pressure applies to it.
    if (secured && !secured.args && !secured.response) return;
    if (bodyFailure) {
      call.rejection = bodyFailure;
      message.start = message.end;
    }
    call.route = secured ?? xid;
    // Assign a local id, because a client may reuse an xid for concurrent calls.
    call.id = (call.id + 1) & 0x3fff_ffff;
    this.intake.receive(call, secured?.args ?? message);
  }
}
