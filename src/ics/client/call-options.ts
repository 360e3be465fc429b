import { describeValue } from "../../../xdr/error.ts";
import { checkOptionNames, type OptionNames } from "../../util/validate-options.ts";
import { checkPriority } from "../common/channels.ts";
import { checkMetadata, type Metadata } from "../common/metadata.ts";
import type { AuthSys, GssProtection } from "../common/transport.ts";

/** The properties of a handler's context that a nested call can inherit. */
export interface ParentCall {
  readonly signal: AbortSignal;
  /** Milliseconds since the epoch, as `Date.now()` returns. */
  readonly deadline: number | undefined;
}

/** A Kerberos credential (RPCSEC_GSS), from the ticket cache that `KRB5CCNAME` names. For ONC RPC only. */
export interface GssAuth {
  /** The server's host-based name, such as `nfs@files`. */
  readonly service: string;
  /** `"authentication"` (krb5), `"integrity"` (krb5i) or `"privacy"` (krb5p, the default). */
  readonly protection?: GssProtection | undefined;
}

/** The optional last argument of every stub. An unknown or invalid option is a `TypeError` or `RangeError`. */
export interface CallOptions {
  /**
   * The timeout for lookup, connecting, queueing and the reply. For a one-way message, it ends when the
   * message is accepted. Defaults to `limits.timeoutMs`, 25 s. May be `Infinity`.
   */
  readonly timeoutMs?: number | undefined;
  /** Cancels the call, and aborts its handler's signal. */
  readonly signal?: AbortSignal | undefined;
  /** From 0 to 4. Defaults to 0, or in a handler to the incoming call's priority plus one. */
  readonly priority?: number | undefined;
  /** Sends an AUTH_SYS credential, or with `gss` a Kerberos one. Defaults to AUTH_NONE. */
  readonly auth?:
    | ({ readonly [Name in keyof AuthSys]?: AuthSys[Name] | undefined } & { readonly gss?: GssAuth })
    | undefined;
  /** A handler's context. The call inherits its remaining time, capped by `timeoutMs`, and its signal. */
  readonly parent?: ParentCall | undefined;
  /**
   * Strings for the handler's `context.metadata`, added to those of the client's defaults. At most 128 entries and
   * 16 KiB. Not sent over ONC RPC, or to a node of release 0.1.
   */
  readonly metadata?: Metadata | undefined;
}

const CALL_OPTIONS: OptionNames<CallOptions> = {
  timeoutMs: true,
  signal: true,
  priority: true,
  auth: true,
  parent: true,
  metadata: true,
};

function isAbortSignal(value: AbortSignal | undefined): boolean {
  return typeof value?.addEventListener === "function";
}

/** Throws a `TypeError` or a `RangeError` for an unknown or invalid option. */
export function checkCallOptions(options: CallOptions): void {
  if (typeof options !== "object") {
    throw new TypeError(
      `expected call options after the arguments, got a ${typeof options}: check the argument count`,
    );
  }
  if (options instanceof AbortSignal)
    throw new TypeError("expected call options: pass the signal as { signal }");
  checkOptionNames("call option", options, CALL_OPTIONS);
  const { timeoutMs, priority, signal, parent, metadata } = options ?? {};
  if (timeoutMs !== undefined && !(typeof timeoutMs === "number" && timeoutMs >= 0)) {
    throw new RangeError(`timeoutMs must be a non-negative number, not ${describeValue(timeoutMs)}`);
  }
  if (priority !== undefined) checkPriority(priority);
  if (metadata !== undefined) checkMetadata(metadata);
  if (signal !== undefined && !isAbortSignal(signal))
    throw new TypeError(`signal must be an AbortSignal, not ${describeValue(signal)}`);
  if (
    parent !== undefined &&
    (!isAbortSignal(parent?.signal) || Number.isNaN(Number(parent.deadline ?? 0)))
  ) {
    throw new TypeError(`parent must be a handler's context, not ${describeValue(parent)}`);
  }
}

/** Also true for `{ gss: undefined }`, which is an error: it must not select AUTH_SYS. */
export function hasGssOption(auth: CallOptions["auth"]): boolean {
  return typeof auth === "object" && auth !== null && "gss" in auth;
}

/**
 * Returns `options`, with each undefined option taken from `defaults`. Throws a `TypeError` if the call would lose
 * the Kerberos protection of `defaults`, as it would by relaying a handler's `context.auth`.
 */
export function mergeCallOptions(
  defaults: CallOptions | undefined,
  options: CallOptions | undefined,
): CallOptions | undefined {
  if (!defaults || options === undefined) return options ?? defaults;
  checkCallOptions(options);
  const auth = options?.auth ?? defaults.auth;
  if (hasGssOption(defaults.auth) && !hasGssOption(auth))
    throw new TypeError(
      "the client has auth.gss, so a call's auth requires gss too: use another client for unprotected calls",
    );
  return {
    timeoutMs: options?.timeoutMs ?? defaults.timeoutMs,
    signal: options?.signal ?? defaults.signal,
    priority: options?.priority ?? defaults.priority,
    auth,
    parent: options?.parent ?? defaults.parent,
    metadata: options?.metadata ? { ...defaults.metadata, ...options.metadata } : defaults.metadata,
  };
}

/** Returns the minimum of `timeoutMs` and the parent's remaining time, or undefined if neither is set. */
export function resolveTimeout({ timeoutMs, parent }: CallOptions): number | undefined {
  const deadline = parent?.deadline;
  if (deadline === undefined) return timeoutMs;
  return Math.min(timeoutMs ?? Infinity, Math.max(0, deadline - Date.now()));
}

/** Returns a signal that aborts with `signal` or `parent.signal`, or undefined if neither is set. */
export function resolveSignal({ signal, parent }: CallOptions): AbortSignal | undefined {
  return signal && parent ? AbortSignal.any([signal, parent.signal]) : (signal ?? parent?.signal);
}
