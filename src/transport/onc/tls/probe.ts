/** The plaintext messages that precede the TLS handshake (RFC 9289, section 4.1). This module does no I/O. */
import { createAuthFailure, type Failure } from "../../../ics/common/errors.ts";
import {
  createIncomingCall,
  type IncomingCall,
  type ProgramVersion,
  type Slice,
} from "../../../ics/common/transport.ts";
import { LAST_FRAGMENT } from "../../stream/record-reader.ts";
import {
  AUTH_TLS,
  encodeErrorReply,
  getCallHeaderBytes,
  INVALID_TLS_PROBE,
  REPLY_HEADER_BYTES,
  readCall,
  readReply,
  TLS_UNAVAILABLE,
  writeCallHeader,
  writeReplyHeader,
} from "../messages.ts";
import { SetupReader } from "./setup-reader.ts";

export const ALPN_PROTOCOLS = ["sunrpc"];
/** The most that either end reads from one connection before the TLS handshake. */
export const MAX_PLAINTEXT_BYTES = 16 * 1024;

/** `reply_stat` MSG_ACCEPTED, and an AUTH_NONE verifier of 8 bytes. */
const STARTTLS_FIELDS = Buffer.from("\0\0\0\0\0\0\0\0\0\0\0\x08STARTTLS", "latin1");
const REPLY_STATUS_OFFSET = 8;
const CREDENTIAL_OFFSET = 24;
const [AUTH_BADVERF, AUTH_TOOWEAK] = [3, 5];

const INVALID_VERIFIER: Failure = createAuthFailure(AUTH_BADVERF);
const TLS_REQUIRED: Failure = createAuthFailure(AUTH_TOOWEAK);

function addRecordMark(message: Uint8Array): Buffer {
  const record = Buffer.concat([Buffer.alloc(4), message]);
  record.writeInt32BE(LAST_FRAGMENT | message.length);
  return record;
}

/** Encodes the record of a call to procedure 0, with an empty credential of `flavor`. */
function encodeEmptyCall(xid: number, { program, version }: ProgramVersion, flavor: number): Buffer {
  const call = { xid, operation: { program, version, number: 0 }, credential: undefined };
  const view = new DataView(new ArrayBuffer(getCallHeaderBytes(call)));
  writeCallHeader(view, 0, call);
  view.setInt32(CREDENTIAL_OFFSET, flavor);
  return addRecordMark(new Uint8Array(view.buffer));
}

export function encodeProbe(xid: number, service: ProgramVersion): Buffer {
  return encodeEmptyCall(xid, service, AUTH_TLS);
}

export function encodeNullCall(xid: number, service: ProgramVersion): Buffer {
  return encodeEmptyCall(xid, service, 0);
}

function encodeSuccessReply(xid: number, hasStartTls: boolean): Uint8Array {
  const reply = new Uint8Array(REPLY_HEADER_BYTES + (hasStartTls ? "STARTTLS".length : 0));
  writeReplyHeader(new DataView(reply.buffer), 0, xid);
  if (hasStartTls) reply.set(STARTTLS_FIELDS, REPLY_STATUS_OFFSET);
  return reply;
}

/** Returns the xid of a reply, and its failure unless it is successful. Throws for a malformed message. */
export function parseReplyStatus(record: Slice): { readonly xid: number; readonly failure?: Failure } {
  let status!: ReturnType<typeof parseReplyStatus>;
  readReply(record, {
    replied(xid) {
      status = { xid };
    },
    refused(xid, failure) {
      status = { xid, failure };
    },
  });
  return status;
}

function checkPlaintextBytes(byteCount: number): void {
  if (byteCount > MAX_PLAINTEXT_BYTES)
    throw new Error(`the peer sent more than ${MAX_PLAINTEXT_BYTES} bytes before the TLS handshake`);
}

/** RFC 9289, section 5.1.1: data between the probe and the handshake is discarded, and the connection is dropped. */
function checkNoTrailingBytes(byteCount: number, subject: string): void {
  if (byteCount > 0)
    throw new Error(`the peer sent ${byteCount} unexpected plaintext bytes after ${subject}`);
}

/** Parses what a client receives before the handshake. */
export class ProbeReplyParser {
  private readonly xid: number;
  private readonly reader = new SetupReader((record) => this.checkReply(record));
  private receivedBytes = 0;

