import { createNotRunFailure, type Failure, RpcError } from "../../../ics/common/errors.ts";
import type { ProgramVersion, Slice } from "../../../ics/common/transport.ts";
import { loadCrypto } from "../../../util/builtins.ts";
import { MAX_TIMER_DELAY_MS } from "../../../util/clock.ts";
import { createDataView } from "../../stream/record-reader.ts";
import type { MessageEncoder, RawCall, RawLink } from "../raw-link.ts";
import { parseReply, type UnverifiedReply } from "./client-messages.ts";

/** The calls to procedure 0 that a link makes for itself: INIT, DESTROY and probes. */
export class ControlCalls {
  private readonly link: RawLink;
  private readonly operation: RawCall["operation"];
  private readonly pendingCalls = new Map<number, (outcome: UnverifiedReply | Failure) => void>();
  /** The link numbers all its calls itself, since the engine's xids have no gaps for these calls. */
  nextXid = loadCrypto().randomInt(2 ** 30);

  constructor(link: RawLink, { program, version }: ProgramVersion) {
    this.link = link;
    this.operation = { program, version, number: 0 };
  }

  get count(): number {
    return this.pendingCalls.size;
  }

  /** Returns the next xid of the link, for a call of any kind. */
  allocateXid(): number {
    const xid = this.nextXid;
    this.nextXid = (xid + 1) | 0;
    return xid;
  }

  /** Resolves with the reply, in its own memory. Rejects with an `RpcError` after `timeoutMs` or `failCall`. */
  sendCall(encodeMessage: MessageEncoder, timeoutMs: number): Promise<UnverifiedReply> {
    const { promise, resolve, reject } = Promise.withResolvers<UnverifiedReply>();
    const xid = this.allocateXid();
    const call = { xid, operation: this.operation, oneway: false, nosignal: false, remainingMs: timeoutMs };
    this.link.sendRawCall(call, encodeMessage);
    const expireCall = (): void => {
      this.failCall(
        xid,
        createNotRunFailure("NODE_DOWN", `no reply to an RPCSEC_GSS control message in ${timeoutMs} ms`),
      );
      this.link.cancel(call);
    };
    const timer = setTimeout(expireCall, Math.min(timeoutMs, MAX_TIMER_DELAY_MS)).unref();
    this.pendingCalls.set(xid, (outcome) => {
      clearTimeout(timer);
      this.pendingCalls.delete(xid);
      if ("code" in outcome) reject(new RpcError("RPCSEC_GSS", outcome));
      else resolve(outcome);
    });
    return promise;
  }

  /** Returns true if `message` is the reply to one of these calls. Throws if it is malformed. */
  handleReply({ bytes, view, start, end }: Slice): boolean {
    const settleCall = end - start >= 4 ? this.pendingCalls.get(view.getInt32(start)) : undefined;
    if (!settleCall) return false;
    const copy = new Uint8Array(bytes.subarray(start, end));
    settleCall(
      parseReply({ bytes: copy, view: createDataView(copy), start: 0, end: copy.length, retainable: true }),
    );
    return true;
  }

  failCall(xid: number, failure: Failure): void {
    this.pendingCalls.get(xid)?.(failure);
  }

  failAllCalls(failure: Failure): void {
    for (const xid of this.pendingCalls.keys()) this.failCall(xid, failure);
  }
}
