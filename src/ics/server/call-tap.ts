import type { Writer } from "../../../xdr/index.ts";
import type { Failure } from "../common/errors.ts";
import type { IncomingCall, Slice, Source } from "../common/transport.ts";

/** Called once, with the result or failure that was passed to the transport, or undefined for no reply. */
export type OutcomeListener = (outcome: Writer | Failure | undefined) => void;

/**
 * Observes each call that a node receives, before it is queued or rejected. The tap and its listener must not
 * throw, and must copy what they retain of `call`, `args` and the result.
 */
export type CallTap = (call: IncomingCall, args: Slice, source: Source) => OutcomeListener | undefined;
