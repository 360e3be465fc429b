/**
 * Low-level ICS: the interfaces between the engine and a transport. A transport only transmits; call queues,
 * deadlines and the service registry belong to the engine.
 */
import type { X509Certificate } from "node:crypto";
import type { Writer } from "../../../xdr/index.ts";
import type { Authenticator } from "./authenticator.ts";
import type { Failure } from "./errors.ts";
import type { Limits } from "./limits.ts";
import type { NodeUsage } from "./usage.ts";

/** A remote ICS node or ONC RPC program. */
export interface Peer {
  /** The node number, if the peer has one. With mutual TLS in a cluster, a handler sees only a verified number. */
  readonly id?: number;
  /** Changes each time that an ICS node starts. Absent for an ONC RPC peer. */
  readonly incarnation?: string;
  readonly address: string;
  /** The peer's verified certificate, on `tls://` and on `ics://` with mutual TLS. */
  readonly certificate?: X509Certificate;
}

/** The connection on which an ONC RPC call arrived. Pass it to `Node.client` to call the client back. */
export interface CallerConnection {
  readonly peer: Peer;
  /** Resolves when the client has disconnected, after which calls to it fail with `NODE_DOWN`. Never rejects. */
  readonly closed: Promise<void>;
}

/** An AUTH_SYS credential. The sender chooses its values, and they are not authenticated. */
export interface AuthSys {
  readonly stamp: number;
  readonly machinename: string;
  readonly uid: number;
  readonly gid: number;
  readonly gids: readonly number[];
}

/** What RPCSEC_GSS protects: the header (krb5), also the body's integrity (krb5i), or also its privacy (krb5p). */
export type GssProtection = "authentication" | "integrity" | "privacy";

/** What one RPCSEC_GSS context is for. Each has its own link, since libtirpc stores one context per connection. */
export interface GssTarget extends ProgramVersion {
  readonly service: string;
  readonly protection: GssProtection;
  /** Differs if any other field does. */
  readonly key: string;
}

/** Returns a link that adds RPCSEC_GSS to the one that `createLink` returns. */
export type LinkProtector = (
  target: GssTarget,
  createLink: (owner: LinkOwner) => Link,
  owner: LinkOwner,
  context: TransportContext,
) => Link;

/** The received bytes from `start` to `end`. The object is reused after the function that received it returns. */
export interface Slice {
  bytes: Uint8Array;
  /** Covers the same memory as `bytes`. */
  view: DataView;
  start: number;
  end: number;
  /** True if the memory is never overwritten, so the receiver may retain it without copying. */
  retainable: boolean;
  /** True if the buffer of `bytes` holds only this record, so the receiver may modify or transfer it. */
  isExclusive?: boolean;
}

/** The fields of a client handle that a link reads. The link copies any that it needs before `send` returns. */
export interface OutgoingCall {
  /** The transaction id, as a signed 32-bit integer. It increases with each call that a link accepts. */
  readonly xid: number;
  readonly operation: { readonly program: number; readonly version: number; readonly number: number };
  readonly channel: number;
  readonly oneway: boolean;
  readonly nosignal: boolean;
  /** True if the call must wait while the receiver throttles its channel. */
  readonly throttleable: boolean;
  /** The time until an RPC's deadline. May be `Infinity`. */
  readonly remainingMs: number;
  /** The encoded AUTH_SYS credential. */
  readonly credential: Uint8Array | undefined;
  /** The XDR of the metadata. A link whose peer does not accept metadata ignores it. */
  readonly encodedMetadata?: Uint8Array | undefined;
  readonly args: Writer;
}

/** The outbound connection to one address. It connects on first use, and reconnects after a loss. */
export interface Link {
  /** Returns true if `call` was accepted, false if it must wait for `LinkOwner.resume`, or else a failure. */
  send(call: OutgoingCall): boolean | Failure;
  /** True if `send` would return false. Starts connecting if necessary, so that `LinkOwner.resume` follows. */
  wouldThrottle(call: OutgoingCall): boolean;
  /** Sends the signal `name` to the handler of a sent call. Absent if the protocol has no signals. */
  signal?(call: OutgoingCall, name: string): void;
  /** Notifies the link that the reply to `call` is no longer awaited. */
  cancel?(call: OutgoingCall): void;
  /** Returns additional detail for the error message of a sent call that timed out. */
  diagnoseTimeout?(): string | undefined;
  /** @internal Returns additional detail for the error message of a call that timed out before the link connected. */
  diagnoseConnectDelay?(): string | undefined;
  /** @internal Returns why the connected link accepts no call, for the error message of a queued call that timed out. */
  diagnoseThrottle?(): string | undefined;
  /** Connects now, and reconnects after each loss, even if no call is pending. */
  watch?(): void;
  /** Resolves once the peer has received every message, or the connection is lost. */
  close(): Promise<void>;
  /**
   * Called when no call is pending. Closes the connection and calls `LinkOwner.onDisconnected` with `isIdle`,
   * unless a message could be lost or reordered, in which case the engine retries later.
   */
  closeIdle?(reason: string): void;
  /** Called at process exit. Flushes synchronously, and returns the number of messages that may be lost. */
  flushAtExit?(): number;
  /** Closes the connection immediately, and calls `LinkOwner.onDisconnected` with `reason`. */
  destroy(reason: string): void;
}

