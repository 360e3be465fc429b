import type { RemoteInfo } from "node:dgram";
import type { Writer } from "../../../../xdr/index.ts";
import { IDENTITY_WORD_COUNT, type SecuredCall } from "../../../ics/common/authenticator.ts";
import { createNotRunFailure, type Failure } from "../../../ics/common/errors.ts";
import { formatLimit } from "../../../ics/common/limits.ts";
import {
  createIncomingCall,
  type Intake,
  type Listener,
  type Slice,
  type Source,
  type TransportContext,
} from "../../../ics/common/transport.ts";
import { getMonotonicMs } from "../../../util/clock.ts";
import { ConditionVariable } from "../../../util/condition-variable.ts";
import { formatAddress } from "../../address.ts";
import { drainClient } from "../drain.ts";
import { encodeErrorReply, encodeReply, REPLY_HEADER_BYTES, readCall } from "../messages.ts";
import { mixWord } from "./call-digest.ts";
import { MAX_DATAGRAM_BYTES, toSlice } from "./datagram.ts";
import { DiscardReporter } from "./discard-reporter.ts";
import { type CallKey, createCallKey, MAX_CACHED_CALLS, ReplyCache } from "./reply-cache.ts";
import type { DatagramPath, ServerSockets } from "./server-sockets.ts";

/** The length of the argument prefix that is hashed to distinguish calls with the same source port and xid. */
const CHECKSUM_BYTES = 256;
/** The maximum number of replies queued for the kernel. Further replies are dropped, and clients resend those calls. */
const MAX_UNSENT_REPLIES = 4096;
const EXPIRY_INTERVAL_MS = 1000;
/** The call may have run, and its result is not available. */
const RESULT_LOST: Failure = { code: "SYSTEM_ERR", mayHaveRun: true };
/** The space reserved for an RPCSEC_GSS verifier and the protection of a result. */
const PROTECTION_BYTES = 160;
const NO_IDENTITY: readonly number[] = new Array(IDENTITY_WORD_COUNT).fill(0);

interface ReplyTarget {
  readonly path: DatagramPath;
  readonly xid: number;
  readonly key: CallKey;
  readonly secured: SecuredCall | undefined;
}

function computeChecksum({ bytes, view, start, end }: Slice): number {
  const prefixEnd = Math.min(end, start + CHECKSUM_BYTES);
  let sum = end - start;
  let at = start;
  for (; at + 4 <= prefixEnd; at += 4) sum = mixWord(sum, view.getInt32(at));
  for (; at < prefixEnd; at++) sum = mixWord(sum, bytes[at]);
  return sum;
}

/** The server side of ONC RPC over UDP. One `Source` serves all clients. */
export class DatagramListener implements Listener, Source {
  readonly address: string;
  readonly channel = undefined;
  readonly isCongested = false;
  private readonly sockets: ServerSockets;
  private readonly discards: DiscardReporter;
  private readonly expiryTimer: NodeJS.Timeout;
  private readonly context: TransportContext;
  private readonly intake: Intake;
  private readonly cache = new ReplyCache();
  private readonly flushed = new ConditionVariable();
  private lastSender: RemoteInfo | undefined;
  private lastSenderAddress = "";
  private nextId = 0;
  private deferredCount = 0;
  private pendingSendCount = 0;
  private isThrottled = false;
  private isClosed = false;

  constructor(context: TransportContext, address: string, sockets: ServerSockets) {
    this.context = context;
    this.address = address;
    this.sockets = sockets;
    this.discards = new DiscardReporter(context, address);
    this.expiryTimer = setInterval(
      () => this.cache.removeExpired(getMonotonicMs()),
      EXPIRY_INTERVAL_MS,
    ).unref();
    this.intake = context.addSource(this);
    sockets.start({
      onDatagram: (datagram, path) => this.onDatagram(datagram, path),
      onError: (error) => context.events.reportFault(`listening on ${address}`, error),
    });
  }

  get localAddress(): string {
    return this.address;
  }

  private getMaxResultBytes(route: unknown): number {
    const overheadBytes = REPLY_HEADER_BYTES + ((route as ReplyTarget).secured ? PROTECTION_BYTES : 0);
    return Math.min(MAX_DATAGRAM_BYTES - overheadBytes, this.context.limits.maxMessageBytes);
  }

  getXid(route: unknown): number {
    return (route as ReplyTarget).xid;
  }

  findResultFailure(byteCount: number, route: unknown): Failure | undefined {
    return byteCount > this.getMaxResultBytes(route) ? RESULT_LOST : undefined;
  }

  reply(id: number, route: unknown, body: Writer): void {
    const { key, xid } = route as ReplyTarget;
    const failure = this.findResultFailure(body.length, route);
    if (failure) {
      const subject = `a reply to ${key.clientAddress}`;
      this.context.events.reportFault(
        subject,
        `a result of ${body.length} bytes exceeds the limit of ${this.getMaxResultBytes(route)} bytes (the smaller of the UDP maximum and limits.maxMessageBytes)`,
      );
      this.refuse(id, route, failure);
      return;
    }
    this.finishCall(route as ReplyTarget, encodeReply(xid, body));
  }

