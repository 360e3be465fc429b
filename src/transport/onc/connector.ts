import { createNotRunFailure, RpcError } from "../../ics/common/errors.ts";
import type { LinkOwner, Peer, TransportContext } from "../../ics/common/transport.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import { getErrorMessage } from "../../util/text.ts";
import { Backoff } from "../backoff.ts";

const CHECK_INTERVAL_MS = 1000;

/** Resolves once the link is connected, with the peer if more than its address is known. Rejects on failure. */
type ConnectLink = (signal: AbortSignal) => Promise<Peer | undefined> | Promise<void>;

/** Runs one connection attempt at a time, with backoff, and reports each result to the link's owner. */
export class Connector {
  private readonly address: string;
  private readonly owner: LinkOwner;
  private readonly context: TransportContext;
  private readonly connect: ConnectLink;
  private readonly backoff = new Backoff();
  private attempt: AbortController | undefined;

  constructor(address: string, owner: LinkOwner, context: TransportContext, connect: ConnectLink) {
    this.address = address;
    this.owner = owner;
    this.context = context;
    this.connect = connect;
  }

  dial(): void {
    if (!this.attempt) this.backoff.scheduleAttempt(() => this.attemptConnection());
  }

  stop(): void {
    this.backoff.cancel();
    this.attempt?.abort(new Error("this node closed"));
  }

  /** Reports that the established connection has ended. */
  reportDisconnection(reason: string, lostMessageCount: number, isIdle: boolean): void {
    if (!isIdle) this.backoff.recordFailure();
    this.owner.onDisconnected(reason, lostMessageCount, isIdle);
    this.owner.resume();
  }

  private async attemptConnection(): Promise<void> {
    const { timeoutMs } = this.context.limits;
    const attempt = new AbortController();
    const startedAt = getMonotonicMs();
    const abortExpiredAttempt = (): void => {
      // An attempt keeps the process alive, so abort it when no call is pending or `limits.timeoutMs` expires.
      if (this.owner.pendingCallCount > 0 && getMonotonicMs() - startedAt < timeoutMs) return;
      attempt.abort(
        new Error(`the connection attempt timed out after ${Math.round(getMonotonicMs() - startedAt)} ms`),
      );
    };
    const timer = setInterval(abortExpiredAttempt, CHECK_INTERVAL_MS).unref();
    this.attempt = attempt;
    let peer: Peer;
    try {
      peer = (await this.connect(attempt.signal)) ?? { id: this.owner.id, address: this.address };
    } catch (thrown) {
      const error: unknown = attempt.signal.reason ?? thrown;
      this.attempt = undefined;
      this.backoff.recordFailure();
      // The queued calls have not run, even if the error is from an rpcbind lookup that may have run.
      const code = error instanceof RpcError && error.code === "PROG_UNAVAIL" ? error.code : "NODE_DOWN";
      this.owner.onUnreachable(
        createNotRunFailure(code, error instanceof RpcError ? error.reason : getErrorMessage(error), error),
      );
      return;
    } finally {
      clearInterval(timer);
    }
    this.attempt = undefined;
    this.owner.onConnected(peer);
    this.owner.resume();
  }
}
