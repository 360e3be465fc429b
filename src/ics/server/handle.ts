import { type Reader, Writer } from "../../../xdr/index.ts";
import { runInCleanContext } from "../../util/clean-context.ts";
import { getArrivalMs } from "../../util/clock.ts";
import type { HandleBuffers } from "../common/buffer-pool.ts";
import { getChannelPriority, ICS_MAX_INLINE_DATA_SIZE, ICS_MAX_PRIORITY } from "../common/channels.ts";
import { type Failure, RpcError, type RpcErrorCode } from "../common/errors.ts";
import { formatLimit, type Limits } from "../common/limits.ts";
import { decodeMetadata, type Metadata } from "../common/metadata.ts";
import type { Operation } from "../common/operations.ts";
import type { ReplyEstimate } from "../common/reply-estimate.ts";
import type { ServerBuffers } from "../common/service.ts";
import { SliceCopier } from "../common/slice-copier.ts";
import type { AuthSys, IncomingCall, Peer, Slice, Source } from "../common/transport.ts";
import type { OutcomeListener } from "./call-tap.ts";
import type { ReceiveQueue } from "./receive-queue.ts";
import type { ServerRuntime } from "./runtime.ts";
import { getSharedCopy } from "./shared-copy.ts";

/** The code that serves a call. It occupies a daemon until `start` returns, or until its promise settles. */
export interface Routine {
  start(handle: ServerHandle): unknown;
  /** Called with the resolved return value of `start`. Avoids a promise and a closure for each call. */
  complete?(handle: ServerHandle, result: unknown): void;
  /** Returns the limit that prevents the call from starting, if any. Called again after `usage.notifyRelease`. */
  findExceededLimit?(handle: ServerHandle): keyof Limits | undefined;
}

/** The maximum number of named signals buffered until the handler calls `onSignal`. */
const MAX_BUFFERED_SIGNALS = 32;
const EMPTY_RESULT = new Writer();
const argsCopier = new SliceCopier();

/** The call counts against the node's limits, and is neither queued nor running. */
export const ADMITTED = 0;
/** The call is in its receive queue, waiting for a daemon or for capacity. */
export const QUEUED = 1;
/** A daemon is running the routine, or awaiting its promise. */
export const RUNNING = 2;
/** The routine has finished, but the handle still has arguments or buffers. */
export const RETURNED = 3;
/** The call no longer counts against `maxHandles`, `maxHeldBytes` and `maxDecodedBytes`. */
export const RELEASED = 4;

type Phase = typeof ADMITTED | typeof QUEUED | typeof RUNNING | typeof RETURNED | typeof RELEASED;

// The class also satisfies `CallContext`, `Expiring` and `Linked`. They are not in its `implements` clause,
// because the published declarations omit their members.
/** The server's state for one call. Pass it to the `icssvr_*` routines to decode, reply and release. */
export class ServerHandle implements ServerBuffers {
  /** The number of the channel that carries the call. */
  readonly channel: number;
  /** The client's address and, for an ICS node, its incarnation and node id. */
  readonly peer: Peer;
  /** The client's AUTH_SYS credential, which is not verified. Undefined for AUTH_NONE. */
  readonly auth: AuthSys | undefined;
  /** The client's Kerberos principal. Undefined unless RPCSEC_GSS verified it. */
  readonly principal: string | undefined;
  /** True if the call is a one-way message, which has no result. */
  readonly oneway: boolean;
  /** True if `signal` never aborts and no named signal is delivered. */
  readonly nosignal: boolean;
  /** The size of the encoded arguments and metadata. */
  readonly bytes: number;

