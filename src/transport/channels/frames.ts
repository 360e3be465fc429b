/** Encodes and decodes ICS call and reply frames. docs/wire.md specifies the format. */
import type { Writer } from "../../../xdr/index.ts";
import { ICS_MAX_INLINE_DATA_SIZE, ICS_MAX_OOL_BUFFERS } from "../../ics/common/channels.ts";
import { decodeCredential } from "../../ics/common/credentials.ts";
import type { Failure, RpcErrorCode } from "../../ics/common/errors.ts";
import { MAX_METADATA_BYTES } from "../../ics/common/metadata.ts";
import type { IncomingCall, LinkOwner, OutgoingCall, Slice } from "../../ics/common/transport.ts";
import type { RecordWriter } from "../stream/record-writer.ts";
import { failure_code, xdr_failure } from "./wire.gen.ts";

const ONEWAY = 1;
const NOSIGNAL = 2;
const CREDENTIAL = 4;
const METADATA = 8;
const FAILED = 1;

/** The size of the header fields that precede the layout word. */
const CALL_HEADER_BYTES = 20;
const REPLY_HEADER_BYTES = 4;

/** An upper bound on the size of a header with its credential, a handshake record or a control message. */
export const MAX_HEADER_BYTES = 1024;

/**
 * The first bytes ("META") of the session token of an acceptor that accepts the METADATA flag. Release 0.1 rejects
 * any additional field in the handshake, but treats the token as opaque.
 */
export const METADATA_TOKEN_PREFIX: Uint8Array = Uint8Array.of(0x4d, 0x45, 0x54, 0x41);

const NO_BUFFERS: readonly number[] = [];

function getInlineBytes(body: Writer): number {
  return Math.min(body.borrowed.length > 0 ? body.borrowed[0].position : body.pos, ICS_MAX_INLINE_DATA_SIZE);
}

/** Returns the out-of-line buffer lengths: one for each borrowed array, and one for each byte range between them. */
function getOolLengths(body: Writer, inlineBytes: number): readonly number[] {
  if (body.length === inlineBytes) return NO_BUFFERS;
  const lengths: number[] = [];
  const addLength = (length: number): void => {
    if (lengths.length === ICS_MAX_OOL_BUFFERS) lengths[ICS_MAX_OOL_BUFFERS - 1] += length;
    else if (length > 0) lengths.push(length);
  };
  let from = inlineBytes;
  for (const { position: offset, data } of body.borrowed) {
    addLength(offset - from);
    addLength(data.length);
    from = offset;
  }
  addLength(body.pos - from);
  return lengths;
}

/** Begins a record and writes the frame layout. Returns the offset of the `headerBytes` reserved before the layout. */
function beginFrame(
  writer: RecordWriter,
  headerBytes: number,
  flags: number,
  body: Writer,
  extraBytes: number,
): number {
  const inlineBytes = getInlineBytes(body);
  const lengths = getOolLengths(body, inlineBytes);
  const offset = writer.beginRecord(headerBytes + 4 + 4 * lengths.length, extraBytes + body.length);
  const { view } = writer;
  view.setInt32(offset + headerBytes, (flags << 24) | (lengths.length << 16) | inlineBytes);
  for (let index = 0; index < lengths.length; index++)
    view.setUint32(offset + headerBytes + 4 + 4 * index, lengths[index]);
  return offset;
}

/** Validates the layout at `offset`, advances `frame.start` to the body, and returns the layout's end offset. */
function readFrameLayout(frame: Slice, offset: number, hasExtra: boolean): number {
  const { view, end } = frame;
  const layout = view.getInt32(offset);
  const bufferCount = (layout >> 16) & 0xff;
  const layoutEnd = offset + 4 + 4 * bufferCount;
  let bodyBytes = layout & 0xffff;
  if (bodyBytes > ICS_MAX_INLINE_DATA_SIZE || bufferCount > ICS_MAX_OOL_BUFFERS || layoutEnd > end)
    throw createMalformedError(
      `invalid layout of ${bodyBytes} inline bytes and ${bufferCount} out-of-line buffers`,
    );
  for (let pos = offset + 4; pos < layoutEnd; pos += 4) bodyBytes += view.getUint32(pos);
  frame.start = end - bodyBytes;
  if (hasExtra ? frame.start <= layoutEnd : frame.start !== layoutEnd)
    throw createMalformedError(
      `the declared body size of ${bodyBytes} bytes does not match the record length`,
    );
  return layoutEnd;
}

function readFlags(frame: Slice, headerBytes: number, knownFlags: number): number {
  if (frame.end - frame.start < headerBytes + 4)
    throw createMalformedError(
      `the record has ${frame.end - frame.start} bytes, expected at least ${headerBytes + 4}`,
    );
  const flags = frame.bytes[frame.start + headerBytes];
  if ((flags & ~knownFlags) !== 0) throw createMalformedError(`unknown flags 0x${flags.toString(16)}`);
  return flags;
}

function createMalformedError(detail: string): Error {
  return new Error(`the peer sent a malformed ICS frame: ${detail}`);
}

