/** The wire format of RPCSEC_GSS (RFC 2203), for both sides. Each decoder returns undefined for malformed input. */
import type { GssProtection, Slice } from "../../../ics/common/transport.ts";
import { createDataView } from "../../stream/record-reader.ts";
import type { GssContext } from "./gss-api.ts";

/** The `auth_flavor`. */
export const RPCSEC_GSS = 6;
export const RPCSEC_GSS_VERSION = 1;
/** `rpc_gss_proc_t`. */
export const [RPCSEC_GSS_DATA, RPCSEC_GSS_INIT, RPCSEC_GSS_CONTINUE_INIT, RPCSEC_GSS_DESTROY] = [0, 1, 2, 3];
/** `rpc_gss_service_t`. */
export const [SERVICE_NONE, SERVICE_INTEGRITY, SERVICE_PRIVACY] = [1, 2, 3];
/** `auth_stat`. */
export const [RPCSEC_GSS_CREDPROBLEM, RPCSEC_GSS_CTXPROBLEM] = [13, 14];
/** `gss_major` of an `InitResult` that is not an error. */
export const [GSS_S_COMPLETE, GSS_S_CONTINUE_NEEDED] = [0, 1];
/** Every sequence number is less than this. */
export const MAXSEQ = 0x8000_0000;
/** The longest handle that fits in a credential of 400 bytes. */
export const MAX_HANDLE_BYTES = 380;
/** An upper bound on the bytes that `protectBody` adds, with any Kerberos encryption type. */
export const MAX_PROTECTION_BYTES = 128;

export const SERVICE_NUMBERS: Readonly<Record<GssProtection, number>> = {
  authentication: SERVICE_NONE,
  integrity: SERVICE_INTEGRITY,
  privacy: SERVICE_PRIVACY,
};

/** The per-message functions of a context. */
export type MessageProtector = Pick<GssContext, "getMic" | "verifyMic" | "wrap" | "unwrap">;

/** `rpc_gss_cred_t`. The decoder does not validate the numbers. */
export interface GssCredential {
  readonly version: number;
  readonly procedure: number;
  readonly sequenceNumber: number;
  readonly service: number;
  readonly handle: Uint8Array;
}

/** `rpc_gss_init_res`. */
export interface InitResult {
  readonly handle: Uint8Array;
  readonly major: number;
  readonly minor: number;
  readonly windowSize: number;
  readonly token: Uint8Array;
}

/** The received bytes from `start` to `end`. */
export type ByteRange = Pick<Slice, "bytes" | "view" | "start" | "end">;

function padLength(length: number): number {
  return length + (-length & 3);
}

/** Returns a view of the `opaque<>` at `offset`. */
export function readOpaque({ bytes, view, end }: ByteRange, offset: number): Uint8Array | undefined {
  if (offset + 4 > end) return undefined;
  const length = view.getUint32(offset);
  return offset + 4 + padLength(length) > end ? undefined : bytes.subarray(offset + 4, offset + 4 + length);
}

/** Encodes each number as an `unsigned int`, and each array as an `opaque<>`. */
export function encodeFields(...fields: (number | Uint8Array)[]): Buffer {
  let length = 0;
  for (const field of fields) length += typeof field === "number" ? 4 : 4 + padLength(field.length);
  const bytes = Buffer.allocUnsafe(length);
  let offset = 0;
  for (const field of fields) {
    offset = bytes.writeUInt32BE(typeof field === "number" ? field >>> 0 : field.length, offset);
    if (typeof field === "number") continue;
    bytes.set(field, offset);
    for (offset += field.length; offset & 3; offset++) bytes[offset] = 0;
  }
  return bytes;
}

export function encodeGssCredential(credential: GssCredential): Uint8Array {
  const { version, procedure, sequenceNumber, service, handle } = credential;
  return encodeFields(version, procedure, sequenceNumber, service, handle);
}

/** Decodes the body of a credential. `handle` is a view of its bytes. */
export function decodeGssCredential(body: ByteRange): GssCredential | undefined {
  const { view, start } = body;
  const handle = readOpaque(body, start + 16);
  if (!handle) return undefined;
  return {
    version: view.getUint32(start),
    procedure: view.getUint32(start + 4),
    sequenceNumber: view.getUint32(start + 8),
    service: view.getUint32(start + 12),
    handle,
  };
}

/** Encodes `rpc_gss_init_arg`. */
export function encodeInitArguments(token: Uint8Array): Uint8Array {
  return encodeFields(token);
}

/** Returns a view of the token in an `rpc_gss_init_arg`. */
export function decodeInitArguments(body: ByteRange): Uint8Array | undefined {
  return readOpaque(body, body.start);
}

export function encodeInitResult({ handle, major, minor, windowSize, token }: InitResult): Uint8Array {
  return encodeFields(handle, major, minor, windowSize, token);
}

/** `handle` and `token` are copies. */
export function decodeInitResult(body: ByteRange): InitResult | undefined {
  const handle = readOpaque(body, body.start);
  if (!handle || handle.length > MAX_HANDLE_BYTES) return undefined;
  const offset = body.start + 4 + padLength(handle.length);
  const token = readOpaque(body, offset + 12);
  if (!token) return undefined;
  return {
    handle: new Uint8Array(handle),
    major: body.view.getUint32(offset),
    minor: body.view.getUint32(offset + 4),
    windowSize: body.view.getUint32(offset + 8),
    token: new Uint8Array(token),
  };
}

/** Returns the body of a reply's verifier. `value` is the call's sequence number, or the window size after INIT. */
export function createReplyVerifier(context: MessageProtector, value: number): Uint8Array {
  return context.getMic(encodeFields(value));
}

export function isReplyVerifierValid(
  context: MessageProtector,
  value: number,
  verifier: Uint8Array,
): boolean {
  return context.verifyMic(encodeFields(value), verifier);
}

/** Returns the arguments or result in `body` as `service` transmits them. Without protection, that is `body`. */
export function protectBody(
  context: MessageProtector,
  service: number,
  sequenceNumber: number,
  body: Uint8Array,
): Uint8Array {
  if (service === SERVICE_NONE) return body;
  const data = Buffer.concat([encodeFields(sequenceNumber), body]);
  return service === SERVICE_INTEGRITY
    ? encodeFields(data, context.getMic(data))
    : encodeFields(context.wrap(data));
}

/**
 * Verifies a received body, and returns the arguments or result in it. Returns undefined if it is malformed or
 * altered, or belongs to another sequence number. Except under privacy, the result shares the memory of `body`.
 */
export function unprotectBody(
  context: MessageProtector,
  service: number,
  sequenceNumber: number,
  body: Slice,
): Slice | undefined {
  if (service === SERVICE_NONE) return body;
  const data = readOpaque(body, body.start);
  if (!data) return undefined;
  if (service === SERVICE_INTEGRITY) {
    const start = body.start + 4;
    const mic = readOpaque(body, start + padLength(data.length));
    if (!mic || data.length < 4 || body.view.getUint32(start) !== sequenceNumber) return undefined;
    return context.verifyMic(data, mic) ? { ...body, start: start + 4, end: start + data.length } : undefined;
  }
  const bytes = context.unwrap(data);
  if (!bytes || bytes.length < 4) return undefined;
  const view = createDataView(bytes);
  if (view.getUint32(0) !== sequenceNumber) return undefined;
  return {
    bytes,
    view,
    start: 4,
    end: bytes.length,
    retainable: true,
    isExclusive: bytes.length === bytes.buffer.byteLength,
  };
}