  /** @internal */
  readonly server: ServerRuntime;
  /** @internal */
  readonly queue: ReceiveQueue;
  /** @internal */
  readonly operation: Operation;
  /** @internal */
  readonly id: number;
  /** @internal On the scale of `getMonotonicMs()`. `Infinity` if the call has no deadline. */
  readonly deadline: number;
  /** @internal NaN for a one-way message that arrived while `call` had no listener and there was no tracer. */
  readonly receivedAt: number = NaN;
  /** @internal The routine that serves the call, or the failure to reject it with. */
  readonly routine: Routine | Failure;
  /** @internal The size of the encoded arguments. */
  readonly inputBytes: number;
  /** @internal */
  encodedMetadata: Uint8Array | undefined;
  /** @internal */
  phase: Phase = ADMITTED;
  /** @internal The call's part of `usage.decodedBytes`. */
  decodedBytes = 0;
  /** @internal Set while the reply's estimated size is reserved. */
  replyEstimate: ReplyEstimate | undefined = undefined;
  /** @internal */
  hasSentMessage = false;
  /** @internal True if the handle was added to its receive queue's `unansweredCalls`. */
  isTracked = false;
  /** @internal True if a reply has been sent, or the client expects none. */
  isAnswered: boolean;
  /** @internal */
  isClosed = false;
  /** @internal True once the outcome is in the statistics, or if the call is not counted. */
  isRecorded: boolean;
  /** @internal Called when `isCancelled` becomes true. */
  onAbort: (() => void) | undefined = undefined;
  /** @internal */
  onOutcome: OutcomeListener | undefined = undefined;
  /** @internal */
  isDecoded = false;
  /** @internal */
  abortCode: RpcErrorCode | undefined = undefined;
  /** @internal */
  abortReason: RpcError | undefined = undefined;
  /** @internal */
  heapIndex = -1;
  /** @internal */
  previous: ServerHandle | undefined = undefined;
  /** @internal */
  next: ServerHandle | undefined = undefined;

  // `private` instead of `#`, which was slower in a microbenchmark of the call path.
  private readonly route: unknown;
  /** The encoded arguments, until `args` is first read. A queued call therefore uses no pooled buffers. */
  private input: Uint8Array | undefined;
  private inputView: DataView | undefined;
  private inputStart: number;
  private decodedMetadata: Metadata | undefined = undefined;
  private isInputExclusive: boolean;
  private isInputRetainable: boolean;
  /** True if the procedure is declared one-way, but the client sent an RPC and expects an empty reply. */
  private readonly needsAcknowledgement: boolean;
  private buffers: HandleBuffers | undefined = undefined;
  private controller: AbortController | undefined = undefined;
  private signalListeners: ((name: string) => void)[] | undefined = undefined;
  private bufferedSignals: string[] | undefined = undefined;

  /** @internal */
  constructor(
    server: ServerRuntime,
    queue: ReceiveQueue,
    call: IncomingCall,
    operation: Operation,
    routine: Routine | Failure,
    body: Slice,
  ) {
    this.server = server;
    this.queue = queue;
    this.operation = operation;
    this.routine = routine;
    this.encodedMetadata = call.encodedMetadata;
    this.inputBytes = body.end - body.start;
    this.bytes = this.inputBytes + (call.encodedMetadata?.length ?? 0);
    this.input = body.bytes;
    this.inputView = body.view;
    this.inputStart = body.start;
    this.isInputExclusive = body.isExclusive === true;
    this.isInputRetainable = body.retainable;
    this.channel = queue.source.channel ?? operation.channel;
    this.peer = call.peer;
    this.auth = call.auth;
    this.principal = call.principal;
    this.id = call.id;
    this.route = call.route;
    this.oneway = call.oneway || operation.oneway;
    this.nosignal = call.nosignal || operation.nosignal || this.oneway;
    this.isAnswered = call.oneway;
    this.needsAcknowledgement = operation.oneway && !call.oneway && !mayBeBatched(call);
    this.isRecorded = call.isControl === true;
    this.receivedAt = this.oneway && !server.events.hasCallListener && !server.tracer ? NaN : getArrivalMs();
    this.deadline = this.nosignal || call.remainingMs === 0 ? Infinity : this.receivedAt + call.remainingMs;
  }

  /** The number of the procedure that was called. */
  get procedure(): number {
    return this.operation.number;
  }

  /** The `metadata` option of the call, which is not verified. Undefined if there is none. */
  get metadata(): Metadata | undefined {
    this.decodedMetadata ??= this.encodedMetadata && decodeMetadata(this.encodedMetadata);
    return this.decodedMetadata;
  }

  /** @internal */
  get source(): Source {
    return this.queue.source;
  }

  /** The priority of the call, from 0 to 4. */
  get priority(): number {
    return getChannelPriority(this.channel);
  }

