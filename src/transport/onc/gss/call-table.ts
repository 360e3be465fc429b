import type { RawCall } from "../raw-link.ts";
import type { ClientSession } from "./client-session.ts";

/** The arguments of unconfirmed calls are retained for a resend, up to this size. */
const MAX_UNCONFIRMED_BYTES = 16 * 1024 * 1024;
const CALL_OVERHEAD_BYTES = 256;

/** A call that the engine regards as sent. */
export interface ProtectedCall extends Omit<RawCall, "xid" | "remainingMs"> {
  readonly engineXid: number;
  readonly deadline: number;
  /** Undefined once the server is known to have accepted the call. */
  args: Uint8Array | undefined;
  /** The number of contexts under which the server rejected the call. */
  rejectionCount: number;
  /** Undefined while the call waits for a new context. */
  attempt: Attempt | undefined;
}

/** The transmissions of a call under one context. */
export interface Attempt extends RawCall {
  readonly call: ProtectedCall;
  readonly session: ClientSession;
  readonly sequenceNumbers: number[];
}

/**
 * The calls of one link. A call that gets no reply is "unconfirmed" until a later call has a verified reply, which
 * shows that the server has read it.
 */
export class CallTable {
  /** The number of unconfirmed calls since the last call that expects a reply. */
  unprobedCount = 0;
  /** The calls that the server rejected without running them, in the order in which they were made. */
  private rejectedCalls: ProtectedCall[] = [];
  private readonly rpcsByEngineXid = new Map<number, ProtectedCall>();
  private readonly attemptsByXid = new Map<number, Attempt>();
  /** Oldest first, with the size of each. */
  private readonly unconfirmed = new Map<Attempt, number>();
  private unconfirmedBytes = 0;
  private readonly answeredProcedures = new Set<number>();

  get rpcCount(): number {
    return this.rpcsByEngineXid.size;
  }

  get hasUnconfirmedCalls(): boolean {
    return this.unconfirmed.size > 0;
  }

  get isFull(): boolean {
    return this.unconfirmedBytes >= MAX_UNCONFIRMED_BYTES;
  }

  get firstRejectedCall(): ProtectedCall | undefined {
    return this.rejectedCalls[0];
  }

  get rejectedMessageCount(): number {
    return this.rejectedCalls.filter((call) => call.oneway).length;
  }

  get unconfirmedMessageCount(): number {
    return [...this.unconfirmed.keys()].filter((attempt) => attempt.oneway).length;
  }

  findAttempt(xid: number): Attempt | undefined {
    return this.attemptsByXid.get(xid);
  }

  findRpc(engineXid: number): ProtectedCall | undefined {
    return this.rpcsByEngineXid.get(engineXid);
  }

  addAttempt(attempt: Attempt): void {
    const { call } = attempt;
    if (this.rejectedCalls[0] === call) this.rejectedCalls.shift();
    call.attempt = attempt;
    attempt.session.callCount++;
    this.attemptsByXid.set(attempt.xid, attempt);
    if (!call.oneway) this.rpcsByEngineXid.set(call.engineXid, call);
    if (!this.mayGetNoReply(call)) {
      this.unprobedCount = 0;
      return;
    }
    const byteCount = (call.args?.length ?? 0) + CALL_OVERHEAD_BYTES;
    this.unconfirmed.set(attempt, byteCount);
    this.unconfirmedBytes += byteCount;
    this.unprobedCount++;
  }

  /** Records a verified reply to the call `xid`, which called `procedure`. */
  confirmEarlierCalls(xid: number, procedure: number): void {
    this.answeredProcedures.add(procedure);
    for (const attempt of this.unconfirmed.keys()) {
      if (((attempt.xid - xid) | 0) >= 0) break;
      this.removeUnconfirmed(attempt);
      if (attempt.oneway) {
        this.removeCall(attempt.call);
      } else if (this.mayGetNoReply(attempt.call)) {
        attempt.session.releaseNumbers(attempt.sequenceNumbers);
        attempt.call.args = undefined;
      }
    }
  }

  /** Queues `call` to be sent again under a new context. */
  markRejected(call: ProtectedCall): void {
    this.removeAttempt(call);
    call.rejectionCount++;
    // A concurrent server may reject calls out of order.
    const index = this.rejectedCalls.findLastIndex((other) => ((other.engineXid - call.engineXid) | 0) < 0);
    this.rejectedCalls.splice(index + 1, 0, call);
  }

  removeCall(call: ProtectedCall): void {
    if (call.attempt) this.removeAttempt(call);
    else this.rejectedCalls = this.rejectedCalls.filter((other) => other !== call);
    if (!call.oneway) this.rpcsByEngineXid.delete(call.engineXid);
  }

  /** Removes and returns the RPCs that wait for a new context. */
  takeRejectedRpcs(): ProtectedCall[] {
    const rpcs = this.rejectedCalls.filter((call) => !call.oneway);
    this.rejectedCalls = this.rejectedCalls.filter((call) => call.oneway);
    for (const { engineXid } of rpcs) this.rpcsByEngineXid.delete(engineXid);
    return rpcs;
  }

  removeAllCalls(): void {
    for (const { call } of this.attemptsByXid.values()) this.removeAttempt(call);
    this.rpcsByEngineXid.clear();
    this.rejectedCalls = [];
    this.unprobedCount = 0;
  }

  /** A gateway relays a batched call as an RPC with `nosignal`, since nothing on the wire marks it. */
  private mayGetNoReply({ oneway, nosignal, operation }: ProtectedCall): boolean {
    return oneway || (nosignal && !this.answeredProcedures.has(operation.number));
  }

  private removeAttempt(call: ProtectedCall): void {
    const attempt = call.attempt as Attempt;
    call.attempt = undefined;
    this.attemptsByXid.delete(attempt.xid);
    this.removeUnconfirmed(attempt);
    attempt.session.removeCall(attempt.sequenceNumbers);
  }

  private removeUnconfirmed(attempt: Attempt): void {
    this.unconfirmedBytes -= this.unconfirmed.get(attempt) ?? 0;
    this.unconfirmed.delete(attempt);
  }
}
