/** Converts ONC RPC messages and ICS frames to the calls and replies that `CallMatcher` takes. */
import { ICS_MAX_INLINE_DATA_SIZE, ICS_MAX_OOL_BUFFERS } from "../../../ics/common/channels.ts";
import { decodeCredential } from "../../../ics/common/credentials.ts";
import type { Failure } from "../../../ics/common/errors.ts";
import { MAX_METADATA_BYTES } from "../../../ics/common/metadata.ts";
import {
  createIncomingCall,
  type IncomingCall,
  type Peer,
  type Slice,
} from "../../../ics/common/transport.ts";
import * as frames from "../../../transport/channels/frames.ts";
import { type hello, ICS_MAGIC, xdr_hello } from "../../../transport/channels/wire.gen.ts";
import { RPCSEC_GSS } from "../../../transport/onc/gss/protocol.ts";
import * as onc from "../../../transport/onc/messages.ts";
import type { RecordedCall } from "../recording/recorded-call.ts";
import { type CallMatcher, type CapturedBody, type CapturedReply, NO_BODY } from "./call-matcher.ts";
import { readGssProtection, UNPROTECTED } from "./gss-bodies.ts";
import { findBodyStart, TRUNCATED } from "./onc-headers.ts";
import type { Flow } from "./packets/index.ts";
import { type CapturedMessage, getFragmentBytes } from "./record-splitter.ts";

const AUTH_SYS = 1;
/** The offset of a call's credential, which follows its program, version and procedure. */
const CREDENTIAL_OFFSET = 24;
const ICS_CALL_LAYOUT_OFFSET = 20;
const ICS_REPLY_LAYOUT_OFFSET = 4;
/** `frames.readCall` does not use the peer. */
const icsHeader = createIncomingCall({} as Peer);

type CallHeader = Pick<IncomingCall, "id" | "program" | "version" | "procedure" | "auth">;

function createCall(scheme: string, flow: Flow, timeUs: number, header: CallHeader): RecordedCall {
  return {
    timeUs,
    client: `${scheme}://${flow.source}`,
    server: `${scheme}://${flow.destination}`,
    xid: header.id >>> 0,
    program: header.program,
    version: header.version,
    procedure: header.procedure,
    auth: header.auth,
    args: NO_BODY,
    status: "NO_REPLY",
    result: undefined,
    durationMs: undefined,
  };
}

function getBody(
  { bytes, start, end, totalBytes, damage }: CapturedMessage,
  bodyStart: number,
): CapturedBody {
  return { bytes: bytes.subarray(bodyStart, end), totalBytes: totalBytes - (bodyStart - start), damage };
}

/** The message with its declared end, which the transports' parsers compare with a frame's lengths. */
function createDeclaredSlice({ bytes, view, start, totalBytes }: CapturedMessage): Slice {
  return { bytes, view, start, end: start + totalBytes, retainable: false };
}

function parseReply(message: CapturedMessage, readReply: typeof onc.readReply): CapturedReply {
  const slice = createDeclaredSlice(message);
  let failure: Failure | undefined;
  readReply(slice, {
    replied() {},
    refused(_xid, reason) {
      failure = reason;
    },
  });
  return { timeUs: message.timeUs, body: getBody(message, slice.start), failure };
}

export function createOncKey(scheme: "tcp" | "udp", xid: number, client: string, server = ""): string {
  return `${xid} ${scheme} ${client} ${server}`;
}

