/** The two kinds of `SecuredCall`, and the encoding of their replies. */
import type { SecuredCall } from "../../../ics/common/authenticator.ts";
import type { Slice } from "../../../ics/common/transport.ts";
import { REPLY_HEADER_BYTES } from "../messages.ts";
import type { ServerContext } from "./context-table.ts";
import { GssError } from "./gss-library.ts";
import {
  createReplyVerifier,
  encodeFields,
  type GssCredential,
  protectBody,
  RPCSEC_GSS,
} from "./protocol.ts";

const [REPLY, MSG_ACCEPTED, SUCCESS, AUTH_NONE] = [1, 0, 0, 0];
/** The offsets of the low bytes of `reply_stat` and, after an AUTH_NONE verifier, of `accept_stat`. */
const [REPLY_STATUS_OFFSET, ACCEPT_STATUS_OFFSET] = [11, 23];

/** Encodes an accepted reply. Its verifier is AUTH_NONE if `mic` is undefined. */
export function encodeAcceptedReply(
  xid: number,
  mic: Uint8Array | undefined,
  body: Uint8Array,
  acceptStatus = SUCCESS,
): Uint8Array {
  const header = encodeFields(xid, REPLY, MSG_ACCEPTED, mic ? RPCSEC_GSS : AUTH_NONE, mic ?? 0, acceptStatus);
  return Buffer.concat([header, body]);
}

/** A call that reaches no handler. */
export class AnsweredCall implements SecuredCall {
  readonly xid: number;
  readonly identity = undefined;
  readonly args = undefined;
  readonly response: Uint8Array | undefined;

  constructor(xid: number, response: Uint8Array | undefined) {
    this.xid = xid;
    this.response = response;
  }

  finishCall(): Uint8Array | undefined {
    return this.response;
  }
}

/** A call whose header is verified. It keeps its context's keys until `finishCall`. */
export class VerifiedCall implements SecuredCall {
  readonly xid: number;
  readonly args: Slice | undefined;
  readonly response = undefined;
  private readonly context: ServerContext;
  private readonly service: number;
  private readonly sequenceNumber: number;

  constructor(xid: number, context: ServerContext, credential: GssCredential, args: Slice | undefined) {
    this.xid = xid;
    this.context = context;
    this.service = credential.service;
    this.sequenceNumber = credential.sequenceNumber;
    this.args = args;
    context.addReference();
  }

  /** Includes the service, so that a result that was encrypted is never resent without encryption. */
  get identity(): number[] {
    return [this.service, ...this.context.principalWords];
  }

  finishCall(reply: Uint8Array | undefined): Uint8Array | undefined {
    try {
      return reply?.[REPLY_STATUS_OFFSET] === MSG_ACCEPTED ? this.protectReply(reply) : reply;
    } finally {
      this.context.releaseReference();
    }
  }

  /** Sends nothing if the library fails, since a denial would make the client repeat a call that has run. */
  private protectReply(reply: Uint8Array): Uint8Array | undefined {
    const { context, service, sequenceNumber } = this;
    const status = reply[ACCEPT_STATUS_OFFSET];
    const body = reply.subarray(REPLY_HEADER_BYTES);
    try {
      const mic = createReplyVerifier(context.gss, sequenceNumber);
      const data = status === SUCCESS ? protectBody(context.gss, service, sequenceNumber, body) : body;
      return encodeAcceptedReply(this.xid, mic, data, status);
    } catch (error) {
      if (error instanceof GssError) return undefined;
      throw error;
    }
  }
}