  refuse(_id: number, route: unknown, failure: Failure): void {
    this.finishCall(route as ReplyTarget, encodeErrorReply((route as ReplyTarget).xid, failure));
  }

  forget(_id: number, route: unknown): void {
    this.finishCall(route as ReplyTarget, undefined);
  }

  onDiscarded(messageCount: number): void {
    this.context.usage.discardedMessageCount += messageCount;
  }

  throttle(isThrottled: boolean): void {
    this.isThrottled = isThrottled;
  }

  async drainPriority(priority: number): Promise<void> {
    if (priority > 0) return;
    await drainClient(this.intake);
    // The kernel sends this socket its share of the port's clients for as long as it is open.
    if (this.sockets.isShared) await this.intake.waitUntilIdle().then(() => this.close());
  }

  async close(): Promise<void> {
    await this.flushed.waitUntil(() => this.pendingSendCount === 0);
    this.destroy();
  }

  destroy(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.sockets.close();
    clearInterval(this.expiryTimer);
    this.discards.flushReports();
    this.intake.abortCalls("run");
    this.intake.end();
  }

  private onDatagram(datagram: Buffer, path: DatagramPath): void {
    const { starting, limits, authenticator } = this.context;
    if (path.sender.port === 0) return;
    if (starting && this.deferredCount++ < limits.maxQueuedCalls) {
      starting.then(() => this.onDatagram(datagram, path));
      return;
    }
    const message = toSlice(datagram);
    const call = createIncomingCall({ address: this.formatSender(path.sender) });
    let xid: number;
    try {
      xid = readCall(message, call);
    } catch {
      return;
    }
    if (starting) {
      const reason = `the node is starting (${formatLimit(limits, "maxQueuedCalls")})`;
      this.discards.addStartupDiscard(call, starting, reason);
      return;
    }
    const secured = authenticator?.authenticateCall(call, message, 0);
    if (secured && !secured.args) {
      // Not cached, since the reply to a forged call would then answer the genuine one.
      this.sendReply(undefined, path, secured);
      if (secured.response && call.rejection && !call.isControl)
        this.context.recordRejection(call, call.rejection);
      return;
    }
    const args = secured?.args ?? message;
    if (args.end - args.start > limits.maxMessageBytes) call.rejection ??= createNotRunFailure("TOO_LARGE");
    const { oneway, idempotent } = this.context.findOperation(call);
    const { program, version, procedure, auth } = call;
    const identity = [xid, program, version, procedure, auth ? 1 : 0, auth?.uid ?? 0, computeChecksum(args)];
    if (authenticator) identity.push(...(secured?.identity ?? NO_IDENTITY));
    const key = createCallKey(call.peer.address, identity, idempotent && !oneway);
    const cached = this.cache.findCall(key, getMonotonicMs());
    if (cached === "unanswered") {
      secured?.finishCall(undefined);
    } else if (cached !== "new") {
      this.sendReply(cached === "evicted" ? encodeErrorReply(xid, RESULT_LOST) : cached, path, secured);
    } else if (this.isClosed || this.isThrottled) {
      // UDP has no back-pressure, so the call is dropped. The client resends an RPC, but not a one-way message.
      const reason = this.isClosed ? "the listener is closed" : "the listener is throttled";
      if (oneway) this.discards.addDiscards(1, reason);
      secured?.finishCall(undefined);
    } else if (this.cache.startCall(key)) {
      call.id = this.nextId = (this.nextId + 1) & 0x3fff_ffff;
      call.route = { path, xid, key, secured } satisfies ReplyTarget;
      this.intake.receive(call, args);
    } else {
      this.discards.addDiscards(Number(oneway), `the reply cache is full (${MAX_CACHED_CALLS} calls)`);
      secured?.finishCall(undefined);
    }
  }

  /** Reuses the string for consecutive calls of one client, since a new one must be flattened and hashed. */
  private formatSender(sender: RemoteInfo): string {
    if (sender.port !== this.lastSender?.port || sender.address !== this.lastSender.address) {
      this.lastSender = sender;
      this.lastSenderAddress = formatAddress("udp", sender.address, sender.port);
    }
    return this.lastSenderAddress;
  }

  private finishCall({ key, path, secured }: ReplyTarget, reply: Uint8Array | undefined): void {
    this.cache.finishCall(key, getMonotonicMs(), reply);
    this.sendReply(reply, path, secured);
  }

  /** Replies are cached unprotected, because a resend has a new RPCSEC_GSS sequence number. */
  private sendReply(
    reply: Uint8Array | undefined,
    path: DatagramPath,
    secured: SecuredCall | undefined,
  ): void {
    const datagram = secured ? secured.finishCall(reply) : reply;
    if (!datagram || this.isClosed || this.pendingSendCount >= MAX_UNSENT_REPLIES) return;
    this.pendingSendCount++;
    this.sockets.send(datagram, path, this.onSent);
  }

  private readonly onSent = (): void => {
    if (--this.pendingSendCount === 0) this.flushed.notifyAll();
  };
}
