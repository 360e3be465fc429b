/** The bodies of RPCSEC_GSS messages (RFC 2203, section 5). No checksum is verified. */

import {
  RPCSEC_GSS_DATA,
  SERVICE_INTEGRITY,
  SERVICE_NONE,
  SERVICE_PRIVACY,
} from "../../../transport/onc/gss/protocol.ts";

/** From version 2 (RFC 5403). */
const SERVICE_CHANNEL_PROTECTION = 4;

export interface BodyProtection {
  /** True if the arguments and the result are in an `rpc_gss_integ_data`. */
  readonly hasIntegrity: boolean;
  /** Why the bodies cannot be decoded, if they cannot. */
  readonly skipReason?: string;
}

export const UNPROTECTED: BodyProtection = { hasIntegrity: false };

/** Reads the `rpc_gss_cred_t` of `length` bytes at `offset`. */
export function readGssProtection(view: DataView, offset: number, length: number): BodyProtection {
  const service = length >= 16 ? view.getUint32(offset + 12) : undefined;
  if (service !== undefined && view.getUint32(offset + 4) !== RPCSEC_GSS_DATA)
    return { hasIntegrity: false, skipReason: "RPCSEC_GSS control messages" };
  if (service === SERVICE_NONE || service === SERVICE_CHANNEL_PROTECTION) return UNPROTECTED;
  if (service === SERVICE_INTEGRITY) return { hasIntegrity: true };
  const skipReason =
    service === SERVICE_PRIVACY
      ? "calls encrypted with RPCSEC_GSS privacy (krb5p)"
      : "calls with a malformed RPCSEC_GSS credential";
  return { hasIntegrity: false, skipReason };
}

/**
 * Returns the arguments or result in an `rpc_gss_integ_data`, or undefined if it is malformed. `body` may be a
 * prefix of the `totalBytes`.
 */
export function unwrapIntegrityBody(body: Uint8Array, totalBytes: number): Uint8Array | undefined {
  if (body.length < 8) return undefined;
  const length = new DataView(body.buffer, body.byteOffset).getUint32(0);
  // The data starts with a sequence number, and at least the checksum's length follows it.
  return length < 4 || length + 8 > totalBytes ? undefined : body.subarray(8, 4 + length);
}
