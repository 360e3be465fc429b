import { createNotRunFailure, type Failure, RpcError } from "../../../ics/common/errors.ts";
import { flattenWriter } from "../../../ics/common/flatten-writer.ts";
import type {
  GssTarget,
  Link,
  LinkOwner,
  OutgoingCall,
  Peer,
  Slice,
  TransportContext,
} from "../../../ics/common/transport.ts";
import { runInCleanContext } from "../../../util/clean-context.ts";
import { getMonotonicMs, MAX_TIMER_DELAY_MS } from "../../../util/clock.ts";
import { ConditionVariable } from "../../../util/condition-variable.ts";
import { getErrorMessage } from "../../../util/text.ts";
import type { RawLink } from "../raw-link.ts";
import { type Attempt, CallTable, type ProtectedCall } from "./call-table.ts";
import { isContextRejected, parseReply, type UnverifiedReply } from "./client-messages.ts";
import type { ClientSession } from "./client-session.ts";
import { ControlCalls } from "./control-calls.ts";
import { loadGssApi } from "./gss-api.ts";
import { RPCSEC_GSS_DATA } from "./protocol.ts";
import { GRACE_MS, SessionManager } from "./session-manager.ts";

/** A call is sent under at most this many contexts, in case the server rejects every one. */
const MAX_CONTEXTS_PER_CALL = 3;

/** The client side of RPCSEC_GSS: a layer between the engine and an ONC RPC link that carries only its calls. */
export class GssLink implements Link {
  private readonly target: GssTarget;
  private readonly owner: LinkOwner;
  private readonly context: TransportContext;
  private readonly link: RawLink;
  private readonly controlCalls: ControlCalls;
  private readonly sessions: SessionManager;
  private readonly calls = new CallTable();
  private readonly stateChanged = new ConditionVariable();
  private peer: Peer | undefined;
  private windowTimer: NodeJS.Timeout | undefined;
  private isProbing = false;
  /** One-way messages that the server rejected or lost, reported when the connection ends. */
  private lostMessageCount = 0;
  private invalidReplyCount = 0;

  /** Throws if `node:ffi` or the GSS-API library is missing. */
  constructor(
    target: GssTarget,
    createLink: (owner: LinkOwner) => Link,
    owner: LinkOwner,
    context: TransportContext,
  ) {
    loadGssApi();
    this.target = target;
    this.owner = owner;
    this.context = context;
    this.link = createLink(this.createInnerOwner()) as RawLink;
    this.link.parseReply = (message) => this.handleReply(message);
    this.controlCalls = new ControlCalls(this.link, target);
    this.sessions = new SessionManager(target, this.controlCalls, context.limits, {
      drainSession: (session) => this.drainSession(session),
      onRenewalEnd: (failure, wasInitSent) => this.handleRenewalEnd(failure, wasInitSent),
    });
  }

  wouldThrottle(call: OutgoingCall): boolean {
    return (
      this.link.wouldThrottle(call) ||
      !this.findSendableSession() ||
      this.calls.firstRejectedCall !== undefined
    );
  }

  send(call: OutgoingCall): boolean | Failure {
    if (this.wouldThrottle(call)) return false;
    const session = this.sessions.session as ClientSession;
    const { xid: engineXid, operation, oneway, nosignal } = call;
    if (call.args.length + session.overheadBytes > this.link.maxCallBytes) {
      return createNotRunFailure(
        "TOO_LARGE",
        `arguments of ${call.args.length} bytes, and up to ${session.overheadBytes} bytes of RPCSEC_GSS header and protection, exceed the UDP maximum of ${this.link.maxCallBytes} bytes`,
      );
    }
    const deadline = getMonotonicMs() + call.remainingMs;
    const args = flattenWriter(call.args);
    this.sendAttempt(
      { engineXid, operation, oneway, nosignal, deadline, args, rejectionCount: 0, attempt: undefined },
      session,
    );
    return true;
  }

  cancel({ xid }: OutgoingCall): void {
    const call = this.calls.findRpc(xid);
    if (!call) return;
    const { attempt } = call;
    this.calls.removeCall(call);
    if (attempt) this.link.cancel(attempt);
    queueMicrotask(() => this.resumeSending());
  }

