import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { LinkOwner, OutgoingCall, TransportContext } from "../../../ics/common/transport.ts";
import { runInCleanContext } from "../../../util/clean-context.ts";
import { type Connect, Connection } from "../../stream/connection.ts";
import { createNullCall, MAX_HEADER_BYTES, writeCallRecord } from "../messages.ts";
import type { RawCall } from "../raw-link.ts";
import { isRetransmitting } from "./retransmission.ts";

/** Consecutive calls that must time out or be cancelled, with no byte received, before a check starts. */
const MIN_TIMEOUT_COUNT = 2;
/** A connection attempt keeps the process alive, so it has a short timeout. */
const CONNECT_TIMEOUT_MS = 3000;
/**
 * Without retransmissions, a relay that discards bytes is indistinguishable from a server whose thread for this
 * connection is busy, so the server gets this many more intervals of `limits.heartbeatMs` to reply.
 */
const GRACE_INTERVAL_COUNT = 10;

interface MonitoredLink {
  readonly connection: Connection;
  readonly connect: Connect;
  readonly owner: LinkOwner;
  readonly context: TransportContext;
  /** True if a one-way message may be unread. */
  hasUnconfirmedMessages(): boolean;
}

/**
 * Destroys a TCP connection that delivers nothing while the server answers on a new one. ONC RPC has no heartbeat,
 * and TCP retransmits for about 15 minutes. A concurrent server passes the check by answering procedure 0 on the
 * old connection, and a blocked single-threaded one by answering on neither.
 */
export class HalfOpenDetector {
  private readonly link: MonitoredLink;
  private readonly stopController = new AbortController();
  private lastReadBytes = -1;
  private timeoutCount = 0;
  private isChecking = false;
  private hasNosignalCall = false;
  private lastSentXid = 0;
  /** The xid of the last call sent before the check started. */
  private boundaryXid = 0;
  /** Pending calls up to `boundaryXid`. The server may be running one of them. */
  private olderCallCount = 0;
  private isConfirmed = false;

  constructor(link: MonitoredLink) {
    this.link = link;
  }

  recordSend(call: RawCall): void {
    this.lastSentXid = call.xid;
  }

  /** Records that `call` timed out or was cancelled. `awaitedReplyCount` no longer includes it. */
  recordTimeout(call: RawCall): void {
    const { connection, owner } = this.link;
    if (connection.readBytes !== this.lastReadBytes) {
      this.lastReadBytes = connection.readBytes;
      this.timeoutCount = 0;
      this.isConfirmed = this.hasNosignalCall = false;
    }
    this.hasNosignalCall ||= call.nosignal;
    this.timeoutCount++;
    if (((call.xid - this.boundaryXid) | 0) <= 0) this.olderCallCount--;
    if (this.isConfirmed) {
      // The engine may be iterating over its calls.
      if (this.olderCallCount === 0) queueMicrotask(() => this.destroyIfUnused());
    } else if (this.timeoutCount >= MIN_TIMEOUT_COUNT && !this.isChecking) {
      this.boundaryXid = this.lastSentXid;
      this.olderCallCount = owner.awaitedReplyCount;
      // No pending call has the xid of one that timed out.
      runInCleanContext((probe) => void this.runCheck(probe), createNullCall(call.xid, call.operation));
    }
  }

  stop(): void {
    this.stopController.abort();
  }

  /** Unread messages, and a gateway's batched calls, can delay a probe indefinitely. */
  private get mayHaveBacklog(): boolean {
    return this.hasNosignalCall || this.link.context.isGateway || this.link.hasUnconfirmedMessages();
  }

  private async runCheck(probe: OutgoingCall): Promise<void> {
    const { connection, context } = this.link;
    const { readBytes } = connection;
    const isIdle = (): boolean => connection.readBytes === readBytes && connection.isReading;
    const isIdleAfterInterval = async (): Promise<boolean> => {
      await sleep(context.limits.heartbeatMs, undefined, { ref: false, signal: this.stopController.signal });
      return isIdle();
    };
    this.isChecking = true;
    try {
      if (!(await isIdleAfterInterval())) return;
      const isProbed = !this.mayHaveBacklog;
      const isUndelivered = (): Promise<boolean> => isRetransmitting(connection.stream as Socket);
      if (isProbed) writeCallRecord(connection.writer, probe, true);
      if (!(await isIdleAfterInterval()) || !(isProbed || (await isUndelivered()))) return;
      if (!(await this.probeNewConnection(probe)) || !(await isIdleAfterInterval())) return;
      for (let count = 0; count < GRACE_INTERVAL_COUNT && !(await isUndelivered()); count++) {
        if (!isProbed || !(await isIdleAfterInterval())) return;
      }
      this.isConfirmed = isIdle();
      this.destroyIfUnused();
    } catch {
      // The link has closed or the server is unreachable, so reconnecting would not help.
    } finally {
      this.isChecking = false;
    }
  }

  /** Resolves to true if the server sends any reply to `probe` on a new connection. */
  private async probeNewConnection(probe: OutgoingCall): Promise<boolean> {
    const { connect, context } = this.link;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const resolveWithoutReply = (): void => resolve(false);
    const connectSignal = AbortSignal.any([
      this.stopController.signal,
      AbortSignal.timeout(CONNECT_TIMEOUT_MS),
    ]);
    const connection = await Connection.open(connect, connectSignal, MAX_HEADER_BYTES, {
      onRecord: () => resolve(true),
      onEnd: resolveWithoutReply,
    });
    const timer = setTimeout(resolveWithoutReply, Math.min(context.limits.timeoutMs, 2 ** 31 - 1)).unref();
    this.stopController.signal.addEventListener("abort", resolveWithoutReply);
    connection.setReferenced(false);
    writeCallRecord(connection.writer, probe, true);
    const isAnswered = !this.stopController.signal.aborted && (await promise);
    clearTimeout(timer);
    this.stopController.signal.removeEventListener("abort", resolveWithoutReply);
    connection.destroy("the probe has finished");
    return isAnswered;
  }

  private destroyIfUnused(): void {
    const { connection } = this.link;
    if (!this.isConfirmed || this.olderCallCount > 0 || connection.readBytes !== this.lastReadBytes) return;
    connection.destroy(
      `the connection is half-open: no data was received across ${this.timeoutCount} timeouts, but the server replied on a new connection`,
    );
  }
}
