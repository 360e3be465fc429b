import type { RemoteInfo, Socket } from "node:dgram";
import type { AddressInfo } from "node:net";
import { createNotRunFailure, type Failure } from "../../../ics/common/errors.ts";
import { flattenWriter } from "../../../ics/common/flatten-writer.ts";
import type { LinkOwner, OutgoingCall, TransportContext } from "../../../ics/common/transport.ts";
import { getMonotonicMs } from "../../../util/clock.ts";
import { ConditionVariable } from "../../../util/condition-variable.ts";
import { IdTable } from "../../../util/id-table.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { isLoopback } from "../../address.ts";
import { createDataView } from "../../stream/record-reader.ts";
import { Connector } from "../connector.ts";
import { getCallHeaderBytes, readReply, writeCallHeader } from "../messages.ts";
import type { MessageEncoder, RawCall, RawLink } from "../raw-link.ts";
import { TickBudget } from "../tick-budget.ts";
import { MAX_DATAGRAM_BYTES, toSlice } from "./datagram.ts";
import { type ClientSockets, closeClientSockets } from "./sockets.ts";
import { decryptXid, encryptXid } from "./xid.ts";

const INITIAL_RESEND_MS = 500;
const MAX_RESEND_MS = 8000;
const RESEND_CHECK_MS = 100;
/** The limit on bytes in flight (neither answered nor resent): about half of Linux's default receive buffer. */
const WINDOW_BYTES = 96 * 1024;
/** The approximate receive-buffer overhead of each datagram in the kernel. */
const DATAGRAM_OVERHEAD_BYTES = 1024;
const MESSAGES_PER_TURN = 16;

interface PendingCall {
  /** The datagram, or the function that encodes each resend. */
  readonly datagram: Uint8Array | MessageEncoder;
  /** The bytes that this call adds to `usedWindowBytes`. */
  windowBytes: number;
  resendDelayMs: number;
  resendAt: number;
  /** The time after which resending stops. For a call without a timeout, `limits.timeoutMs` determines it. */
  readonly lastResendAt: number;
}

/** The client side of ONC RPC over UDP. */
export class DatagramLink implements RawLink {
  readonly maxCallBytes = MAX_DATAGRAM_BYTES;
  readonly isDatagram = true;
  parseReply: RawLink["parseReply"];
  private readonly owner: LinkOwner;
  private readonly context: TransportContext;
  private readonly connector: Connector;
  private readonly tickBudget: TickBudget;
  private pendingCalls = new IdTable<PendingCall>();
  private readonly flushed = new ConditionVariable();
  private sockets: ClientSockets | undefined;
  /** The source address of the latest reply. */
  private replyAddress: string | undefined;
  private timer: NodeJS.Timeout | undefined;
  private usedWindowBytes = 0;
  private pendingSendCount = 0;
  /** The number of one-way messages sent since the last datagram from the server. */
  private unconfirmedCount = 0;

  constructor(
    address: string,
    connect: (signal: AbortSignal) => Promise<ClientSockets>,
    owner: LinkOwner,
    context: TransportContext,
  ) {
    this.owner = owner;
    this.context = context;
    this.tickBudget = new TickBudget(MESSAGES_PER_TURN, owner);
    this.connector = new Connector(address, owner, context, async (signal) => {
      this.sockets = await connect(signal);
      const { connected, unconnected } = this.sockets;
      const server = connected.remoteAddress();
      for (const socket of [connected, unconnected]) {
        socket?.unref();
        socket?.on("message", (datagram, sender) => this.onDatagram(datagram, sender, server));
        socket?.on("error", (error) => this.onSocketError(connected, error));
      }
    });
  }

  wouldThrottle(call: OutgoingCall): boolean {
    if (this.sockets)
      return call.oneway
        ? this.tickBudget.isExhausted || this.pendingSendCount >= MESSAGES_PER_TURN
        : this.usedWindowBytes >= WINDOW_BYTES;
    this.connector.dial();
    return true;
  }

  send(call: OutgoingCall): boolean | Failure {
    const headerBytes = getCallHeaderBytes(call);
    const bytes = headerBytes + call.args.length;
    if (bytes > MAX_DATAGRAM_BYTES) {
      return createNotRunFailure(
        "TOO_LARGE",
        `a call of ${bytes} bytes, including its header, exceeds the UDP maximum of ${MAX_DATAGRAM_BYTES} bytes`,
      );
    }
    if (this.wouldThrottle(call)) return false;
    const datagram = flattenWriter(call.args, headerBytes);
    const view = createDataView(datagram);
    writeCallHeader(view, 0, call);
    view.setInt32(0, encryptXid(call.xid));
    this.sendFirstDatagram(call, datagram, datagram);
    return true;
  }

  sendRawCall(call: RawCall, encodeMessage: MessageEncoder): void {
    const datagram = encodeMessage(encryptXid(call.xid));
    if (datagram) this.sendFirstDatagram(call, datagram, encodeMessage);
  }

  cancel({ xid }: RawCall): void {
    if (this.removePendingCall(xid)) queueMicrotask(() => this.owner.resume());
  }

  async close(): Promise<void> {
    await this.flushed.waitUntil(() => this.pendingSendCount === 0);
    this.destroy("this node closed");
  }

