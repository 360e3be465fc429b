import { createNotRunFailure, type Failure, RpcError } from "../../../ics/common/errors.ts";
import type { Limits } from "../../../ics/common/limits.ts";
import type { GssTarget } from "../../../ics/common/transport.ts";
import { runInCleanContext } from "../../../util/clean-context.ts";
import { getMonotonicMs } from "../../../util/clock.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { NO_BYTES, type UnverifiedReply } from "./client-messages.ts";
import type { ClientSession } from "./client-session.ts";
import type { ControlCalls } from "./control-calls.ts";
import { createSession } from "./create-session.ts";
import { Initiator } from "./initiator.ts";
import { RPCSEC_GSS_DESTROY } from "./protocol.ts";

/** The longest wait for a session's calls before DESTROY, and for the reply to DESTROY. It allows one UDP resend. */
export const GRACE_MS = 1000;
/** A server without a reply cache rejects a resent INIT as a replay, so the next attempt has a new token. */
const MAX_INIT_ATTEMPT_COUNT = 3;

interface SessionObserver {
  /** Resolves when no call of `session` is outstanding, or after `GRACE_MS`. */
  drainSession(session: ClientSession): Promise<void>;
  /** Called when a renewal ends. `failure` is set if no session is usable, `wasInitSent` if the server was involved. */
  onRenewalEnd(failure: Failure | undefined, wasInitSent: boolean): void;
}

/**
 * Creates, renews and destroys the session of one connection. libtirpc stores one context for each connection, so
 * the old one is destroyed before the new one is created. Only the wait for the KDC overlaps its use.
 */
export class SessionManager {
  session: ClientSession | undefined;
  /** What the current renewal waits for. */
  renewalStage: "kdc" | "server" | undefined;
  private readonly target: GssTarget;
  private readonly controlCalls: ControlCalls;
  private readonly limits: Limits;
  private readonly observer: SessionObserver;
  private renewalController = new AbortController();

  constructor(target: GssTarget, controlCalls: ControlCalls, limits: Limits, observer: SessionObserver) {
    this.target = target;
    this.controlCalls = controlCalls;
    this.limits = limits;
    this.observer = observer;
  }

  /** Returns the session if it accepts calls, and starts a renewal if one is due. The link must be connected. */
  getUsableSession(time: number): ClientSession | undefined {
    const { session } = this;
    if (!this.renewalStage && (!session || session.needsRenewal(time))) {
      this.renewalStage = "kdc";
      runInCleanContext((signal) => void this.runRenewal(signal), this.renewalController.signal);
    }
    return session?.acceptsCalls(time) ? session : undefined;
  }

  /** Calls procedure 0 under `session`. Resolves with undefined if there is no reply. */
  async sendNullCall(
    session: ClientSession,
    procedure: number,
    timeoutMs: number,
  ): Promise<(UnverifiedReply & { isVerified: boolean }) | undefined> {
    const operation = { program: this.target.program, version: this.target.version, number: 0 };
    const numbers: number[] = [];
    session.callCount++;
    try {
      const reply = await this.controlCalls.sendCall(
        (xid) => session.encodeCall(xid, operation, procedure, NO_BYTES, numbers),
        timeoutMs,
      );
      return { ...reply, isVerified: session.findVerifiedNumber(reply, numbers) !== undefined };
    } catch {
      return undefined;
    } finally {
      session.removeCall(numbers);
    }
  }

  /** Sends DESTROY, also for a rejected session, which libtirpc may still store. */
  async destroySession(): Promise<void> {
    const { session } = this;
    if (!session) return;
    this.session = undefined;
    await this.sendNullCall(session, RPCSEC_GSS_DESTROY, GRACE_MS);
    session.dispose();
  }

  /** Discards the session, and cancels a renewal. */
  reset(): void {
    this.renewalController.abort();
    this.renewalController = new AbortController();
    this.session?.dispose();
    this.session = this.renewalStage = undefined;
  }

  private async runRenewal(signal: AbortSignal): Promise<void> {
    let failure: Failure | undefined;
    // The observer must not run inside the `send` that started this renewal.
    await undefined;
    try {
      await this.replaceSession(signal, 1);
    } catch (error) {
      failure =
        error instanceof RpcError
          ? { ...error, mayHaveRun: false }
          : createNotRunFailure("AUTH_ERROR", getErrorMessage(error));
    }
    if (signal.aborted) return;
    const wasInitSent = this.renewalStage === "server";
    this.renewalStage = undefined;
    if (failure && this.session?.acceptsCalls(getMonotonicMs())) {
      this.session.scheduleRenewal();
      failure = undefined;
    }
    this.observer.onRenewalEnd(failure, wasInitSent);
  }

  private async replaceSession(signal: AbortSignal, attemptNumber: number): Promise<void> {
    using initiator = new Initiator(this.target.service);
    const token = await initiator.processToken();
    signal.throwIfAborted();
    this.renewalStage = "server";
    if (this.session) {
      if (this.session.state === "active") this.session.state = "retired";
      await this.observer.drainSession(this.session);
      signal.throwIfAborted();
      await this.destroySession();
    }
    let wasResent = false;
    try {
      const session = await createSession(this.target, initiator, token, (encodeMessage) => {
        signal.throwIfAborted();
        let sendCount = 0;
        return this.controlCalls.sendCall((xid) => {
          wasResent = ++sendCount > 1;
          return encodeMessage(xid);
        }, this.limits.timeoutMs);
      });
      if (signal.aborted) session.dispose();
      else this.session = session;
    } catch (error) {
      const isRejected = error instanceof RpcError && error.code === "AUTH_ERROR";
      if (!isRejected || !wasResent || attemptNumber === MAX_INIT_ATTEMPT_COUNT) throw error;
      await this.replaceSession(signal, attemptNumber + 1);
    }
  }
}