  constructor(xid: number) {
    this.xid = xid;
  }

  /** Returns true once the server has replied with STARTTLS. Throws for any other reply. */
  push(chunk: Uint8Array): boolean {
    this.receivedBytes += chunk.length;
    checkPlaintextBytes(this.receivedBytes);
    const remainder = this.reader.push(chunk);
    if (remainder) checkNoTrailingBytes(remainder.length, "its STARTTLS reply");
    return remainder !== undefined;
  }

  private checkReply(record: Slice): true {
    const fields = record.bytes.subarray(record.start + REPLY_STATUS_OFFSET, record.end);
    const { xid, failure } = parseReplyStatus(record);
    if (xid !== this.xid) throw new Error(`the reply has xid ${xid >>> 0}, expected ${this.xid >>> 0}`);
    // Only the verifier signals support: `accept_stat` may be an error, such as PROG_MISMATCH.
    if (STARTTLS_FIELDS.equals(fields.subarray(0, STARTTLS_FIELDS.length))) return true;
    const authStatus = failure?.authStatus === undefined ? "" : `, auth_stat ${failure.authStatus}`;
    throw new Error(
      `the server does not support RPC over TLS: its reply (${failure?.code ?? "SUCCESS"}${authStatus}) has no STARTTLS verifier`,
    );
  }
}

/** The callbacks of a `ProbeResponder`. */
interface ResponderOwner {
  /** Returns the failure for procedure 0 of a program or version that the node does not serve. */
  findNullCallFailure(call: IncomingCall): Failure | undefined;
  /** Called for each call that gets AUTH_TOOWEAK. */
  onPlaintextCall(call: IncomingCall): void;
}

/** Answers what a listener receives before the handshake. No call reaches the engine, so no handler runs. */
export class ProbeResponder {
  /** True once the STARTTLS reply has been returned. */
  isComplete = false;
  private readonly owner: ResponderOwner;
  private readonly call: IncomingCall;
  private readonly reader = new SetupReader((record) => this.answerCall(record));
  private readonly replies: Buffer[] = [];
  private receivedBytes = 0;

  constructor(peerAddress: string, owner: ResponderOwner) {
    this.call = createIncomingCall({ address: peerAddress });
    this.owner = owner;
  }

  /** Returns the reply records for the calls that end in `chunk`. Throws if the connection must be dropped. */
  push(chunk: Uint8Array): Buffer {
    // No record mark of a plaintext call starts with 0x16, the content type of a TLS handshake record.
    if (this.receivedBytes === 0 && chunk[0] === 0x16)
      throw new Error("the peer started a TLS handshake without the AUTH_TLS probe of RFC 9289");
    this.receivedBytes += chunk.length;
    checkPlaintextBytes(this.receivedBytes);
    const remainder = this.reader.push(chunk);
    if (remainder) checkNoTrailingBytes(remainder.length, "its AUTH_TLS probe");
    this.isComplete = remainder !== undefined;
    return Buffer.concat(this.replies.splice(0));
  }

  /** Returns true for a valid probe. */
  private answerCall(record: Slice): boolean {
    const credentialOffset = record.start + CREDENTIAL_OFFSET;
    const xid = readCall(record, this.call);
    const isProbe = this.call.rejection === TLS_UNAVAILABLE;
    const failure = isProbe ? findProbeFailure(record.view, credentialOffset) : this.findCallFailure();
    const reply = failure ? encodeErrorReply(xid, failure) : encodeSuccessReply(xid, isProbe);
    this.replies.push(addRecordMark(reply as Uint8Array));
    return isProbe && !failure;
  }

  private findCallFailure(): Failure | undefined {
    const { call, owner } = this;
    if (call.procedure === 0) return call.rejection ?? owner.findNullCallFailure(call);
    if (call.rejection === INVALID_TLS_PROBE) return call.rejection;
    owner.onPlaintextCall(call);
    return TLS_REQUIRED;
  }
}

/** A probe has an empty credential, and an empty AUTH_NONE verifier. */
function findProbeFailure(view: DataView, credentialOffset: number): Failure | undefined {
  if (view.getUint32(credentialOffset + 4) !== 0) return INVALID_TLS_PROBE;
  return view.getBigUint64(credentialOffset + 8) === 0n ? undefined : INVALID_VERIFIER;
}