/** The engine's callbacks for one link. */
export interface LinkOwner {
  /** The node number that the peer at this address must have, if any. */
  readonly id: number | undefined;
  /** The number of calls that are queued or await a reply. */
  readonly pendingCallCount: number;
  /** The number of sent calls that await a reply. */
  readonly awaitedReplyCount: number;
  /** @internal The xid of the next call that the link accepts. */
  readonly nextXid: number;
  onConnected(peer: Peer): void;
  /** Signals that `Link.send` may accept calls again. */
  resume(): void;
  /** Delivers a successful reply. A reply with an unknown `xid` is ignored. */
  replied(xid: number, body: Slice): void;
  /** Delivers an error reply. */
  refused(xid: number, failure: Failure): void;
  /**
   * The connection ended: no sent call will get a reply, and the last `lostMessageCount` messages may not have run.
   */
  onDisconnected(reason: string, lostMessageCount: number, isIdle?: boolean): void;
  /** Connecting failed, so the queued calls fail with `failure`. */
  onUnreachable(failure: Failure): void;
  /** @internal Fails the queued calls and those that await a reply, while the connection stays open. */
  failPendingCalls?(code: Failure["code"], reason: string): void;
}

/** The header of a received call. The object may be reused after `Intake.receive` returns. */
export interface IncomingCall {
  /** Unique among the unanswered calls of the same source. */
  id: number;
  program: number;
  version: number;
  procedure: number;
  oneway: boolean;
  nosignal: boolean;
  /** The time until the caller's deadline, or 0 for no deadline. */
  remainingMs: number;
  auth: AuthSys | undefined;
  /** The caller's verified Kerberos principal. */
  principal?: string | undefined;
  /** The valid XDR of the metadata. The engine retains the array. */
  encodedMetadata?: Uint8Array | undefined;
  /** @internal True for a message that creates or destroys a security context. The transport has its reply. */
  isControl?: boolean;
  peer: Peer;
  /** The transport's private data for this call. It is passed back to `Source.reply`, `refuse` or `forget`. */
  route: unknown;
  /** Set if the transport has already rejected the call. The error reply is queued like any other call. */
  rejection: Failure | undefined;
}

/** A source of incoming calls: one connection, or one datagram listener. */
export interface Source {
  /** The channel of all calls from this source. If undefined, each call uses its service's channel. */
  readonly channel: number | undefined;
  /** True while the peer is not reading replies. No call starts until `Intake.resume`. */
  readonly isCongested: boolean;
  /** True if replies of this source are counted in `usage.unwrittenBytes`. */
  readonly hasUnwrittenReplies?: boolean;
  /** @internal True if the connection also carries replies that this node awaits, which `throttle` would delay. */
  readonly awaitsReplies?: boolean;
  /** @internal Defined if the client can be called on this source's connection. */
  readonly callerConnection?: CallerConnection;
  /** @internal The address of the listener, for a `CallTap`. */
  readonly localAddress?: string;
  /** @internal Returns the xid that the client sent, if that is not `IncomingCall.id`. */
  getXid?(route: unknown): number;
  /** @internal Returns the failure that `reply` sends instead of a result of `byteCount` bytes, if any. */
  findResultFailure?(byteCount: number, route: unknown): Failure | undefined;
  /** Sends a successful reply. Each RPC ends with exactly one call of `reply`, `refuse` or `forget`. */
  reply(id: number, route: unknown, body: Writer): void;
  /** Sends an error reply. */
  refuse(id: number, route: unknown, failure: Failure): void;
  /** Releases the state of an RPC that gets no reply. */
  forget?(id: number, route: unknown): void;
  /** Pauses or resumes incoming calls. Calls that are already in transit may still arrive. */
  throttle(isThrottled: boolean): void;
  /** Asks the source to stop reading until the next event-loop iteration, since more calls would only be queued. */
  yieldToEventLoop?(): void;
  /** The node closed before `messageCount` queued one-way messages could run. The engine reports the fault. */
  onDiscarded?(messageCount: number): void;
  /** Called when a call of size `bytes` is removed from the receive queue. */
  dequeued?(bytes: number, oneway: boolean): void;
}

