/** The interfaces through which the engine and the ONC RPC listeners use RPCSEC_GSS without loading it. */
import type { Failure } from "./errors.ts";
import type { GssProtection, IncomingCall, Slice } from "./transport.ts";

/** The option `gss` of `createNode`. */
export interface GssServerOptions {
  /** The host-based name of the service, such as `nfs@files`. Its key must be in the keytab (`KRB5_KTNAME`). */
  readonly service: string;
  /** The weakest protection that a call may have. Default `"authentication"`. `"none"` admits calls without Kerberos. */
  readonly minProtection?: GssProtection | "none" | undefined;
}

/** The number of words in `SecuredCall.identity`. */
export const IDENTITY_WORD_COUNT = 5;

/** A received call with an RPCSEC_GSS credential. */
export interface SecuredCall {
  readonly xid: number;
  /** Identifies the verified principal and the protection level. Undefined if the call must not run. */
  readonly identity: readonly number[] | undefined;
  /** The unprotected arguments. Undefined if the call must not run. */
  readonly args: Slice | undefined;
  /** If `args` is undefined: the complete reply, or undefined if the call is dropped. */
  readonly response: Uint8Array | undefined;
  /**
   * Ends the call, and must be called once. Returns the message to send for `reply`, which is an encoded reply
   * with an AUTH_NONE verifier. Returns `response` for a call that must not run.
   */
  finishCall(reply: Uint8Array | undefined): Uint8Array | undefined;
}

/** Verifies the callers of a node. */
export interface Authenticator {
  /**
   * Verifies an ONC RPC call whose header, at `headerStart` of `message`, has been parsed into `call`. Sets
   * `call.principal` and `call.rejection`. Returns undefined for another credential flavor. `bodyFailure` is set if
   * the body has been discarded.
   */
  authenticateCall(
    call: IncomingCall,
    message: Slice,
    headerStart: number,
    bodyFailure?: Failure,
  ): SecuredCall | undefined;
  /** Returns the failure for a call, from any transport, that needs a principal and has none. */
  findRejection(call: IncomingCall, args: Slice): Failure | undefined;
}
