import type { RpcErrorCode } from "../../../ics/common/errors.ts";
import type { AuthSys } from "../../../ics/common/transport.ts";

export type RecordedStatus = "SUCCESS" | "NO_REPLY" | RpcErrorCode;

/** One call and its reply, as bytes. A producer creates it with `NO_REPLY`, and assigns the outcome later. */
export interface RecordedCall {
  /** When the call was made, in microseconds since the Unix epoch. 0 if unknown. */
  timeUs: number;
  /** An address such as `tcp://10.0.0.2:801`. Empty if unknown. */
  client: string;
  /** An address such as `tcp://10.0.0.1:4000`. Empty if unknown. */
  server: string;
  xid: number;
  program: number;
  version: number;
  procedure: number;
  auth: AuthSys | undefined;
  args: Uint8Array;
  status: RecordedStatus;
  /** Defined exactly if `status` is `SUCCESS`. */
  result: Uint8Array | undefined;
  durationMs: number | undefined;
  /** With `PROG_MISMATCH` and `RPC_MISMATCH`: the lowest supported version. */
  low?: number | undefined;
  /** With `PROG_MISMATCH` and `RPC_MISMATCH`: the highest supported version. */
  high?: number | undefined;
  /** With `AUTH_ERROR`: the `auth_stat` of RFC 5531. */
  authStatus?: number | undefined;
}
