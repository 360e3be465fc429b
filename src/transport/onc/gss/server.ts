/** The server side of RPCSEC_GSS (RFC 2203). One instance serves all listeners of a node. */

import { Writer } from "../../../../xdr/index.ts";
import type { Authenticator, GssServerOptions, SecuredCall } from "../../../ics/common/authenticator.ts";
import { createAuthFailure, createNotRunFailure, type Failure } from "../../../ics/common/errors.ts";
import type { IncomingCall, Slice, TransportContext } from "../../../ics/common/transport.ts";
import { getMonotonicMs } from "../../../util/clock.ts";
import { checkOptionNames, formatOptionValue, type OptionNames } from "../../../util/validate-options.ts";
import { encodeErrorReply, encodeReply } from "../messages.ts";
import { ContextAcceptor } from "./context-acceptor.ts";
import { AcceptorCredential, GssContext } from "./gss-api.ts";
import { GssError } from "./gss-library.ts";
import {
  createReplyVerifier,
  decodeGssCredential,
  decodeInitArguments,
  type GssCredential,
  MAXSEQ,
  RPCSEC_GSS,
  RPCSEC_GSS_CONTINUE_INIT,
  RPCSEC_GSS_CREDPROBLEM,
  RPCSEC_GSS_CTXPROBLEM,
  RPCSEC_GSS_DATA,
  RPCSEC_GSS_DESTROY,
  RPCSEC_GSS_INIT,
  RPCSEC_GSS_VERSION,
  readOpaque,
  SERVICE_NONE,
  SERVICE_NUMBERS,
  SERVICE_PRIVACY,
  unprotectBody,
} from "./protocol.ts";
import { WINDOW_SIZE } from "./sequence-window.ts";
import { AnsweredCall, encodeAcceptedReply, VerifiedCall } from "./server-calls.ts";

const OPTIONS: OptionNames<GssServerOptions> = { service: true, minProtection: true };
const MIN_SERVICES: Readonly<Record<string, number>> = { none: 0, ...SERVICE_NUMBERS };

const [AUTH_BADCRED, AUTH_REJECTEDCRED, AUTH_BADVERF, AUTH_TOOWEAK] = [1, 2, 3, 5];
const BAD_CREDENTIAL = createAuthFailure(AUTH_BADCRED);
const CREDENTIAL_PROBLEM = createAuthFailure(RPCSEC_GSS_CREDPROBLEM);
const CONTEXT_PROBLEM = createAuthFailure(RPCSEC_GSS_CTXPROBLEM);
const GARBAGE_ARGS = createNotRunFailure("GARBAGE_ARGS");
/** Makes the engine queue a control message without running a routine. It is never sent. */
const CONTROL_MESSAGE = createNotRunFailure("PROC_UNAVAIL");
const NO_RESULT = new Writer();

/** The offsets in a call header of the credential's flavor, length and body. */
const [FLAVOR_OFFSET, LENGTH_OFFSET, CREDENTIAL_OFFSET] = [24, 28, 32];
/** Twice the largest token of Active Directory. */
export const MAX_TOKEN_BYTES = 128 * 1024;
const EXPIRY_INTERVAL_MS = 10_000;

/** A call that is being verified. */
interface Request {
  readonly xid: number;
  readonly call: IncomingCall;
  readonly credential: GssCredential;
  readonly body: Slice;
  readonly bodyFailure: Failure | undefined;
}

function rejectCall({ xid, call }: Pick<Request, "xid" | "call">, failure: Failure): SecuredCall {
  call.rejection = failure;
  return new AnsweredCall(xid, encodeErrorReply(xid, failure));
}

function acquireCredential(service: string): AcceptorCredential {
  try {
    return new AcceptorCredential(service);
  } catch (cause) {
    if (!(cause instanceof GssError)) throw cause;
    const keytab = process.env.KRB5_KTNAME ?? "the default keytab";
    throw new Error(
      `gss.service ${service} has no usable key in ${keytab}: add one, or set KRB5_KTNAME to another keytab (${cause.message})`,
      { cause },
    );
  }
}

export class GssServer implements Authenticator {
  readonly acceptor = new ContextAcceptor(() => GssContext.createAcceptor(this.credential));
  private readonly credential: AcceptorCredential;
  private readonly events: TransportContext["events"];
  /** The lowest `rpc_gss_service_t` that is admitted, or 0 to admit other flavors too. */
  private readonly minService: number;
  private readonly tooWeak: Failure;
  private readonly expiryTimer: NodeJS.Timeout;

  /** Throws if an option is invalid, or if the keytab has no key for `options.service`. */
  constructor(options: GssServerOptions, events: TransportContext["events"]) {
    checkOptionNames("gss option", options, OPTIONS);
    const { service, minProtection = "authentication" } = options ?? {};
    if (typeof service !== "string" || !/^[^\0@]+(@[^\0@]+)?$/.test(service))
      throw new TypeError(
        `gss.service must be a name such as "nfs@files", not ${formatOptionValue(service)}`,
      );
    if (!Object.hasOwn(MIN_SERVICES, minProtection))
      throw new TypeError(
        `gss.minProtection must be one of ${Object.keys(MIN_SERVICES).join(", ")}, not ${formatOptionValue(minProtection)}`,
      );
    this.events = events;
    this.minService = MIN_SERVICES[minProtection];
    this.tooWeak = createAuthFailure(
      AUTH_TOOWEAK,
      `the call does not meet gss.minProtection = "${minProtection}"`,
    );
    this.credential = acquireCredential(service);
    this.expiryTimer = setInterval(
      () => this.acceptor.removeExpired(getMonotonicMs()),
      EXPIRY_INTERVAL_MS,
    ).unref();
  }