/** Passes `message` to `matcher`. Returns false if it is not ONC RPC. */
export function addOncMessage(
  matcher: CallMatcher,
  scheme: "tcp" | "udp",
  flow: Flow,
  message: CapturedMessage,
): boolean {
  const { view, start } = message;
  const bodyStart = findBodyStart(view, start, message.end);
  // A short snap length cuts a call inside its credential. Its numbers suffice for the summary.
  const hasPartialHeader =
    bodyStart === TRUNCATED &&
    message.damage !== undefined &&
    message.end - start >= CREDENTIAL_OFFSET &&
    onc.isCall(message);
  if (bodyStart < 0 && !hasPartialHeader) return false;
  const xid = view.getUint32(start);
  const isCall = onc.isCall(message);
  const client = isCall ? flow.source : flow.destination;
  const key = createOncKey(scheme, xid, client, isCall ? flow.destination : flow.source);
  const clientKey = scheme === "udp" ? createOncKey(scheme, xid, client) : undefined;
  if (!isCall) {
    matcher.addReply(key, clientKey, parseReply(message, onc.readReply));
    return true;
  }
  const flavor = hasPartialHeader ? undefined : view.getUint32(start + CREDENTIAL_OFFSET);
  const credentialBytes = hasPartialHeader ? 0 : view.getUint32(start + 28);
  const call = createCall(scheme, flow, message.timeUs, {
    id: xid,
    program: view.getUint32(start + 12),
    version: view.getUint32(start + 16),
    procedure: view.getUint32(start + 20),
    auth:
      flavor === AUTH_SYS ? decodeCredential(message, start + 32, start + 32 + credentialBytes) : undefined,
  });
  if (flavor === AUTH_SYS && !call.auth)
    matcher.counters.add("malformed AUTH_SYS credentials (their calls are printed without auth)");
  const protection =
    flavor === RPCSEC_GSS ? readGssProtection(view, start + 32, credentialBytes) : UNPROTECTED;
  const body = getBody(message, hasPartialHeader ? message.end : bodyStart);
  const connection = scheme === "tcp" ? flow.connection : undefined;
  matcher.addCall({ call, body, protection, key, clientKey, connection, isOneway: false });
  return true;
}

/** Returns the ICS handshake request in `record`, or undefined if it is something else. */
export function parseHello(record: CapturedMessage): hello | undefined {
  if (record.end - record.start < 4 || record.view.getUint32(record.start) !== ICS_MAGIC) return undefined;
  try {
    return xdr_hello.decode(frames.getRecordBytes(record));
  } catch {
    return undefined;
  }
}

/** Returns the call in an ICS frame, or undefined if the frame is malformed. */
export function parseIcsCall(flow: Flow, frame: CapturedMessage) {
  const slice = createDeclaredSlice(frame);
  try {
    frames.readCall(slice, icsHeader);
  } catch {
    return undefined;
  }
  const call = createCall("ics", flow, frame.timeUs, icsHeader);
  return { call, body: getBody(frame, slice.start), isOneway: icsHeader.oneway };
}

/** Returns the reply in an ICS frame, or undefined if the frame is malformed. */
export function parseIcsReply(frame: CapturedMessage): CapturedReply | undefined {
  try {
    return parseReply(frame, frames.readReply);
  } catch {
    return undefined;
  }
}

/**
 * Whether a record with one ICS frame starts at `offset`: its layout must agree with its mark. Returns undefined
 * if more bytes are needed.
 */
export function isIcsRecordStart(view: DataView, offset: number, isCall: boolean): boolean | undefined {
  const layoutOffset = offset + 4 + (isCall ? ICS_CALL_LAYOUT_OFFSET : ICS_REPLY_LAYOUT_OFFSET);
  if (layoutOffset + 4 > view.byteLength) return undefined;
  const mark = view.getInt32(offset);
  const flags = view.getUint8(layoutOffset);
  const bufferCount = view.getUint8(layoutOffset + 1);
  let bodyBytes = view.getUint16(layoutOffset + 2);
  if (mark >= 0 || flags > (isCall ? 15 : 1)) return false;
  if (bufferCount > ICS_MAX_OOL_BUFFERS || bodyBytes > ICS_MAX_INLINE_DATA_SIZE) return false;
  const layoutEnd = layoutOffset + 4 + 4 * bufferCount;
  if (layoutEnd > view.byteLength) return undefined;
  for (let index = layoutOffset + 4; index < layoutEnd; index += 4) bodyBytes += view.getUint32(index);
  const hasMetadata = (flags & 8) !== 0;
  if (hasMetadata && layoutEnd + 4 > view.byteLength) return undefined;
  const metadataBytes = hasMetadata ? view.getUint32(layoutEnd) : 0;
  if (metadataBytes > MAX_METADATA_BYTES) return false;
  const credentialBytes =
    offset + 4 + getFragmentBytes(mark) - layoutEnd - bodyBytes - (hasMetadata ? 4 + metadataBytes : 0);
  const hasCredential = (flags & 4) !== 0;
  return hasCredential ? credentialBytes >= 20 && credentialBytes <= 400 : credentialBytes === 0;
}
