/** Context creation, as the client runs it (RFC 2203, section 5.2). */
import { createNotRunFailure, type Failure, RpcError } from "../../../ics/common/errors.ts";
import type { GssTarget } from "../../../ics/common/transport.ts";
import type { MessageEncoder } from "../raw-link.ts";
import { encodeCall, NO_BYTES, type UnverifiedReply } from "./client-messages.ts";
import { ClientSession } from "./client-session.ts";
import { formatMajorStatus } from "./gss-api.ts";
import type { Initiator } from "./initiator.ts";
import {
  decodeInitResult,
  encodeInitArguments,
  GSS_S_COMPLETE,
  GSS_S_CONTINUE_NEEDED,
  type InitResult,
  isReplyVerifierValid,
  RPCSEC_GSS_CONTINUE_INIT,
  RPCSEC_GSS_INIT,
  RPCSEC_GSS_VERSION,
  SERVICE_NUMBERS,
} from "./protocol.ts";

/** Kerberos needs one round trip. */
const MAX_ROUND_COUNT = 4;
/** Bounds the state that a server's window makes the client keep. */
const MAX_WINDOW_SIZE = 65_536;

/** Sends a call, and resolves with its reply. Rejects with an `RpcError` if there is none. */
export type ExchangeMessages = (encodeMessage: MessageEncoder) => Promise<UnverifiedReply>;

function createError({ service }: GssTarget, detail: string, failure?: Failure): RpcError {
  const reason = `cannot create a security context for ${service}: ${detail}`;
  return new RpcError("RPCSEC_GSS", {
    ...(failure ?? createNotRunFailure("AUTH_ERROR")),
    mayHaveRun: false,
    reason,
  });
}

function readInitResult(target: GssTarget, { body, failure }: UnverifiedReply): InitResult {
  if (failure) {
    const hint = failure.code === "AUTH_ERROR" ? ": it may lack RPCSEC_GSS, or the key of that service" : "";
    throw createError(target, new RpcError("RPCSEC_GSS", failure).reason + hint, failure);
  }
  const result = body && decodeInitResult(body);
  if (!result) throw createError(target, "the server's rpc_gss_init_res is malformed");
  if (result.major === GSS_S_COMPLETE || result.major === GSS_S_CONTINUE_NEEDED) return result;
  throw createError(
    target,
    `the server rejected the ticket: ${formatMajorStatus(result.major)} (gss_major ${result.major}, gss_minor ${result.minor})`,
  );
}

/** Exchanges tokens, starting with `initialToken`, until both sides have authenticated each other. */
export async function createSession(
  target: GssTarget,
  initiator: Initiator,
  initialToken: Uint8Array,
  exchangeMessages: ExchangeMessages,
): Promise<ClientSession> {
  // RFC 2203 leaves the service undefined here, but libtirpc applies it to every call of the context.
  const service = SERVICE_NUMBERS[target.protection];
  const operation = { program: target.program, version: target.version, number: 0 };
  let [token, handle] = [initialToken, NO_BYTES];
  for (let round = 0; round < MAX_ROUND_COUNT && token.length > 0; round++) {
    const procedure = round === 0 ? RPCSEC_GSS_INIT : RPCSEC_GSS_CONTINUE_INIT;
    const credential = { version: RPCSEC_GSS_VERSION, procedure, sequenceNumber: 0, service, handle };
    const body = encodeInitArguments(token);
    const reply = await exchangeMessages((xid) => encodeCall(xid, operation, credential, body));
    const result = readInitResult(target, reply);
    handle = result.handle;
    token = initiator.context ? NO_BYTES : await initiator.processToken(result.token);
    const { context } = initiator;
    if (!context || result.major !== GSS_S_COMPLETE) continue;
    if (!reply.verifier || !isReplyVerifierValid(context, result.windowSize, reply.verifier))
      throw createError(target, "the verifier of the server's reply is invalid");
    if (result.windowSize === 0) throw createError(target, "the server's sequence window is 0");
    initiator.context = undefined;
    return new ClientSession(context, handle, service, Math.min(result.windowSize, MAX_WINDOW_SIZE));
  }
  throw createError(target, "the server did not complete mutual authentication");
}
