import type { Metadata } from "./metadata.ts";
import type { AuthSys, CallerConnection, Peer } from "./transport.ts";

/**
 * The properties and controls of a received call. A handler gets it as its last argument.
 * A unit test can pass a plain object that implements this interface.
 */
export interface Context {
  /**
   * Aborts when the client cancels the call (`CANCELLED`), disconnects (`NODE_DOWN`) or reaches its
   * deadline (`TIMEOUT`). `signal.reason` is an `RpcError` with that code. The signal never aborts for a
   * one-way message or a `nosignal` procedure.
   */
  readonly signal: AbortSignal;
  /** The client's address and, for an ICS node, its incarnation and node id. */
  readonly peer: Peer;
  /** The client's AUTH_SYS credential, which is not verified. Undefined for AUTH_NONE. */
  readonly auth: AuthSys | undefined;
  /** The client's Kerberos principal, such as `alice@EXAMPLE.TEST`. Undefined unless RPCSEC_GSS verified it. */
  readonly principal?: string | undefined;
  /** The `metadata` option of the call, which is not verified. Undefined if there is none, as over ONC RPC. */
  readonly metadata?: Metadata | undefined;
  /**
   * The target for calling the client back on its own connection, also after the handler has returned. It is the
   * same object for every call of that connection. Undefined over `udp://`, `ics://` and `memory://`.
   */
  readonly connection?: CallerConnection | undefined;
  /** The priority of the call, from 0 to 4. Calls that the handler makes default to the next priority. */
  readonly priority: number;
  /**
   * The time at which the call times out, on the scale of `Date.now()`. Undefined if the call has no
   * timeout, is one-way or `nosignal`, or arrived over ONC RPC, which transmits no deadline.
   */
  readonly deadline: number | undefined;
  /**
   * Subscribes to the named signals that the client sends with `ticket.signal(name)`.
   *
   * @param listener Called with each signal's name, such as `"SIGSTOP"`. The first listener is also called
   * with the last 32 signals that arrived before it was added.
   */
  onSignal(listener: (name: string) => void): void;
  /**
   * Replies with `AUTH_ERROR` immediately. The handler's return value is then ignored. The client's error
   * has `mayHaveRun: false`, so call this method before any side effect.
   *
   * @param authStatus An `auth_stat` value of RFC 5531. Defaults to 5, `AUTH_TOOWEAK`.
   * @throws RangeError if `authStatus` is not an unsigned 32-bit integer.
   */
  refuseAuth(authStatus?: number): void;
  /** Replies with `GARBAGE_ARGS` immediately, as `svcerr_decode` does. Otherwise the same as `refuseAuth`. */
  refuseArguments(): void;
}
