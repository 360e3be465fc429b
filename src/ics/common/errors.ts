import { describeValue } from "../../../xdr/error.ts";

/** The reason that a call failed. The first seven codes are the error replies of ONC RPC. */
export type RpcErrorCode =
  | "PROG_UNAVAIL"
  | "PROG_MISMATCH"
  | "PROC_UNAVAIL"
  | "GARBAGE_ARGS"
  | "SYSTEM_ERR"
  | "RPC_MISMATCH"
  | "AUTH_ERROR"
  | "GARBAGE_REPLY"
  | "TIMEOUT"
  | "CANCELLED"
  | "NODE_DOWN"
  | "BUSY"
  | "TOO_LARGE"
  | "CLOSED";

/** The fields of an `RpcError` as plain data, as exchanged between the engine and its transports. */
export interface Failure {
  readonly code: RpcErrorCode;
  readonly mayHaveRun: boolean;
  /** The message for local errors. It is never sent to a peer. */
  readonly reason?: string;
  readonly cause?: unknown;
  readonly low?: number;
  readonly high?: number;
  readonly authStatus?: number;
}

/** Returns a failure with `mayHaveRun: false`. */
export function createNotRunFailure(code: RpcErrorCode, reason?: string, cause?: unknown): Failure {
  return { code, mayHaveRun: false, reason, cause };
}

export function createAuthFailure(authStatus: number, reason?: string): Failure {
  return { ...createNotRunFailure("AUTH_ERROR", reason), authStatus };
}

/** Creates the PROG_MISMATCH of a program that has only `versions`, which is not empty. */
export function createMismatchFailure(versions: readonly number[]): Failure {
  return { ...createNotRunFailure("PROG_MISMATCH"), low: Math.min(...versions), high: Math.max(...versions) };
}

const ERROR_REPLY_CODES = new Set<RpcErrorCode>([
  "PROG_UNAVAIL",
  "PROG_MISMATCH",
  "PROC_UNAVAIL",
  "GARBAGE_ARGS",
  "SYSTEM_ERR",
  "RPC_MISMATCH",
  "AUTH_ERROR",
]);

/** True for an error reply from a server, and false for a local or transport failure. */
export function isErrorReply({ code }: Failure): boolean {
  return ERROR_REPLY_CODES.has(code);
}

const AUTH_STATUSES = [
  "OK",
  "BADCRED",
  "REJECTEDCRED",
  "BADVERF",
  "REJECTEDVERF",
  "TOOWEAK",
  "INVALIDRESP",
  "FAILED",
];

const GSS_STATUSES: Record<number, string> = { 13: "RPCSEC_GSS_CREDPROBLEM", 14: "RPCSEC_GSS_CTXPROBLEM" };

const DEFAULT_REASONS: Record<RpcErrorCode, (failure: Failure) => string> = {
  PROG_UNAVAIL: () => "the server does not serve this program",
  PROG_MISMATCH: ({ low, high }) => `the program is served in versions ${low} to ${high}`,
  PROC_UNAVAIL: () => "the server does not serve this procedure",
  GARBAGE_ARGS: () => "the server could not decode the arguments",
  SYSTEM_ERR: () => "the server failed to handle the call",
  RPC_MISMATCH: ({ low, high }) => `the server supports RPC versions ${low} to ${high}`,
  AUTH_ERROR: ({ authStatus = -1 }) =>
    `the server rejected the credentials: ${GSS_STATUSES[authStatus] ?? `AUTH_${AUTH_STATUSES[authStatus] ?? `status ${authStatus}`}`}`,
  GARBAGE_REPLY: () => "the reply could not be decoded",
  TIMEOUT: () => "the deadline passed",
  CANCELLED: () => "the call was cancelled",
  NODE_DOWN: () => "the node is down",
  BUSY: () => "the server is at capacity (limits.maxHandles, limits.maxHeldBytes or limits.maxDecodedBytes)",
  TOO_LARGE: () => "the message exceeds a size limit (limits.maxMessageBytes or limits.maxDecodedBytes)",
  CLOSED: () => "this node is closed",
};

export const RPC_ERROR_CODES = /* @__PURE__ */ Object.keys(DEFAULT_REASONS) as readonly RpcErrorCode[];

/** Returns `failure`, or throws if it cannot be encoded, since the caller would then get no reply. */
export function checkFailure(failure: Failure): Failure {
  if (!Object.hasOwn(DEFAULT_REASONS, failure.code) || typeof failure.mayHaveRun !== "boolean") {
    throw new TypeError("failure.code must be an RpcError code, and failure.mayHaveRun must be a boolean");
  }
  for (const name of ["authStatus", "low", "high"] as const) {
    const value = failure[name];
    if (value !== undefined && (typeof value !== "number" || value >>> 0 !== value)) {
      throw new RangeError(
        `${name} must be an integer from 0 to ${0xffff_ffff}, not ${describeValue(value)}`,
      );
    }
  }
  return failure;
}

/** A transport failure, or an error reply from the server. An error status in a procedure's result is not one. */
export class RpcError extends Error implements Failure {
  override readonly name = "RpcError";
  readonly code: RpcErrorCode;
  /** False only if the handler has not started and never will, so that a retry is safe. */
  readonly mayHaveRun: boolean;
  /** The description of the cause, without the name of the call. */
  readonly reason: string;
  /** With `PROG_MISMATCH` and `RPC_MISMATCH`: the lowest supported version. */
  declare readonly low?: number;
  /** With `PROG_MISMATCH` and `RPC_MISMATCH`: the highest supported version. */
  declare readonly high?: number;
  /** With `AUTH_ERROR`: the `auth_stat` of RFC 5531. */
  declare readonly authStatus?: number;

  /** `subject` names the call, as in `CALC_V1.ADD to node 2`. */
  constructor(subject: string, failure: Failure) {
    const { code, mayHaveRun, cause, low, high, authStatus } = failure;
    const reason = failure.reason ?? DEFAULT_REASONS[code](failure);
    super(
      `${subject}: ${reason} (${code}; it ${mayHaveRun ? "may have run" : "did not run"})`,
      cause === undefined ? undefined : { cause },
    );
    this.code = code;
    this.mayHaveRun = mayHaveRun;
    this.reason = reason;
    if (low !== undefined) Object.assign(this, { low, high });
    if (authStatus !== undefined) Object.assign(this, { authStatus });
  }
}