  /** Frees the native memory. A context with an unanswered call is freed when that call ends. */
  dispose(): void {
    clearInterval(this.expiryTimer);
    this.acceptor.removeExpired(Infinity);
    this.credential.dispose();
  }

  findRejection(call: IncomingCall, args: Slice): Failure | undefined {
    return call.principal === undefined && this.isTooWeak(0, call, args) ? this.tooWeak : undefined;
  }

  authenticateCall(
    call: IncomingCall,
    body: Slice,
    headerStart: number,
    bodyFailure?: Failure,
  ): SecuredCall | undefined {
    const { bytes, view } = body;
    call.principal = undefined;
    call.isControl = false;
    // `readCall` has checked the header's lengths, unless it stopped at the RPC version.
    if (call.rejection?.code !== "AUTH_ERROR" || view.getUint32(headerStart + FLAVOR_OFFSET) !== RPCSEC_GSS)
      return undefined;
    const xid = view.getInt32(headerStart);
    const start = headerStart + CREDENTIAL_OFFSET;
    const end = start + view.getUint32(headerStart + LENGTH_OFFSET);
    const credential = decodeGssCredential({ bytes, view, start, end });
    if (!credential || (end - start) % 4 !== 0) return rejectCall({ xid, call }, BAD_CREDENTIAL);
    const request = { xid, call, credential, body, bodyFailure };
    const { procedure, service, version } = credential;
    call.isControl = procedure !== RPCSEC_GSS_DATA;
    if (procedure > RPCSEC_GSS_DESTROY || (call.isControl && call.procedure !== 0))
      return rejectCall(request, BAD_CREDENTIAL);
    if (procedure === RPCSEC_GSS_INIT || procedure === RPCSEC_GSS_CONTINUE_INIT)
      return this.createContext(request);
    if (version !== RPCSEC_GSS_VERSION || service < SERVICE_NONE || service > SERVICE_PRIVACY)
      return rejectCall(request, BAD_CREDENTIAL);
    if (view.getUint32(end) !== RPCSEC_GSS) return rejectCall(request, createAuthFailure(AUTH_BADVERF));
    return this.verifyCall(
      request,
      bytes.subarray(headerStart, end),
      readOpaque(body, end + 4) as Uint8Array,
    );
  }

  /** Procedure 0 is exempt only without arguments, so that no unauthenticated data reaches a handler. */
  private isTooWeak(service: number, call: IncomingCall, args: Slice): boolean {
    return service < this.minService && (call.procedure !== 0 || args.end > args.start);
  }

  private createContext(request: Request): SecuredCall {
    const { xid, call, credential, body, bodyFailure } = request;
    if (credential.version !== RPCSEC_GSS_VERSION)
      return rejectCall(request, createAuthFailure(AUTH_REJECTEDCRED));
    const token = bodyFailure ? undefined : decodeInitArguments(body);
    if (!token || token.length > MAX_TOKEN_BYTES) return rejectCall(request, GARBAGE_ARGS);
    const handle = credential.procedure === RPCSEC_GSS_INIT ? undefined : credential.handle;
    const { result, established, error } = this.acceptor.acceptToken(token, handle);
    if (error) this.events.reportFault(`a Kerberos context for ${call.peer.address}`, error.message);
    call.rejection = CONTROL_MESSAGE;
    const mic = established && createReplyVerifier(established.gss, WINDOW_SIZE);
    return new AnsweredCall(xid, encodeAcceptedReply(xid, mic, result));
  }

  /** Handles DATA and DESTROY. `header` is the signed part of the call. */
  private verifyCall(request: Request, header: Uint8Array, mic: Uint8Array): SecuredCall {
    const { xid, call, credential, body, bodyFailure } = request;
    const { service, sequenceNumber } = credential;
    const contexts = this.acceptor.established;
    const context = contexts.findContext(credential.handle);
    if (!context?.gss.verifyMic(header, mic)) return rejectCall(request, CREDENTIAL_PROBLEM);
    if (sequenceNumber >= MAXSEQ || context.expiresAt <= getMonotonicMs())
      return rejectCall(request, CONTEXT_PROBLEM);
    if (!context.window.acceptNumber(sequenceNumber)) return new AnsweredCall(xid, undefined);
    contexts.markUsed(context);
    const answerCall = (outcome: Failure, reply = encodeErrorReply(xid, outcome)): SecuredCall => {
      call.rejection = outcome;
      return new AnsweredCall(xid, new VerifiedCall(xid, context, credential, undefined).finishCall(reply));
    };
    if (credential.procedure === RPCSEC_GSS_DESTROY) {
      // The body is ignored, since clients differ in whether they protect the empty arguments.
      const answered = answerCall(CONTROL_MESSAGE, encodeReply(xid, NO_RESULT));
      contexts.removeContext(context);
      return answered;
    }
    if (bodyFailure) return answerCall(bodyFailure);
    const args = unprotectBody(context.gss, service, sequenceNumber, body);
    if (!args) return answerCall(GARBAGE_ARGS);
    if (this.isTooWeak(service, call, args)) return answerCall(this.tooWeak);
    call.rejection = undefined;
    call.principal = context.principal;
    return new VerifiedCall(xid, context, credential, args);
  }
}