  closeIdle(reason: string): void {
    if (this.pendingSendCount === 0) this.destroy(reason, 0, true);
  }

  /** A datagram is passed to the kernel as it is sent, unless the socket's buffer is full. */
  flushAtExit(): number {
    return Math.min(this.sockets?.connected.getSendQueueCount() ?? 0, this.unconfirmedCount);
  }

  destroy(reason: string, lostMessageCount = 0, isIdle = false): void {
    this.connector.stop();
    if (!this.sockets) return;
    closeClientSockets(this.sockets);
    clearInterval(this.timer);
    this.sockets = this.replyAddress = this.timer = undefined;
    this.pendingCalls = new IdTable();
    this.usedWindowBytes = this.pendingSendCount = this.unconfirmedCount = 0;
    this.flushed.notifyAll();
    this.connector.reportDisconnection(reason, lostMessageCount, isIdle);
  }

  private onSocketError(socket: Socket, error: Error): void {
    if (socket === this.sockets?.connected) this.destroy(getErrorMessage(error), this.unconfirmedCount);
  }

  private sendFirstDatagram(call: RawCall, datagram: Uint8Array, resend: PendingCall["datagram"]): void {
    if (call.oneway) {
      this.unconfirmedCount++;
      this.tickBudget.consume();
    } else {
      this.addPendingCall(call, datagram.length, resend);
    }
    this.sendDatagram(datagram);
  }

  private resendCall(xid: number, { datagram }: PendingCall): void {
    const bytes = typeof datagram === "function" ? datagram(encryptXid(xid)) : datagram;
    if (bytes) this.sendDatagram(bytes);
  }

  private sendDatagram(datagram: Uint8Array): void {
    const socket = (this.sockets as ClientSockets).connected;
    this.pendingSendCount++;
    socket.send(datagram, (error) => {
      if (error) this.onSocketError(socket, error);
      if (socket !== this.sockets?.connected || --this.pendingSendCount > 0) return;
      this.flushed.notifyAll();
      this.owner.resume();
    });
  }

  private addPendingCall(
    { xid, remainingMs }: RawCall,
    byteCount: number,
    datagram: PendingCall["datagram"],
  ): void {
    const time = getMonotonicMs();
    const windowBytes = byteCount + DATAGRAM_OVERHEAD_BYTES;
    const lastResendAt = time + (remainingMs === Infinity ? this.context.limits.timeoutMs : remainingMs);
    this.pendingCalls.set(xid, {
      datagram,
      windowBytes,
      resendDelayMs: INITIAL_RESEND_MS,
      resendAt: time + INITIAL_RESEND_MS,
      lastResendAt,
    });
    this.usedWindowBytes += windowBytes;
    this.timer ??= setInterval(() => this.resendDueCalls(), RESEND_CHECK_MS).unref();
  }

  /** Removes a pending call. Returns true if the window was full and now has capacity. */
  private removePendingCall(xid: number): boolean {
    const wasFull = this.usedWindowBytes >= WINDOW_BYTES;
    this.usedWindowBytes -= this.pendingCalls.take(xid)?.windowBytes ?? 0;
    return wasFull && this.usedWindowBytes < WINDOW_BYTES;
  }

  /**
   * Validates a reply's source. A multi-homed server may reply from any of its addresses, so these rules only
   * make spoofing harder.
   */
  private isPlausibleSource({ address, port }: RemoteInfo, server: AddressInfo, call?: PendingCall): boolean {
    if (port !== server.port) return false;
    if (address === server.address || address === this.replyAddress) return true;
    if (!call || (isLoopback(server.address) && !isLoopback(address))) return false;
    // The source address changes only with the server's routing, so accept a new one only after a resend.
    return this.replyAddress === undefined || call.resendDelayMs > INITIAL_RESEND_MS;
  }

  private onDatagram(datagram: Buffer, sender: RemoteInfo, server: AddressInfo): void {
    if (datagram.length < 4) return;
    const xid = decryptXid(datagram.readInt32BE(0));
    const call = this.pendingCalls.get(xid);
    if (!this.isPlausibleSource(sender, server, call)) return;
    this.unconfirmedCount = 0;
    datagram.writeInt32BE(xid, 0);
    try {
      if (this.parseReply) this.parseReply(toSlice(datagram));
      else readReply(toSlice(datagram), this.owner);
    } catch {
      // Ignore a malformed reply. The call is resent later.
      return;
    }
    if (call) this.replyAddress = sender.address;
    if (this.removePendingCall(xid)) this.owner.resume();
  }

  private resendDueCalls(): void {
    const time = getMonotonicMs();
    for (const [xid, call] of this.pendingCalls.entries()) {
      if (call.resendAt > time) continue;
      // The datagram has left the server's receive buffer by now, and slow handlers must not block other calls.
      this.usedWindowBytes -= call.windowBytes;
      call.windowBytes = 0;
      call.resendDelayMs = Math.min(2 * call.resendDelayMs, MAX_RESEND_MS);
      call.resendAt = time + call.resendDelayMs * (0.75 + Math.random() / 2);
      if (time < call.lastResendAt) this.resendCall(xid, call);
      else this.pendingCalls.take(xid);
    }
    if (this.pendingCalls.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    this.owner.resume();
  }
}