  /** @internal */
  get callPriority(): number {
    return Math.min(this.priority + 1, ICS_MAX_PRIORITY);
  }

  /** @internal */
  get running(): boolean {
    return this.phase === RUNNING;
  }

  /** @internal True if the client has cancelled, timed out or disconnected, even with `nosignal`. */
  get isCancelled(): boolean {
    return this.abortCode !== undefined;
  }

  /** @internal True while the call counts against the node's limits. */
  get isActive(): boolean {
    return this.phase !== RELEASED;
  }

  /** @internal False for a one-way message, unless its sender expects an acknowledgement. */
  get awaitsReply(): boolean {
    return !this.oneway || (this.needsAcknowledgement && !this.isAnswered);
  }

  /** @internal */
  get handler(): ServerHandle {
    return this;
  }

  /** @internal */
  get subject(): string {
    return `${this.operation.qualifiedName} from ${this.peer.id === undefined ? this.peer.address : `node ${this.peer.id}`}`;
  }

  /** The reader of the encoded arguments. Throws an `Error` once they have been released. */
  get args(): Reader {
    const { input, inputStart } = this;
    if (input) {
      this.buffers ??= this.server.buffers.acquire();
      const { reader } = this.buffers;
      reader.open(
        input,
        this.inputView as DataView,
        inputStart,
        inputStart + this.inputBytes,
        this.isInputExclusive,
      );
      reader.maxHeapBytes = this.server.usage.availableHeapBytes;
      this.input = this.inputView = undefined;
    }
    if (this.isDecoded || !this.buffers)
      throw new Error(
        `${this.subject}: cannot read the arguments after icssvr_decode_done, icssvr_recv or icssvr_handle_release`,
      );
    return this.buffers.reader;
  }

  /** The writer of the result. Throws an `Error` once the handle has been released. */
  get result(): Writer {
    if (this.isClosed)
      throw new Error(`${this.subject}: cannot write the result after icssvr_recv or icssvr_handle_release`);
    this.buffers ??= this.server.buffers.acquire();
    return this.buffers.writer;
  }

  /** Aborts with an `RpcError` when the client cancels, disconnects or times out. Created on first access. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.abortReason) this.controller.abort(this.abortReason);
      else if (this.deadline < Infinity && !this.isAnswered) this.server.deadlines.add(this);
    }
    return this.controller.signal;
  }

  /** Calls `listener` with the name of each signal from the client, starting with the buffered ones. */
  onSignal(listener: (name: string) => void): void {
    this.signalListeners ??= [];
    this.signalListeners.push(listener);
    for (const name of this.bufferedSignals?.splice(0) ?? []) listener(name);
  }

  /** @internal */
  deliverSignal(name: string): void {
    if (this.nosignal) return;
    if (!this.signalListeners) {
      this.bufferedSignals = [...(this.bufferedSignals ?? []), name].slice(-MAX_BUFFERED_SIGNALS);
      return;
    }
    try {
      for (const listener of this.signalListeners) runInCleanContext(listener, name);
    } catch (error) {
      this.server.events.reportFault(this.subject, error);
    }
  }

  /** @internal Copies the undecoded arguments, if the transport will overwrite their buffer. */
  retainArgs(): void {
    if (this.isInputRetainable) return;
    this.isInputRetainable = true;
    if (this.input) {
      const copy = argsCopier.copyBytes(
        this.input,
        this.inputView as DataView,
        this.inputStart,
        this.inputBytes,
      );
      this.input = copy.bytes;
      this.inputView = copy.view;
      this.inputStart = copy.start;
      this.isInputExclusive = copy.isExclusive === true;
    } else if (!this.isDecoded) {
      this.buffers?.reader.copyRemaining();
    }
  }

  /** @internal For a relayed call, which stays pending after it no longer counts against `maxHeldBytes`. */
  releaseMetadata(): void {
    this.encodedMetadata = this.decodedMetadata = undefined;
  }

  /** @internal */
  releaseArgs(): void {
    const reader = this.buffers?.reader;
    if (reader) this.server.load.addDecodedBytes(this, reader.heapBytes);
    reader?.close();
    this.input = this.inputView = undefined;
    this.isDecoded = true;
  }

  /** @internal */
  expire(): void {
    this.abort("TIMEOUT", "the client's deadline expired");
  }

