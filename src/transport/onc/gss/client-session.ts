import type { OutgoingCall, Slice } from "../../../ics/common/transport.ts";
import { getMonotonicMs } from "../../../util/clock.ts";
import { encodeCall, type UnverifiedReply } from "./client-messages.ts";
import type { GssContext } from "./gss-api.ts";
import {
  isReplyVerifierValid,
  MAX_PROTECTION_BYTES,
  MAXSEQ,
  protectBody,
  RPCSEC_GSS_VERSION,
  unprotectBody,
} from "./protocol.ts";
import { SendWindow } from "./send-window.ts";

/** Renewal starts when a quarter of the lifetime remains, or this long before expiry if that is later. */
const MAX_RENEWAL_MARGIN_MS = 60_000;
const MIN_RENEWAL_INTERVAL_MS = 1000;
/** The sequence numbers that remain for resends, probes and DESTROY once a session accepts no new calls. */
const RESERVED_NUMBER_COUNT = 2 ** 20;
/** Bounds the checksums that one reply costs. */
const MAX_NUMBERS_PER_CALL = 16;
/** The fixed fields of a call header, its credential and its verifier. */
const FIXED_HEADER_BYTES = 60;

/** An established context, as a client uses it. */
export class ClientSession {
  readonly window: SendWindow;
  /** An upper bound on the size of a call, without its arguments. */
  readonly overheadBytes: number;
  /** `retired`: it accepts no new calls. `rejected`: the server has lost it. `destroyed`: nothing more is sent. */
  state: "active" | "retired" | "rejected" | "destroyed" = "active";
  /** The calls that need the context to verify their replies. */
  callCount = 0;
  private readonly context: GssContext;
  private readonly handle: Uint8Array;
  private readonly service: number;
  private readonly expiresAt: number;
  private renewAt = 0;

  constructor(context: GssContext, handle: Uint8Array, service: number, windowSize: number) {
    this.context = context;
    this.handle = handle;
    this.service = service;
    this.window = new SendWindow(windowSize);
    this.overheadBytes = FIXED_HEADER_BYTES + handle.length + 2 * MAX_PROTECTION_BYTES;
    // The library rounds down, and has just accepted the ticket.
    this.expiresAt = getMonotonicMs() + 1000 * Math.max(1, context.getLifetimeSeconds());
    this.scheduleRenewal();
  }

  acceptsCalls(time: number): boolean {
    return (
      this.state === "active" &&
      time < this.expiresAt &&
      this.window.nextNumber < MAXSEQ - RESERVED_NUMBER_COUNT
    );
  }

  needsRenewal(time: number): boolean {
    return time >= this.renewAt || !this.acceptsCalls(time);
  }

  /** Also called after a failed renewal, to set the time of the next attempt. */
  scheduleRenewal(): void {
    const time = getMonotonicMs();
    const marginMs = Math.min((this.expiresAt - time) / 4, MAX_RENEWAL_MARGIN_MS);
    this.renewAt = Math.max(this.expiresAt - marginMs, time + MIN_RENEWAL_INTERVAL_MS);
  }

  /**
   * Encodes one transmission of a call with a new sequence number, which is appended to `numbers`. Returns undefined
   * once the session is destroyed: libtirpc would apply the number to the window of the next context.
   */
  encodeCall(
    xid: number,
    operation: OutgoingCall["operation"],
    procedure: number,
    args: Uint8Array,
    numbers: number[],
  ): Uint8Array | undefined {
    const { context, service, handle, window } = this;
    if (this.state === "destroyed" || window.nextNumber >= MAXSEQ) return undefined;
    this.releaseNumbers(numbers);
    const sequenceNumber = window.acquireNumber(getMonotonicMs());
    // The first is kept, since a slow handler's reply and a cached one have it.
    if (numbers.push(sequenceNumber) > MAX_NUMBERS_PER_CALL) numbers.splice(1, 1);
    const credential = { version: RPCSEC_GSS_VERSION, procedure, sequenceNumber, service, handle };
    return encodeCall(
      xid,
      operation,
      credential,
      protectBody(context, service, sequenceNumber, args),
      context,
    );
  }

  /** Returns the one of `numbers` for which the server signed `reply`, if any. */
  findVerifiedNumber({ verifier }: UnverifiedReply, numbers: readonly number[]): number | undefined {
    return verifier && numbers.findLast((number) => isReplyVerifierValid(this.context, number, verifier));
  }

  unprotectResult(sequenceNumber: number, body: Slice): Slice | undefined {
    return unprotectBody(this.context, this.service, sequenceNumber, body);
  }

  releaseNumbers(numbers: readonly number[]): void {
    if (numbers.length > 0) this.window.releaseNumber(numbers[numbers.length - 1]);
  }

  removeCall(numbers: readonly number[]): void {
    this.releaseNumbers(numbers);
    if (--this.callCount === 0 && this.state === "destroyed") this.context.dispose();
  }

  /** Frees the context once no call needs it. */
  dispose(): void {
    this.state = "destroyed";
    if (this.callCount === 0) this.context.dispose();
  }
}
