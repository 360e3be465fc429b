import { hash } from "node:crypto";
import { getMonotonicMs } from "../../../util/clock.ts";
import { ContextTable, MAX_CONTEXTS, ServerContext } from "./context-table.ts";
import type { GssContext } from "./gss-api.ts";
import { GssError } from "./gss-library.ts";
import { encodeInitResult, GSS_S_COMPLETE, GSS_S_CONTINUE_NEEDED } from "./protocol.ts";
import { WINDOW_SIZE } from "./sequence-window.ts";

export const MAX_INCOMPLETE_CONTEXTS = 256;
const INCOMPLETE_TIMEOUT_MS = 30_000;
const GSS_S_NO_CONTEXT = 8 << 16;
const GSS_S_DEFECTIVE_CREDENTIAL = 10 << 16;
/** RFC 8062: a KDC may issue a ticket with this name to anyone. */
const ANONYMOUS_PREFIX = "WELLKNOWN/ANONYMOUS@";
const NO_BYTES = new Uint8Array(0);

/** The outcome of INIT or CONTINUE_INIT. */
export interface CreationOutcome {
  /** The encoded `rpc_gss_init_res`. */
  readonly result: Uint8Array;
  readonly established?: ServerContext | undefined;
  readonly error?: GssError;
}

/** Creates and stores a server's contexts (RFC 2203, section 5.2). */
export class ContextAcceptor {
  readonly established: ContextTable;
  /** A separate table, since anyone can add to it. */
  readonly incomplete = new ContextTable(MAX_INCOMPLETE_CONTEXTS);
  private readonly createContext: () => GssContext;

  constructor(createContext: () => GssContext, capacity = MAX_CONTEXTS) {
    this.createContext = createContext;
    this.established = new ContextTable(capacity);
  }

  /** Processes the token of INIT, or of CONTINUE_INIT if `handle` is defined. */
  acceptToken(token: Uint8Array, handle: Uint8Array | undefined): CreationOutcome {
    // Kerberos rejects a repeated token as a replay, but a UDP client resends it if the reply was lost.
    const requestDigest = `${handle?.toHex()}:${hash("sha256", token)}`;
    const previous =
      this.established.findByRequest(requestDigest) ?? this.incomplete.findByRequest(requestDigest);
    if (previous?.creation) return createOutcome(previous, previous.creation.result);
    const context = handle ? this.incomplete.findContext(handle) : new ServerContext(this.createContext());
    if (!context)
      return createErrorOutcome(new GssError("CONTINUE_INIT has an unknown handle", GSS_S_NO_CONTEXT, 0));
    context.addReference();
    this.incomplete.removeContext(context);
    try {
      const result = processToken(context, token);
      context.creation = { requestDigest, result };
      (context.gss.isEstablished ? this.established : this.incomplete).addContext(context);
      return createOutcome(context, result);
    } catch (error) {
      if (error instanceof GssError) return createErrorOutcome(error);
      throw error;
    } finally {
      context.releaseReference();
    }
  }

  removeExpired(time: number): void {
    this.established.removeExpired(time);
    this.incomplete.removeExpired(time);
  }
}

/** Advances `context`, and returns the encoded result. */
function processToken(context: ServerContext, inputToken: Uint8Array): Uint8Array {
  const { gss, handle } = context;
  const token = gss.processToken(inputToken);
  if (gss.isEstablished) context.setPrincipal(gss.getPeerName());
  if (context.principal.startsWith(ANONYMOUS_PREFIX))
    throw new GssError("an anonymous ticket proves no identity", GSS_S_DEFECTIVE_CREDENTIAL, 0);
  context.expiresAt =
    getMonotonicMs() + (gss.isEstablished ? 1000 * gss.getLifetimeSeconds() : INCOMPLETE_TIMEOUT_MS);
  const major = gss.isEstablished ? GSS_S_COMPLETE : GSS_S_CONTINUE_NEEDED;
  // A copy, since a view would keep all of Node's buffer pool alive.
  return new Uint8Array(encodeInitResult({ handle, major, minor: 0, windowSize: WINDOW_SIZE, token }));
}

function createOutcome(context: ServerContext, result: Uint8Array): CreationOutcome {
  return { result, established: context.gss.isEstablished ? context : undefined };
}

function createErrorOutcome(error: GssError): CreationOutcome {
  const { major, minor } = error;
  return {
    result: encodeInitResult({ handle: NO_BYTES, major, minor, windowSize: 0, token: NO_BYTES }),
    error,
  };
}