  /** @internal */
  abort(code: "TIMEOUT" | "CANCELLED" | "NODE_DOWN", reason: string): void {
    if (this.isAnswered || this.isCancelled) return;
    this.abortCode = code;
    if (!this.nosignal) {
      this.abortReason = new RpcError(this.subject, { code, mayHaveRun: true, reason });
      if (this.controller)
        runInCleanContext((controller) => controller.abort(this.abortReason), this.controller);
    }
    this.onAbort?.();
  }

  /** @internal */
  reply(): void {
    if (this.isAnswered) return;
    if (this.oneway) {
      if (this.needsAcknowledgement) this.sendResult(EMPTY_RESULT);
      return;
    }
    const { result } = this;
    const { usage, limits, events } = this.server;
    result.checkBorrowed();
    if (usage.unwrittenBytes >= limits.maxUnwrittenBytes && result.length > ICS_MAX_INLINE_DATA_SIZE) {
      if (usage.unwrittenBytes >= usage.unwrittenCeilingBytes) {
        const cause = `${usage.unwrittenBytes} reply bytes are unwritten (${formatLimit(limits, "maxUnwrittenBytes")})`;
        events.reportFault(this.subject, `a result of ${result.length} bytes was dropped: ${cause}`);
        this.sendFailure({ code: "SYSTEM_ERR", mayHaveRun: true });
        return;
      }
      result.copyBorrowed(getSharedCopy);
    }
    this.sendResult(result);
  }

  /** @internal Sends an error reply. A one-way message has no reply, so its failure is reported as a `fault`. */
  sendFailure(failure: Failure): void {
    if (this.oneway && (this.isAnswered || !this.needsAcknowledgement)) {
      this.server.events.reportFault(this.subject, new RpcError(this.subject, failure).message);
    } else if (!this.isAnswered) {
      this.markAnswered(undefined);
      this.source.refuse(this.id, this.route, failure);
      if (this.onOutcome) this.reportOutcome(failure);
    }
    this.server.recordOutcome(this, failure.code);
  }

  /** @internal Releases the buffers. If the call is still open, `result` acquires new ones. */
  releaseBuffers(shouldPool = true): void {
    if (this.buffers && shouldPool) this.server.buffers.release(this.buffers);
    else if (this.buffers) this.server.buffers.discard();
    this.buffers = this.input = this.inputView = undefined;
    this.releaseIfDone();
  }

  /** @internal */
  close(shouldPool = true): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.server.deadlines.remove(this);
    if (this.needsAcknowledgement && (this.running || this.isDecoded)) this.reply();
    if (!this.isAnswered) this.source.forget?.(this.id, this.route);
    this.markAnswered(undefined);
    if (this.onOutcome) this.reportOutcome(undefined);
    this.releaseBuffers(shouldPool);
  }

  /** @internal Releases the call once it has neither a daemon nor buffers. */
  releaseIfDone(): void {
    if (this.phase === RUNNING || this.buffers || this.input) return;
    // The outcome of a call that got no reply. A one-way message is closed before its handler runs.
    if (this.isClosed && !this.isRecorded)
      this.server.recordOutcome(this, this.oneway ? undefined : this.abortCode);
    this.queue.releaseCall(this);
  }

  private sendResult(result: Writer): void {
    this.markAnswered(result.length);
    this.source.reply(this.id, this.route, result);
    const failure = this.source.findResultFailure?.(result.length, this.route);
    if (!this.oneway) this.server.recordOutcome(this, failure?.code);
    if (this.onOutcome) this.reportOutcome(failure ?? result);
  }

  private reportOutcome(outcome: Writer | Failure | undefined): void {
    const { onOutcome } = this;
    this.onOutcome = undefined;
    onOutcome?.(outcome);
  }

  private markAnswered(resultBytes: number | undefined): void {
    this.isAnswered = true;
    this.server.load.releaseReply(this, resultBytes);
  }
}

/** ONC RPC does not mark a batched call. A gateway relays one over ICS with `nosignal` and no deadline. */
function mayBeBatched({ peer, nosignal, remainingMs }: IncomingCall): boolean {
  return peer.incarnation === undefined || (nosignal && remainingMs === 0);
}
