import type { Reader, Writer } from "../../../xdr/index.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import type { HandleBuffers } from "../common/buffer-pool.ts";
import type { CallContext } from "../common/call-context.ts";
import { ICS_MAX_PRIORITY } from "../common/channels.ts";
import { type Failure, RpcError } from "../common/errors.ts";
import { getCallHeapLimit } from "../common/limits.ts";
import { extendMetadata, type Metadata } from "../common/metadata.ts";
import type { Operation } from "../common/operations.ts";
import type { ClientBuffers } from "../common/service.ts";
import { MAX_SLAB_COPY_BYTES, SliceCopier } from "../common/slice-copier.ts";
import type { GssTarget, Peer, Slice } from "../common/transport.ts";
import type { ClientRuntime } from "./runtime.ts";

/** The target of a call: a `Remote`, or a `LoadBalancer` that selects one. */
export interface Destination {
  /** The name in error messages, such as `node 2`. */
  readonly title: string;
  /** Returns the peer for the `call` event. Absent if there is no address. */
  getPeer?(): Peer;
  /** Sends, queues or fails the call. */
  submit(handle: ClientHandle): void;
  /** Returns the destination that sends every call to the same target with the context `gss`. */
  getGssDestination(gss: GssTarget): Destination;
  /** Returns true if a call that just failed at `handle.currentDestination` should be submitted again. */
  shouldRetry(handle: ClientHandle, failure: Failure): boolean;
  /** Called for each failed attempt, whether or not a retry is possible. */
  recordFailure?(handle: ClientHandle, failure: Failure): void;
  /** Removes a cancelled or expired call from this destination's queue or table of sent calls. */
  removeCall?(handle: ClientHandle): void;
  /** Sends a named signal to the handler of a call that this destination has sent. */
  sendSignal?(handle: ClientHandle, name: string): void;
  /** Returns the likely cause of the call's timeout, for the error message. */
  describeDelay?(handle: ClientHandle): string | undefined;
}

export const OPEN = 0;
export const QUEUED = 1;
export const SENT = 2;
export const SETTLED = 3;

const replyCopier = new SliceCopier();

/**
 * The client side of one transaction. Create it with `icscli_handle_get`, and pass it to the `icscli_*`
 * routines.
 */
export class ClientHandle implements ClientBuffers {
  // A handle is also an `OutgoingCall`, an `Expiring` and a `Linked`. Those are not in the `implements` clause,
  // because the published declarations omit their members.

  /** @internal */
  readonly runtime: ClientRuntime;
  /** @internal */
  readonly destination: Destination;
  /** @internal */
  readonly operation: Operation;
  /** The channel that carries the call. */
  readonly channel: number;
  /** @internal */
  readonly scope: CallContext | undefined;
  /** True if no reply is expected. */
  oneway: boolean;
  /** @internal */
  nosignal: boolean;
  /** Undefined selects `limits.timeoutMs`. @internal */
  timeoutMs: number | undefined = undefined;
  /** @internal */
  abortSignal: AbortSignal | undefined = undefined;
  /** @internal */
  credential: Uint8Array | undefined = undefined;
  /** @internal */
  encodedMetadata: Uint8Array | undefined = undefined;

  /** @internal */
  state: typeof OPEN | typeof QUEUED | typeof SENT | typeof SETTLED = OPEN;
  /** @internal */
  xid = 0;
  /** The size of the encoded arguments and metadata. @internal */
  bytes = 0;
  /** The time of `startDeadline`. NaN for a one-way message that was never queued. @internal */
  startedAt = NaN;
  /** @internal */
  deadline = Infinity;
  /** @internal */
  remainingMs = 0;
  /** The remote or load balancer that has the call in its queue or table, or had it last. @internal */
  currentDestination: Destination | undefined = undefined;
  /** @internal */
  failedAttemptCount = 0;
  /** The number of failed attempts that may have run. @internal */
  lostSendCount = 0;
  /** Shared by calls that a load balancer must send to one remote to preserve their order. @internal */
  affinity: { currentDestination: Destination | undefined } | undefined = undefined;
  /** True for the engine's own calls, which `close()` neither rejects nor awaits. @internal */
  isInternal = false;
  /** Named signals to send once the call has been sent. @internal */
  pendingSignals: string[] | undefined = undefined;
  /** Set when the call fails. */
  error: RpcError | undefined = undefined;
  /** Called each time a link accepts the call. @internal */
  onSent: (() => void) | undefined = undefined;
  /** @internal */
  callback: ((handle: ClientHandle, callarg: never) => void) | undefined = undefined;
  /** @internal */
  callarg: unknown = undefined;

