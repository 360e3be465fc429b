/** Encodes and decodes the message headers of RFC 5531. They are on the hot path, so they are written in place. */

import { Writer } from "../../../xdr/index.ts";
import { decodeCredential } from "../../ics/common/credentials.ts";
import {
  createAuthFailure,
  createNotRunFailure,
  type Failure,
  isErrorReply,
  type RpcErrorCode,
} from "../../ics/common/errors.ts";
import { flattenWriter } from "../../ics/common/flatten-writer.ts";
import type { IncomingCall, LinkOwner, OutgoingCall, Slice } from "../../ics/common/transport.ts";
import { createDataView } from "../stream/record-reader.ts";
import type { RecordWriter } from "../stream/record-writer.ts";

const RPC_VERSION = 2;
const [CALL, REPLY] = [0, 1];
const [MSG_ACCEPTED, MSG_DENIED] = [0, 1];
const [RPC_MISMATCH, AUTH_ERROR] = [0, 1];
const [AUTH_NONE, AUTH_SYS, AUTH_DH] = [0, 1, 3];
export const AUTH_TLS = 7;
const [AUTH_BADCRED, AUTH_REJECTEDCRED, AUTH_FAILED] = [1, 2, 7];
const SUCCESS = 0;
/** Error codes in `accept_stat` order, starting at 1. */
const ACCEPT_FAILURES: readonly RpcErrorCode[] = [
  "PROG_UNAVAIL",
  "PROG_MISMATCH",
  "PROC_UNAVAIL",
  "GARBAGE_ARGS",
  "SYSTEM_ERR",
];

const MAX_AUTH_BYTES = 400;
/** The size of a call header with the largest credential and verifier. */
export const MAX_HEADER_BYTES = 40 + 2 * MAX_AUTH_BYTES;
export const REPLY_HEADER_BYTES = 24;

const WRONG_RPC_VERSION: Failure = {
  ...createNotRunFailure("RPC_MISMATCH"),
  low: RPC_VERSION,
  high: RPC_VERSION,
};

/** The rejection of an AUTH_TLS probe (RFC 9289) where TLS is not offered. A `tls://` listener tests for its identity. */
export const TLS_UNAVAILABLE: Failure = createAuthFailure(AUTH_REJECTEDCRED);
/** The rejection of AUTH_TLS on a procedure other than 0, or inside a TLS session. */
export const INVALID_TLS_PROBE: Failure = createAuthFailure(AUTH_BADCRED);

const NO_ARGUMENTS = new Writer();

type CallHeader = Pick<OutgoingCall, "xid" | "operation" | "credential">;

function createMalformedError(detail: string): Error {
  return new Error(`the peer sent a malformed ONC RPC message: ${detail}`);
}

/** Returns the AUTH_ERROR that libtirpc sends for `flavor` when built without DES and GSS, or that RFC 9289 requires. */
function createCredentialFailure(flavor: number, procedure: number): Failure {
  if (flavor === AUTH_TLS) return procedure === 0 ? TLS_UNAVAILABLE : INVALID_TLS_PROBE;
  const unsupported = flavor === AUTH_DH ? AUTH_FAILED : AUTH_REJECTEDCRED;
  return createAuthFailure(flavor === AUTH_SYS ? AUTH_BADCRED : unsupported);
}

function readWord(message: Slice): number {
  if (message.end - message.start < 4) throw createMalformedError("the header is truncated");
  message.start += 4;
  return message.view.getUint32(message.start - 4);
}

/** Skips the body of a credential or verifier, and returns its length without padding. */
function skipAuthBody(message: Slice): number {
  const length = readWord(message);
  message.start += length + (-length & 3);
  if (length > MAX_AUTH_BYTES || message.start > message.end)
    throw createMalformedError(
      `a credential or verifier of ${length} bytes is truncated, or exceeds ${MAX_AUTH_BYTES} bytes`,
    );
  return length;
}

export function getCallHeaderBytes({ credential }: CallHeader): number {
  return credential ? 40 + credential.length : 40;
}

export function writeCallHeader(view: DataView, offset: number, call: CallHeader): void {
  const { operation, credential } = call;
  const length = credential ? credential.length : 0;
  view.setInt32(offset, call.xid);
  view.setInt32(offset + 4, CALL);
  view.setInt32(offset + 8, RPC_VERSION);
  view.setUint32(offset + 12, operation.program);
  view.setUint32(offset + 16, operation.version);
  view.setUint32(offset + 20, operation.number);
  view.setInt32(offset + 24, credential ? AUTH_SYS : AUTH_NONE);
  view.setInt32(offset + 28, length);
  for (let i = 0; i < length; i++) view.setUint8(offset + 32 + i, (credential as Uint8Array)[i]);
  view.setInt32(offset + 32 + length, AUTH_NONE);
  view.setInt32(offset + 36 + length, 0);
}

/** `flushNow` is passed to `RecordWriter.finish`. */
export function writeCallRecord(writer: RecordWriter, call: OutgoingCall, flushNow: boolean): void {
  const offset = writer.beginRecord(getCallHeaderBytes(call), call.args.length);
  writeCallHeader(writer.view, offset, call);
  writer.appendBody(call.args);
  if (call.oneway) writer.markMessage();
  writer.finishRecord(flushNow);
}

