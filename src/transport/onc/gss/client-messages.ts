/** The RPC headers of a client's RPCSEC_GSS messages (RFC 2203, sections 5.2.2 and 5.3). */
import type { Failure } from "../../../ics/common/errors.ts";
import type { OutgoingCall, Slice } from "../../../ics/common/transport.ts";
import { readReply } from "../messages.ts";
import {
  encodeFields,
  encodeGssCredential,
  type GssCredential,
  type MessageProtector,
  RPCSEC_GSS,
  RPCSEC_GSS_CREDPROBLEM,
  RPCSEC_GSS_CTXPROBLEM,
  readOpaque,
} from "./protocol.ts";

const [CALL, RPC_VERSION, AUTH_NONE, MSG_DENIED] = [0, 2, 0, 1];
export const NO_BYTES: Uint8Array = new Uint8Array(0);

/** A reply that has not been verified. It has either `body` or `failure`. */
export interface UnverifiedReply {
  readonly xid: number;
  /** True for MSG_DENIED, which has no verifier. */
  readonly isDenied: boolean;
  /** Undefined unless its flavor is RPCSEC_GSS. */
  readonly verifier: Uint8Array | undefined;
  body?: Slice;
  failure?: Failure;
}

/** Encodes a call. Without `context` its verifier is AUTH_NONE, as during context creation. */
export function encodeCall(
  xid: number,
  { program, version, number }: OutgoingCall["operation"],
  credential: GssCredential,
  body: Uint8Array,
  context?: MessageProtector,
): Uint8Array {
  const header = encodeFields(
    xid,
    CALL,
    RPC_VERSION,
    program,
    version,
    number,
    RPCSEC_GSS,
    encodeGssCredential(credential),
  );
  const verifier = context
    ? encodeFields(RPCSEC_GSS, context.getMic(header))
    : encodeFields(AUTH_NONE, NO_BYTES);
  return Buffer.concat([header, verifier, body]);
}

/** The result refers to the memory of `message`. Throws for a malformed message. */
export function parseReply(message: Slice): UnverifiedReply {
  const { view, start } = message;
  let outcome: Pick<UnverifiedReply, "body" | "failure"> | undefined;
  readReply(message, {
    replied: (_xid, body) => {
      outcome = { body };
    },
    refused: (_xid, failure) => {
      outcome = { failure };
    },
  });
  const isDenied = view.getUint32(start + 8) === MSG_DENIED;
  const hasVerifier = !isDenied && view.getUint32(start + 12) === RPCSEC_GSS;
  const verifier = hasVerifier ? readOpaque(message, start + 16) : undefined;
  return { xid: view.getInt32(start), isDenied, verifier, body: outcome?.body, failure: outcome?.failure };
}

/** True if the server no longer accepts the call's context, and a new one may succeed. */
export function isContextRejected({ failure }: UnverifiedReply): boolean {
  return failure?.authStatus === RPCSEC_GSS_CREDPROBLEM || failure?.authStatus === RPCSEC_GSS_CTXPROBLEM;
}
