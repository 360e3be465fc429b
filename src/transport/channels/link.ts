import { createNotRunFailure, type Failure } from "../../ics/common/errors.ts";
import type { Link, LinkOwner, OutgoingCall, TransportContext } from "../../ics/common/transport.ts";
import { ConditionVariable } from "../../util/condition-variable.ts";
import { Backoff } from "../backoff.ts";
import type { Dial } from "../stream/connection.ts";
import { type EndCause, OutboundSession } from "./outbound-session.ts";
import { control_kind } from "./wire.gen.ts";

/** The maximum size of `SessionTokens`. Each link also stores its own previous token. */
const MAX_SESSION_TOKENS = 16_384;

/**
 * The token of one node's latest session with each node id or address, oldest first. A new session sends the
 * previous token, so that the peer discards data still in flight from the old session. The map outlives links,
 * because a node that was declared down, or an address evicted from the remote table, gets a new link.
 */
export type SessionTokens = Map<string | number, Uint8Array>;

/** The ICS link to one address. Opens a new session after the previous one ends. */
export class ChannelLink implements Link {
  private readonly address: string;
  private readonly dial: Dial;
  private readonly owner: LinkOwner;
  private readonly context: TransportContext;
  private readonly sessionTokens: SessionTokens;
  private previousSessionToken: Uint8Array | undefined;
  private readonly backoff = new Backoff();
  private readonly sessionEnded = new ConditionVariable();
  private session: OutboundSession | undefined;
  private isWatching = false;
  private previousEndCause: EndCause | undefined;
  /** True if no call was pending when the current session was opened. */
  private isBackgroundAttempt = false;

  constructor(
    address: string,
    dial: Dial,
    owner: LinkOwner,
    context: TransportContext,
    sessionTokens: SessionTokens,
  ) {
    this.address = address;
    this.dial = dial;
    this.owner = owner;
    this.context = context;
    this.sessionTokens = sessionTokens;
  }

  send(call: OutgoingCall): boolean | Failure {
    if (this.session) return this.session.send(call);
    this.connect();
    return false;
  }

  wouldThrottle(call: OutgoingCall): boolean {
    this.connect();
    return this.session?.wouldThrottle(call) ?? true;
  }

  signal({ channel, xid }: OutgoingCall, name: string): void {
    this.session?.sendControlMessage({ kind: control_kind.SIGNAL, signal: { call: { channel, xid }, name } });
  }

  /** Also sent for a `nosignal` call, whose handler keeps running, so that a gateway can remove its pending call. */
  cancel({ channel, xid }: OutgoingCall): void {
    this.session?.sendControlMessage({ kind: control_kind.CANCEL, call: { channel, xid } });
  }

  watch(): void {
    this.isWatching = true;
    this.connect();
  }

  close(): Promise<void> {
    this.stopReconnecting();
    this.session?.close();
    return this.sessionEnded.waitUntil(() => !this.session);
  }

  closeIdle(reason: string): void {
    this.session?.closeIdle(reason);
  }

  flushAtExit(): number {
    return this.session?.flushAtExit() ?? 0;
  }

  destroy(reason: string): void {
    this.stopReconnecting();
    this.session?.destroy(reason);
  }

  private stopReconnecting(): void {
    this.isWatching = false;
    this.backoff.cancel();
  }

  private connect(): void {
    if (this.session) return;
    this.backoff.scheduleAttempt(() => {
      const { address, dial, context, owner } = this;
      this.isBackgroundAttempt = this.isWatching && owner.pendingCallCount === 0;
      this.session = new OutboundSession({
        address,
        dial,
        context,
        owner,
        previousSessionToken: this.sessionTokens.get(owner.id ?? address) ?? this.previousSessionToken,
        onSessionEnd: (...outcome) => this.onSessionEnd(...outcome),
      });
    });
  }

  private saveToken(token: Uint8Array, cause: EndCause): void {
    const { sessionTokens } = this;
    const key = this.owner.id ?? this.address;
    this.previousSessionToken = token;
    sessionTokens.delete(key);
    // A session closed for idleness has no message in flight, so its token must not evict another.
    if (cause !== "idle") sessionTokens.set(key, token);
    if (sessionTokens.size > MAX_SESSION_TOKENS)
      sessionTokens.delete(sessionTokens.keys().next().value as string | number);
  }

  private onSessionEnd(reason: string, lostMessageCount: number, cause: EndCause): void {
    const token = this.session?.sessionParameters?.session;
    this.session = undefined;
    if (token) this.saveToken(token, cause);
    if (cause !== "idle") this.backoff.recordFailure();
    // Unsent calls are retried on one more session, unless the session failed to connect. A background attempt
    // that started before those calls does not fail them, because the peer may have started since.
    const isStale = this.isBackgroundAttempt && this.owner.pendingCallCount > 0;
    const isRejectedAgain = cause === "rejected" && this.previousEndCause === cause;
    this.previousEndCause = cause;
    if (cause === "timeout" || isRejectedAgain || (!token && !isStale))
      this.owner.onUnreachable(createNotRunFailure("NODE_DOWN", reason));
    if (token) this.owner.onDisconnected(reason, lostMessageCount, cause === "idle");
    this.owner.resume();
    if (this.isWatching) this.connect();
    this.sessionEnded.notifyAll();
  }
}