/** Creates a call to procedure 0, which by convention has no effect. */
export function createNullCall(xid: number, { program, version }: OutgoingCall["operation"]): OutgoingCall {
  return {
    xid,
    operation: { program, version, number: 0 },
    channel: 0,
    oneway: false,
    nosignal: false,
    throttleable: false,
    remainingMs: Infinity,
    credential: undefined,
    args: NO_ARGUMENTS,
  };
}

/**
 * Parses the header into `call`, advances `message.start` to the body, and returns the xid. Throws for a
 * malformed message.
 */
export function readCall(message: Slice, call: IncomingCall): number {
  const xid = readWord(message) | 0;
  if (readWord(message) !== CALL) throw createMalformedError("msg_type is not CALL");
  call.auth = undefined;
  if (readWord(message) !== RPC_VERSION) {
    call.program = call.version = call.procedure = 0;
    call.rejection = WRONG_RPC_VERSION;
    return xid;
  }
  call.program = readWord(message);
  call.version = readWord(message);
  call.procedure = readWord(message);
  const flavor = readWord(message);
  const credentialStart = message.start + 4;
  const credentialEnd = credentialStart + skipAuthBody(message);
  if (flavor === AUTH_SYS) call.auth = decodeCredential(message, credentialStart, credentialEnd);
  call.rejection =
    flavor === AUTH_NONE || call.auth ? undefined : createCredentialFailure(flavor, call.procedure);
  readWord(message);
  skipAuthBody(message);
  return xid;
}

export function writeReplyHeader(view: DataView, offset: number, xid: number): void {
  view.setInt32(offset, xid);
  view.setInt32(offset + 4, REPLY);
  view.setInt32(offset + 8, MSG_ACCEPTED);
  view.setInt32(offset + 12, AUTH_NONE);
  view.setInt32(offset + 16, 0);
  view.setInt32(offset + 20, SUCCESS);
}

/** Encodes a successful reply into one array. */
export function encodeReply(xid: number, body: Writer): Uint8Array {
  const reply = flattenWriter(body, REPLY_HEADER_BYTES);
  writeReplyHeader(createDataView(reply), 0, xid);
  return reply;
}

function toErrorReplyWords(failure: Failure): number[] {
  const { code, low = 0, high = 0, authStatus = AUTH_REJECTEDCRED } = failure;
  if (code === "RPC_MISMATCH") return [MSG_DENIED, RPC_MISMATCH, low, high];
  if (code === "AUTH_ERROR") return [MSG_DENIED, AUTH_ERROR, authStatus];
  const status = 1 + ACCEPT_FAILURES.indexOf(isErrorReply(failure) ? code : "SYSTEM_ERR");
  return [MSG_ACCEPTED, AUTH_NONE, 0, status, ...(code === "PROG_MISMATCH" ? [low, high] : [])];
}

/**
 * Encodes the error reply for `failure`. Returns undefined for CLOSED, and if the call's outcome is unknown:
 * ONC RPC has no status for that, and the call may have been a batched one that expects no reply.
 */
export function encodeErrorReply(xid: number, failure: Failure): Uint8Array | undefined {
  const isOutcomeUnknown = failure.mayHaveRun && !isErrorReply(failure) && failure.code !== "TOO_LARGE";
  if (failure.code === "CLOSED" || isOutcomeUnknown) return undefined;
  const words = [xid, REPLY, ...toErrorReplyWords(failure)];
  const bytes = Buffer.allocUnsafe(4 * words.length);
  for (const [index, word] of words.entries()) bytes.writeInt32BE(word | 0, 4 * index);
  return bytes;
}

function readFailure(message: Slice, code: RpcErrorCode | undefined): Failure {
  if (code === undefined)
    return {
      code: "GARBAGE_REPLY",
      mayHaveRun: true,
      reason: "the reply has an unknown accept_stat or reject_stat",
    };
  const failure = { code, mayHaveRun: code === "SYSTEM_ERR" };
  if (code === "AUTH_ERROR") return { ...failure, authStatus: readWord(message) };
  if (code !== "PROG_MISMATCH" && code !== "RPC_MISMATCH") return failure;
  return { ...failure, low: readWord(message), high: readWord(message) };
}

/** True if the message is a call. NFSv4.1 servers send callbacks on a client's connection, with their own xids. */
export function isCall({ view, start, end }: Slice): boolean {
  return end - start >= 8 && view.getInt32(start + 4) === CALL;
}

/** Parses a reply, and passes its result or failure to `owner`. Throws for a malformed message. */
export function readReply(message: Slice, owner: Pick<LinkOwner, "replied" | "refused">): void {
  const xid = readWord(message) | 0;
  const messageType = readWord(message);
  const replyStatus = readWord(message);
  if (messageType !== REPLY || replyStatus > MSG_DENIED)
    throw createMalformedError(`invalid reply with msg_type ${messageType} and reply_stat ${replyStatus}`);
  if (replyStatus === MSG_DENIED) {
    owner.refused(xid, readFailure(message, (["RPC_MISMATCH", "AUTH_ERROR"] as const)[readWord(message)]));
    return;
  }
  readWord(message);
  skipAuthBody(message);
  const status = readWord(message);
  if (status === SUCCESS) owner.replied(xid, message);
  else owner.refused(xid, readFailure(message, ACCEPT_FAILURES[status - 1]));
}