  diagnoseTimeout(): string | undefined {
    if (this.invalidReplyCount > 0) return `${this.invalidReplyCount} replies failed RPCSEC_GSS verification`;
    return this.calls.firstRejectedCall ? this.diagnoseThrottle() : this.link.diagnoseTimeout?.();
  }

  diagnoseConnectDelay(): string | undefined {
    return this.link.diagnoseConnectDelay?.();
  }

  diagnoseThrottle(): string | undefined {
    const { session, renewalStage } = this.sessions;
    if (session?.acceptsCalls(getMonotonicMs()))
      return `earlier calls are unanswered, and the RPCSEC_GSS sequence window is ${session.window.size}`;
    const awaitedPeer = renewalStage === "kdc" ? "KDC" : "server";
    return (
      renewalStage && `the security context for ${this.target.service} is waiting for the ${awaitedPeer}`
    );
  }

  /** Confirms the messages first, since a concurrent server may process DESTROY before them. */
  async close(): Promise<void> {
    const { calls, sessions } = this;
    const { drainMs } = this.context.limits;
    // The rejection of a later call shows that the server has read the messages that it did not reject.
    const hasMessages = (): boolean =>
      calls.rejectedMessageCount > 0 ||
      (calls.unconfirmedMessageCount > 0 && sessions.session?.state !== "rejected");
    await this.waitUntil(
      () => {
        if (hasMessages() && sessions.session?.state === "active") this.sendProbe(sessions.session);
        return !hasMessages();
      },
      this.link.isDatagram ? Math.min(GRACE_MS, drainMs) : drainMs,
    );
    await this.waitUntil(() => sessions.renewalStage !== "server", GRACE_MS);
    if (hasMessages() && !this.link.isDatagram) this.lostMessageCount += calls.unconfirmedMessageCount;
    void sessions.destroySession();
    await this.waitUntil(() => this.controlCalls.count === 0, GRACE_MS);
    sessions.reset();
    if (this.lostMessageCount === 0) await this.link.close();
    else this.destroy(`the peer did not confirm the messages within limits.drainMs = ${drainMs}`);
  }

  /** Takes one step, since the engine calls it again while the link is open. */
  closeIdle(reason: string): void {
    const { session, renewalStage } = this.sessions;
    if (renewalStage || this.calls.firstRejectedCall || this.controlCalls.count > 0) return;
    if (!session) this.link.closeIdle?.(reason);
    else if (this.calls.hasUnconfirmedCalls && session.state === "active" && !this.link.isDatagram)
      this.sendProbe(session);
    else void this.sessions.destroySession();
  }

  flushAtExit(): number {
    return (this.link.flushAtExit?.() ?? 0) + this.calls.rejectedMessageCount;
  }

  destroy(reason: string): void {
    this.link.destroy(reason);
  }

  private createInnerOwner(): LinkOwner {
    const { owner } = this;
    const countAwaitedReplies = (): number => this.calls.rpcCount + this.controlCalls.count;
    const getNextXid = (): number => this.controlCalls.nextXid;
    return {
      id: owner.id,
      get nextXid(): number {
        return getNextXid();
      },
      get pendingCallCount(): number {
        return owner.pendingCallCount;
      },
      get awaitedReplyCount(): number {
        return countAwaitedReplies();
      },
      onConnected: (peer) => {
        this.peer = peer;
        owner.onConnected(peer);
      },
      resume: () => this.resumeSending(),
      // Every reply that the link can read goes to `handleReply`.
      replied: () => {},
      refused: (xid, failure) => {
        const attempt = this.calls.findAttempt(xid);
        if (attempt) this.failCall(attempt.call, failure);
        else this.controlCalls.failCall(xid, failure);
        this.resumeSending();
      },
      onDisconnected: (...details) => this.handleDisconnection(...details),
      onUnreachable: (failure) => owner.onUnreachable(failure),
    };
  }

  /** Returns the session if its window admits a call now. Otherwise `resumeSending` runs when it may. */
  private findSendableSession(): ClientSession | undefined {
    const time = getMonotonicMs();
    const session = this.sessions.getUsableSession(time);
    if (!session) return undefined;
    const { window } = session;
    // One-way messages get no reply, so a probe's reply releases their numbers. At half the window, sending continues.
    const isProbeDue = this.calls.isFull || 2 * this.calls.unprobedCount >= window.size;
    if (isProbeDue && window.getDelayMs(time) === 0) this.sendProbe(session);
    const delayMs = window.getDelayMs(time);
    if (delayMs === 0) return this.calls.isFull ? undefined : session;
    const handleTimer = (): void => {
      this.windowTimer = undefined;
      this.resumeSending();
    };
    this.windowTimer ??= runInCleanContext(
      () => setTimeout(handleTimer, Math.ceil(delayMs)).unref(),
      undefined,
    );
    return undefined;
  }