/** `metadata` is `call.encodedMetadata`, or undefined if the peer does not accept it. */
export function writeCall(writer: RecordWriter, call: OutgoingCall, metadata: Uint8Array | undefined): void {
  const { args, credential, operation, remainingMs } = call;
  const flags =
    (call.oneway ? ONEWAY : 0) |
    (call.nosignal ? NOSIGNAL : 0) |
    (credential ? CREDENTIAL : 0) |
    (metadata ? METADATA : 0);
  const extraBytes = (credential ? credential.length : 0) + (metadata ? 4 + metadata.length : 0);
  const offset = beginFrame(writer, CALL_HEADER_BYTES, flags, args, extraBytes);
  const { view } = writer;
  view.setInt32(offset, call.xid);
  view.setUint32(offset + 4, operation.program);
  view.setUint32(offset + 8, operation.version);
  view.setUint32(offset + 12, operation.number);
  view.setUint32(
    offset + 16,
    call.oneway || remainingMs > 0xffff_ffff ? 0 : Math.max(1, Math.ceil(remainingMs)),
  );
  if (metadata) writer.append(Uint8Array.of(0, 0, metadata.length >> 8, metadata.length));
  if (credential) writer.append(credential);
  if (metadata) writer.append(metadata);
  writer.appendBody(args);
}

/** True if the frame's ONEWAY flag is set. Does not validate the frame. */
export function isOnewayCall({ bytes, start }: Slice): boolean {
  return (bytes[start + CALL_HEADER_BYTES] & ONEWAY) !== 0;
}

/** Validates and returns the size of the metadata, which ends at the body's offset `frame.start`. */
function readMetadataSize({ view, start }: Slice, lengthOffset: number, hasCredential: boolean): number {
  const availableBytes = start - lengthOffset - 4;
  const byteCount = availableBytes < 0 ? 0 : view.getUint32(lengthOffset);
  if (byteCount > MAX_METADATA_BYTES)
    throw createMalformedError(`metadata of ${byteCount} bytes exceeds the maximum of ${MAX_METADATA_BYTES}`);
  if (hasCredential ? byteCount >= availableBytes : byteCount !== availableBytes)
    throw createMalformedError(`the metadata size of ${byteCount} bytes does not match the record length`);
  return byteCount;
}

/**
 * Parses the header into `call`, and advances `frame.start` to the body. Throws for a malformed frame.
 * `call.encodedMetadata` is a view of `frame`, and its content is not validated.
 */
export function readCall(frame: Slice, call: IncomingCall): void {
  const { view, start } = frame;
  const flags = readFlags(frame, CALL_HEADER_BYTES, ONEWAY | NOSIGNAL | CREDENTIAL | METADATA);
  const hasCredential = (flags & CREDENTIAL) !== 0;
  const hasMetadata = (flags & METADATA) !== 0;
  let credentialStart = readFrameLayout(frame, start + CALL_HEADER_BYTES, hasCredential || hasMetadata);
  let credentialEnd = frame.start;
  if (hasMetadata) {
    credentialEnd -= readMetadataSize(frame, credentialStart, hasCredential);
    credentialStart += 4;
  }
  call.encodedMetadata = hasMetadata ? frame.bytes.subarray(credentialEnd, frame.start) : undefined;
  call.id = view.getInt32(start);
  call.program = view.getUint32(start + 4);
  call.version = view.getUint32(start + 8);
  call.procedure = view.getUint32(start + 12);
  call.remainingMs = view.getUint32(start + 16);
  call.oneway = (flags & ONEWAY) !== 0;
  call.nosignal = (flags & NOSIGNAL) !== 0;
  call.auth = hasCredential ? decodeCredential(frame, credentialStart, credentialEnd) : undefined;
  if (hasCredential && !call.auth) throw createMalformedError("invalid AUTH_SYS credential");
}

export function writeReply(writer: RecordWriter, xid: number, body: Writer): void {
  const offset = beginFrame(writer, REPLY_HEADER_BYTES, 0, body, 0);
  writer.view.setInt32(offset, xid);
  writer.appendBody(body);
}

export function writeFailure(writer: RecordWriter, xid: number, failure: Failure): void {
  const { code, low, high = 0 } = failure;
  const body = xdr_failure.encode({
    // The wire has no CLOSED code: a closed gateway is reported to its client as NODE_DOWN.
    code: failure_code[code === "CLOSED" ? "NODE_DOWN" : code],
    may_have_run: failure.mayHaveRun,
    versions: low === undefined ? null : { low, high },
    auth_status: failure.authStatus ?? null,
  });
  const offset = writer.beginRecord(REPLY_HEADER_BYTES + 4, body.length);
  writer.view.setInt32(offset, xid);
  writer.view.setInt32(offset + REPLY_HEADER_BYTES, (FAILED << 24) | body.length);
  writer.append(body);
}

const CODE_NAMES = new Map(Object.entries(failure_code).map(([name, code]) => [code, name as RpcErrorCode]));

/** Parses a reply frame, and passes its result or failure to `owner`. Throws for a malformed frame. */
export function readReply(frame: Slice, owner: Pick<LinkOwner, "replied" | "refused">): void {
  const flags = readFlags(frame, REPLY_HEADER_BYTES, FAILED);
  const xid = frame.view.getInt32(frame.start);
  readFrameLayout(frame, frame.start + REPLY_HEADER_BYTES, false);
  if (flags === 0) {
    owner.replied(xid, frame);
    return;
  }
  const { code, may_have_run, versions, auth_status } = xdr_failure.decode(getRecordBytes(frame));
  const name = CODE_NAMES.get(code) as RpcErrorCode;
  owner.refused(xid, {
    code: name,
    mayHaveRun: may_have_run,
    ...versions,
    authStatus: auth_status ?? undefined,
  });
}

export function getRecordBytes(record: Slice): Uint8Array {
  return record.bytes.subarray(record.start, record.end);
}