  /** @internal */
  heapIndex = -1;
  /** @internal */
  previous: ClientHandle | undefined = undefined;
  /** @internal */
  next: ClientHandle | undefined = undefined;
  private buffers: HandleBuffers | undefined;
  private argsReleased = false;
  /** The encoded arguments, between `compactArgs` and the next read of `args`. */
  private compactedArgs: Slice | undefined = undefined;
  private outputBufferList: Uint8Array[] | undefined = undefined;

  /** @internal */
  constructor(
    runtime: ClientRuntime,
    destination: Destination,
    operation: Operation,
    priority: number,
    scope?: CallContext,
  ) {
    this.runtime = runtime;
    this.destination = destination;
    this.operation = operation;
    this.channel = priority === 0 ? operation.channel : priority;
    this.scope = scope;
    this.oneway = operation.oneway;
    this.nosignal = operation.nosignal;
    this.buffers = runtime.buffers.acquire();
  }

  /** The writer of the arguments. Throws after `icscli_handle_release`. */
  get args(): Writer {
    return (this.buffers ?? this.restoreArgs()).writer;
  }

  /** The reader of the reply. Throws `error` if the call failed, and throws if it is pending or released. */
  get result(): Reader {
    if (this.error) throw this.error;
    if (this.state !== SETTLED)
      throw new Error(
        `${this.subject}: the result was read before the reply arrived: await icscli_wait first`,
      );
    return (this.buffers ?? throwReleasedError()).reader;
  }

  /** The buffers that were passed to `icscli_encoderesp_ool_data`. */
  get outputBuffers(): Uint8Array[] {
    this.outputBufferList ??= [];
    return this.outputBufferList;
  }

  /** @internal */
  get throttleable(): boolean {
    return this.oneway || this.channel > ICS_MAX_PRIORITY;
  }

  /** True while the handle retains the encoded arguments. @internal */
  get isResendable(): boolean {
    return this.buffers !== undefined || this.compactedArgs !== undefined;
  }

  /** The name of the call in error messages, such as `CALC_V1.ADD to node 2`. */
  get subject(): string {
    return `${this.operation.qualifiedName} to ${(this.currentDestination ?? this.destination).title}`;
  }

  /** @internal */
  get effectiveTimeoutMs(): number {
    return this.timeoutMs ?? this.runtime.limits.timeoutMs;
  }

  /** Adds or replaces the `entries` that fit the limits of metadata. @internal */
  addMetadata(entries: Metadata): void {
    this.encodedMetadata = extendMetadata(this.encodedMetadata, entries);
  }

  /**
   * Sets the deadline, once. A one-way message that is accepted immediately skips this clock read.
   * @internal
   */
  startDeadline(): void {
    if (this.heapIndex >= 0) return;
    const time = getMonotonicMs();
    this.startedAt = time;
    this.timeoutMs = this.effectiveTimeoutMs;
    this.remainingMs = this.timeoutMs;
    this.deadline = time + this.timeoutMs;
    this.runtime.deadlines.add(this);
  }

  /** Moves a pending call's deadline to `timeoutMs` from now, if that is earlier. @internal */
  shortenDeadline(timeoutMs: number): void {
    const deadline = getMonotonicMs() + timeoutMs;
    if (deadline >= this.deadline) return;
    this.runtime.deadlines.remove(this);
    this.timeoutMs = timeoutMs;
    this.deadline = deadline;
    this.runtime.deadlines.add(this);
  }

  /** @internal */
  expire(): void {
    const duration = `${Math.max(0, Math.round(this.timeoutMs ?? 0))} ms`;
    const cause = this.currentDestination?.describeDelay?.(this);
    const reason = this.state === SENT ? `no reply in ${duration}` : `not sent in ${duration}`;
    this.abortCall("TIMEOUT", cause ? `${reason}: ${cause}` : reason);
  }

  /** Removes the call from its destination and fails it with `code`, unless it has settled. @internal */
  abortCall(code: "TIMEOUT" | "CANCELLED" | "CLOSED", reason?: string, cause?: unknown): void {
    if (this.state === SETTLED) return;
    const mayHaveRun = this.state === SENT;
    this.currentDestination?.removeCall?.(this);
    this.fail({ code, mayHaveRun, reason, cause });
  }