  private resumeSending(): void {
    for (let call = this.calls.firstRejectedCall; call; call = this.calls.firstRejectedCall) {
      const session = this.findSendableSession();
      if (!session) break;
      this.sendAttempt(call, session);
    }
    this.owner.resume();
    this.stateChanged.notifyAll();
  }

  private sendAttempt(call: ProtectedCall, session: ClientSession): void {
    const { operation, oneway, nosignal } = call;
    const args = call.args as Uint8Array;
    const xid = this.controlCalls.allocateXid();
    const remainingMs = call.deadline - getMonotonicMs();
    const attempt: Attempt = {
      xid,
      operation,
      oneway,
      nosignal,
      remainingMs,
      call,
      session,
      sequenceNumbers: [],
    };
    this.link.sendRawCall(attempt, (wireXid) => {
      try {
        return session.encodeCall(wireXid, operation, RPCSEC_GSS_DATA, args, attempt.sequenceNumbers);
      } catch (error) {
        queueMicrotask(() => this.destroy(getErrorMessage(error)));
        return undefined;
      }
    });
    this.calls.addAttempt(attempt);
  }

  private sendProbe(session: ClientSession): void {
    if (this.isProbing) return;
    this.isProbing = true;
    this.calls.unprobedCount = 0;
    runInCleanContext(() => void this.runProbe(session), undefined);
  }

  private async runProbe(session: ClientSession): Promise<void> {
    const reply = await this.sessions.sendNullCall(session, RPCSEC_GSS_DATA, this.context.limits.timeoutMs);
    this.isProbing = false;
    if (reply?.isVerified && reply.failure?.code === "SYSTEM_ERR") {
      // A gateway that has lost messages fails their sender's next call.
      this.lostMessageCount += this.calls.unconfirmedMessageCount;
      this.destroy("the procedure 0 call sent to confirm one-way messages failed with SYSTEM_ERR");
    } else if (reply?.isVerified) {
      this.calls.confirmEarlierCalls(reply.xid, 0);
    } else if (reply && isContextRejected(reply)) {
      markRejected(session);
    } else if (reply && this.calls.hasUnconfirmedCalls) {
      this.lostMessageCount += this.calls.unconfirmedMessageCount;
      this.destroy(
        "the procedure 0 call sent to confirm one-way messages was rejected, or its reply was altered",
      );
    }
    this.resumeSending();
  }

  private handleReply(message: Slice): void {
    if (this.controlCalls.handleReply(message)) {
      this.stateChanged.notifyAll();
      return;
    }
    const reply = parseReply(message);
    const attempt = this.calls.findAttempt(reply.xid);
    if (!attempt) return;
    if (reply.isDenied) this.handleDenial(attempt, reply);
    else this.handleAcceptedReply(attempt, reply);
    this.resumeSending();
  }

  private handleAcceptedReply({ call, session, sequenceNumbers }: Attempt, reply: UnverifiedReply): void {
    const number = session.findVerifiedNumber(reply, sequenceNumbers);
    const result =
      number !== undefined && reply.body ? session.unprotectResult(number, reply.body) : undefined;
    if (number === undefined || (reply.body && !result)) {
      const reason = `the reply's ${number === undefined ? "verifier" : "body"} failed RPCSEC_GSS verification`;
      if (this.link.isDatagram) {
        this.invalidReplyCount++;
        throw new Error(reason);
      }
      // Not AUTH_ERROR, which a gateway would relay as a call that did not run.
      this.failCall(call, { code: "GARBAGE_REPLY", mayHaveRun: true, reason });
      return;
    }
    this.invalidReplyCount = 0;
    this.calls.confirmEarlierCalls(reply.xid, call.operation.number);
    this.calls.removeCall(call);
    if (call.oneway) return;
    if (result) this.owner.replied(call.engineXid, result);
    else this.owner.refused(call.engineXid, reply.failure as Failure);
  }