/** The engine's callbacks for one source. */
export interface Intake {
  /** During `Source.reply`, true if another call of the source is queued or unanswered. */
  readonly hasOtherCalls: boolean;
  /** True if no call is queued, running or unanswered. */
  readonly isIdle: boolean;
  /** Delivers a call. Unless `body` is `retainable`, bytes that are not decoded before it returns are copied. */
  receive(call: IncomingCall, body: Slice): void;
  signal(id: number, name: string): void;
  cancel(id: number): void;
  /** Signals that `Source.isCongested` has become false. */
  resume(): void;
  /**
   * Aborts the signals of the running handlers after the caller has disconnected. Its one-way messages still run.
   */
  abortCalls(queuedRpcs: "drop" | "run"): void;
  /** Rejects all later RPCs with `CLOSED`. One-way messages still run. */
  rejectNewRpcs(): void;
  /** Resolves once `isIdle` is true. */
  waitUntilIdle(): Promise<void>;
  /** Signals that the source will deliver no more calls. */
  end(): void;
}

/** The state and services of the node that owns a transport. */
export interface TransportContext {
  readonly id: number | undefined;
  readonly incarnation: string;
  readonly limits: Limits;
  /** The node-wide counters, to which a transport adds the memory that it holds for peers. */
  readonly usage: NodeUsage;
  /** True if the node forwards calls, so that received replies are written to its own callers. */
  readonly isGateway: boolean;
  /** Defined while the node's services are being added. No call may be delivered until it resolves. */
  readonly starting: Promise<void> | undefined;
  readonly events: {
    reportFault(subject: string, error: unknown): void;
    reportLoss(peer: Peer, messageCount: number, reason: string): void;
  };
  /** @internal True once the node has applied a view, even while it is expelled. */
  readonly isInCluster: boolean;
  /** @internal True if a later view may have other members. */
  readonly hasDynamicMembership: boolean;
  /** @internal Returns the address at which this node calls member `id`, and the incarnation in the current view. */
  findMember(id: number): Peer | undefined;
  /** @internal Defined if the node has the option `gss`. */
  readonly authenticator?: Authenticator | undefined;
  /** Returns the reason to reject a session from `peer`, or undefined to accept it. */
  getRejectionReason(peer: Peer): string | undefined;
  /** Returns how the node's services declare the procedure of `call`. */
  findOperation(call: IncomingCall): { readonly oneway: boolean; readonly idempotent: boolean };
  /** @internal Returns the failure, such as PROG_UNAVAIL, for a procedure that the node does not serve or forward. */
  findRoutineFailure(call: IncomingCall): Failure | undefined;
  /** @internal Counts a call that the transport answered with `failure` itself, without `Intake.receive`. */
  recordRejection(call: IncomingCall, failure: Failure): void;
  addSource(source: Source): Intake;
}

/** A bound address. */
export interface Listener {
  readonly address: string;
  /**
   * Stops accepting calls of `priority`, and resolves once those already sent have finished. The engine calls it
   * for each priority in ascending order, since a handler may need calls of the next higher priority.
   */
  drainPriority(priority: number): Promise<void>;
  /** Unbinds, and resolves once every connection has closed gracefully. */
  close(): Promise<void>;
  /** Unbinds, and closes every connection immediately. */
  destroy(): void;
  /** Closes the sessions of the ICS peers for which `shouldDisconnect` returns true. */
  disconnectPeers?(shouldDisconnect: (peer: Peer) => boolean): void;
  /** @internal Called when the result of `TransportContext.findMember` may have changed. */
  onMembersChange?(): void;
}

/** The implementation of one URL scheme. */
export interface Transport {
  /** Throws if `address` is not a valid call target. */
  checkAddress(address: string): void;
  /** Creates the link to `address`. `service` is always passed if `hasPortPerService(address)` is true. */
  link(address: string, owner: LinkOwner, context: TransportContext, service?: ProgramVersion): Link;
  listen(address: string, context: TransportContext): Promise<Listener>;
  /** Absent if the transport has no RPCSEC_GSS. */
  readonly protectLink?: LinkProtector;
  /** True if each service at `address` has a separate port, and therefore needs a separate link. */
  hasPortPerService?(address: string): boolean;
}

/** The numbers that identify a service. A generated service satisfies this type. */
export interface ProgramVersion {
  readonly program: number;
  readonly version: number;
}

/** Returns a zeroed call header from `peer`, which a transport can reuse for each call. */
export function createIncomingCall(peer: Peer): IncomingCall {
  return {
    id: 0,
    program: 0,
    version: 0,
    procedure: 0,
    oneway: false,
    nosignal: false,
    remainingMs: 0,
    auth: undefined,
    principal: undefined,
    encodedMetadata: undefined,
    isControl: false,
    peer,
    route: undefined,
    rejection: undefined,
  };
}