  /** Resubmits or fails the call. `currentDestination` must already have removed it. @internal */
  retryOrFail(failure: Failure): void {
    this.state = OPEN;
    this.failedAttemptCount++;
    if (failure.mayHaveRun) this.lostSendCount++;
    this.destination.recordFailure?.(this, failure);
    if (!this.isResendable || !this.destination.shouldRetry(this, failure)) {
      this.fail(failure);
      return;
    }
    if (this.heapIndex >= 0) this.remainingMs = this.deadline - getMonotonicMs();
    this.destination.submit(this);
  }

  /** @internal */
  fail(failure: Failure): void {
    this.error = new RpcError(
      this.subject,
      this.lostSendCount > 0 ? { ...failure, mayHaveRun: true } : failure,
    );
    this.settle();
  }

  /** @internal */
  handleReply(body: Slice): void {
    this.buffers ??= this.runtime.buffers.acquire();
    const { reader } = this.buffers;
    const { start, end, retainable } = body;
    const maxHeapBytes = getCallHeapLimit(this.runtime.limits);
    reader.open(body.bytes, body.view, start, end, body.isExclusive === true);
    reader.maxHeapBytes = maxHeapBytes;
    this.settle();
    if (retainable || !this.buffers) return;
    // The callback did not release the handle, so copy the reply before the socket reuses its buffer.
    const decodedBytes = reader.pos - start;
    const copy = replyCopier.copyBytes(body.bytes, body.view, start, end - start);
    reader.open(copy.bytes, copy.view, copy.start, copy.end, copy.isExclusive === true);
    reader.maxHeapBytes = maxHeapBytes;
    reader.pos += decodedBytes;
  }

  /**
   * Calls `callback` when the call settles, or now if it has. The async context is not preserved.
   * @internal
   */
  onSettled<Callarg>(callback: (handle: ClientHandle, callarg: Callarg) => void, callarg: Callarg): void {
    if (this.callback)
      throw new Error(
        `${this.subject}: this handle already has a pending icscli_wait or icscli_wait_callback`,
      );
    this.callback = callback;
    this.callarg = callarg;
    if (this.state === SETTLED) this.invokeCallback();
  }

  /**
   * Fails the call after `abortSignal` aborts. A parent call's signal also aborts at its deadline.
   * @internal
   */
  handleAbort(reason: unknown): void {
    if (reason instanceof RpcError && reason.code === "TIMEOUT") {
      this.abortCall("TIMEOUT", "the deadline of the parent call expired", reason);
    } else {
      this.abortCall("CANCELLED", undefined, reason);
    }
  }

  /** @internal */
  settle(): void {
    this.state = SETTLED;
    this.compactedArgs = undefined;
    if (this.argsReleased) this.runtime.unbufferedCallCount--;
    this.runtime.deadlines.remove(this);
    if (this.callback) this.invokeCallback();
    this.runtime.finishCall(this);
  }

  private invokeCallback(): void {
    const { callback } = this;
    this.callback = undefined;
    try {
      callback?.(this, this.callarg as never);
    } catch (error) {
      this.runtime.events.reportFault(`the callback of ${this.subject}`, error);
    }
  }

  /**
   * Releases the arguments and metadata of a call that is never resent, so its buffers are reused while in the CPU
   * cache.
   * @internal
   */
  releaseRequest(): void {
    this.encodedMetadata = undefined;
    this.releaseArgs();
  }

  private releaseArgs(): void {
    if (!this.buffers) return;
    this.releaseBuffers();
    this.argsReleased = true;
    this.runtime.unbufferedCallCount++;
  }

  /** Copies small arguments with `copier` and releases the buffers, until `args` is read again. @internal */
  compactArgs(copier: SliceCopier): void {
    const writer = this.buffers?.writer;
    if (!writer || writer.borrowed.length > 0 || writer.pos > MAX_SLAB_COPY_BYTES) return;
    this.compactedArgs = copier.copyBytes(writer.bytes, writer.view, 0, writer.pos);
    this.releaseArgs();
  }

  private restoreArgs(): HandleBuffers {
    const { bytes, start, end } = this.compactedArgs ?? throwReleasedError();
    this.compactedArgs = undefined;
    this.argsReleased = false;
    this.runtime.unbufferedCallCount--;
    this.buffers = this.runtime.buffers.acquire();
    this.buffers.writer.appendOwned(bytes.subarray(start, end));
    return this.buffers;
  }

  /** Returns the buffers to the pool. A pending call acquires new ones when its reply arrives. @internal */
  releaseBuffers(): void {
    if (this.buffers) this.runtime.buffers.release(this.buffers);
    this.buffers = undefined;
  }
}

function throwReleasedError(): never {
  throw new Error("the client handle was used after it was released by icscli_handle_release");
}