  private handleDenial({ call, session, sequenceNumbers }: Attempt, reply: UnverifiedReply): void {
    const failure = reply.failure as Failure;
    // The denial may answer a UDP resend, after an earlier transmission ran.
    const mayHaveRun = failure.mayHaveRun || sequenceNumbers.length > 1;
    if (!isContextRejected(reply)) {
      if (call.oneway)
        this.context.events.reportLoss(this.peer as Peer, 1, new RpcError("RPCSEC_GSS", failure).reason);
      this.failCall(call, { ...failure, mayHaveRun });
      return;
    }
    markRejected(session);
    if (mayHaveRun) {
      const reason = "the server lost the security context while the call was being resent";
      this.failCall(call, { code: "NODE_DOWN", mayHaveRun, reason });
    } else if (call.args && call.rejectionCount + 1 < MAX_CONTEXTS_PER_CALL) {
      // The engine has settled a one-way message, so nothing else keeps the process alive until it is resent.
      const isFirst = !this.calls.firstRejectedCall;
      this.calls.markRejected(call);
      if (isFirst) void this.waitUntil(() => !this.calls.firstRejectedCall, this.context.limits.timeoutMs);
    } else if (call.oneway) {
      this.lostMessageCount += this.calls.unconfirmedMessageCount;
      this.destroy(`the server rejected a one-way message under ${MAX_CONTEXTS_PER_CALL} security contexts`);
    } else {
      this.failCall(call, failure);
    }
  }

  private failCall(call: ProtectedCall, failure: Failure): void {
    this.calls.removeCall(call);
    if (!call.oneway) this.owner.refused(call.engineXid, failure);
  }

  private drainSession(session: ClientSession): Promise<void> {
    if (session.state === "retired" && this.calls.hasUnconfirmedCalls) this.sendProbe(session);
    return this.waitUntil(() => session.callCount === 0, GRACE_MS);
  }

  private handleRenewalEnd(failure: Failure | undefined, wasInitSent: boolean): void {
    if (!failure) {
      // Clears the engine's record of an earlier failure.
      this.owner.onConnected(this.peer as Peer);
      this.resumeSending();
      return;
    }
    const rejectedRpcs = this.calls.takeRejectedRpcs();
    this.owner.onUnreachable(failure);
    for (const { engineXid } of rejectedRpcs) this.owner.refused(engineXid, failure);
    // Ending the connection reports lost messages, and discards a context that the server may have stored for it.
    if (this.calls.firstRejectedCall || (wasInitSent && this.owner.pendingCallCount === 0))
      this.destroy(failure.reason as string);
    this.stateChanged.notifyAll();
  }

  private handleDisconnection(reason: string, unconfirmedCount: number, isIdle?: boolean): void {
    const lostMessageCount =
      Math.max(unconfirmedCount, this.lostMessageCount) + this.calls.rejectedMessageCount;
    const rejectedRpcs = this.calls.takeRejectedRpcs();
    const failure = createNotRunFailure("NODE_DOWN", reason);
    const wasCreatingContext = this.sessions.renewalStage === "server" && !this.sessions.session;
    clearTimeout(this.windowTimer);
    this.peer = this.windowTimer = undefined;
    this.lostMessageCount = this.invalidReplyCount = 0;
    this.sessions.reset();
    this.calls.removeAllCalls();
    this.controlCalls.failAllCalls(failure);
    // Otherwise the queued calls would reconnect until their deadlines, to a server that disconnects at each INIT.
    if (wasCreatingContext) this.owner.onUnreachable(failure);
    for (const { engineXid } of rejectedRpcs) this.owner.refused(engineXid, failure);
    this.owner.onDisconnected(reason, lostMessageCount, isIdle);
    this.stateChanged.notifyAll();
  }

  /** Resolves when `condition` is true, or after `timeoutMs`. Keeps the process alive meanwhile. */
  private async waitUntil(condition: () => boolean, timeoutMs: number): Promise<void> {
    let hasExpired = false;
    const expireWait = (): void => {
      hasExpired = true;
      this.stateChanged.notifyAll();
    };
    const timer = setTimeout(expireWait, Math.min(timeoutMs, MAX_TIMER_DELAY_MS));
    await this.stateChanged.waitUntil(() => hasExpired || condition());
    clearTimeout(timer);
  }
}

function markRejected(session: ClientSession): void {
  if (session.state !== "destroyed") session.state = "rejected";
}
