import { ICS_MAX_PRIORITY } from "./channels.ts";
import { getCallHeapLimit, type Limits } from "./limits.ts";
import type { Operation } from "./operations.ts";
import { ReplyEstimate } from "./reply-estimate.ts";

/** A number of calls, and the total size of their encoded arguments. */
export interface Load {
  callCount: number;
  bytes: number;
}

/** Returns true if `load`, the active calls at `priority`, has reached `maxHandles` or `maxHeldBytes`. */
export function isLoadAtCapacity(load: Load, priority: number, limits: Limits): boolean {
  // Every running handler may forward its arguments to the next priority, which therefore allows twice the bytes.
  return load.callCount >= limits.maxHandles || load.bytes >= limits.maxHeldBytes * (priority === 0 ? 1 : 2);
}

/** A receive queue or a connection that cannot proceed until the node releases some capacity. */
export interface CapacityWaiter {
  /** The limit that blocks the waiter. */
  readonly exceededLimit: keyof Limits | undefined;
  /** True if the waiter has no pending or unwritten reply, so only other peers can release the capacity it needs. */
  readonly isStarved?: boolean;
  retry(): void;
}

/** The properties of a received call that admission control reads. */
export interface AdmittedCall {
  readonly operation: Operation;
  readonly priority: number;
  readonly oneway: boolean;
  /** The size of the encoded arguments. */
  readonly bytes: number;
}

/** The state of a call's connection that admission control reads. */
export interface ReplyPath {
  readonly pendingReplyCount: number;
  readonly hasUnwrittenReplies: boolean;
}

interface PriorityLoad extends Load {
  expectedReplyBytes: number;
}

/** The interval of `ReplyEstimate.decay` while calls are blocked. Without decay, long polls would block them forever. */
const ESTIMATE_DECAY_MS = 200;
/** A call with a reply estimate up to this size may start above `maxUnwrittenBytes`, if its peer is reading. */
const SMALL_REPLY_BYTES = 4096;
/** Smaller estimates do not decay: `maxRelayedCalls` replies of this size fit the default `maxUnwrittenBytes`. */
const MIN_DECAYED_BYTES = 128;
const MAX_PENDING_SMALL_REPLIES = 1024;
/** The assumed worst-case ratio of decoded heap bytes to encoded bytes. Only deeply nested types exceed it. */
const MAX_TYPICAL_EXPANSION = 128;
/** Arguments of up to this size are in the smallest size class. */
const SMALL_ARGUMENT_BYTES = 4096;
/** The share of `maxDecodedBytes` for each size class. */
const HEAP_SHARES = [1 / 8, 1 / 8, 1 / 4];
/** Running handlers can exceed `maxUnwrittenBytes`. Above this multiple of the limit, their results are dropped. */
const MAX_UNWRITTEN_FACTOR = 16;
const MIN_UNWRITTEN_CEILING_BYTES = 2 ** 31;

/** Tracks the memory that a node uses for all its peers, and decides whether a call may start (admission control). */
export class NodeUsage {
  /** The estimated heap size of the arguments of running handlers. */
  decodedBytes = 0;
  /** Reply bytes that the kernel has not accepted. */
  unwrittenBytes = 0;
  /** The number of connections with unwritten replies. */
  backloggedConnectionCount = 0;
  /** The size of the buffers of records that are incomplete or not yet admitted. */
  partialBytes = 0;
  /** Connections that were dropped for exceeding `maxStallMs`. */
  stalledConnectionCount = 0;
  /** One-way messages that a UDP listener read and did not run. */
  discardedMessageCount = 0;
  /** The queued and running calls, indexed by priority. */
  readonly loads: PriorityLoad[] = Array.from({ length: ICS_MAX_PRIORITY + 1 }, () => ({
    callCount: 0,
    bytes: 0,
    expectedReplyBytes: 0,
  }));
  /** The blocked receive queues and connections, oldest first. */
  readonly waiters = new Set<CapacityWaiter>();
  private readonly limits: Limits;
  private readonly onWait: () => void;
  /** `decodedBytes` by the size class of the encoded arguments: small, medium and large. */
  private readonly decodedBytesByClass = [0, 0, 0];
  /** The estimates above `MIN_DECAYED_BYTES` that have pending calls. */
  private readonly decayingEstimates = new Set<ReplyEstimate>();
  private decayTimer: NodeJS.Timeout | undefined;
  private isRetryScheduled = false;

  /** `onWait` is called by each `addWaiter`. */
  constructor(limits: Limits, onWait: () => void) {
    this.limits = limits;
    this.onWait = onWait;
  }

  get heldBytes(): number {
    return this.loads.reduce((sum, load) => sum + load.bytes, 0);
  }

  /** The maximum heap size for the decoded arguments of the next call. */
  get availableHeapBytes(): number {
    return Math.min(getCallHeapLimit(this.limits), this.limits.maxDecodedBytes - this.decodedBytes);
  }

  /** True if the unwritten replies of some peers block a peer that has none. */
  get isStarvedByUnwrittenReplies(): boolean {
    return this.waiters.values().some((each) => each.exceededLimit === "maxUnwrittenBytes" && each.isStarved);
  }

  /** The hard limit on `unwrittenBytes`, which also applies to handlers that are already running. */
  get unwrittenCeilingBytes(): number {
    return Math.max(MAX_UNWRITTEN_FACTOR * this.limits.maxUnwrittenBytes, MIN_UNWRITTEN_CEILING_BYTES);
  }

  /** True if the calls at `priority` have reached `maxHandles` or `maxHeldBytes`. */
  isAtCapacity(priority: number): boolean {
    return isLoadAtCapacity(this.loads[priority], priority, this.limits);
  }

  /** Returns the name of the limit that the calls at `priority` have reached, if any. */
  findCapacityLimit(priority: number): keyof Limits | undefined {
    if (!this.isAtCapacity(priority)) return undefined;
    return this.loads[priority].callCount >= this.limits.maxHandles ? "maxHandles" : "maxHeldBytes";
  }

  addCall(call: AdmittedCall): void {
    const load = this.loads[call.priority];
    load.callCount++;
    load.bytes += call.bytes;
  }

  removeCall(call: AdmittedCall, decodedBytes: number): void {
    const load = this.loads[call.priority];
    load.callCount--;
    load.bytes -= call.bytes;
    this.addDecodedBytes(call, -decodedBytes);
    this.notifyRelease();
  }

  addDecodedBytes(call: AdmittedCall, heapBytes: number): void {
    if (heapBytes === 0) return;
    this.decodedBytes += heapBytes;
    this.decodedBytesByClass[this.getSizeClass(call.bytes)] += heapBytes;
  }

  /** Returns the name of the limit that prevents `call` from starting, if any. */
  findExceededLimit(call: AdmittedCall, path: ReplyPath): keyof Limits | undefined {
    if (!this.hasHeapCapacity(call)) return "maxDecodedBytes";
    return call.oneway || this.hasReplyCapacity(call, path) ? undefined : "maxUnwrittenBytes";
  }

  /** Reserves the expected size of a call's reply, until `releaseReply`. */
  reserveReply(call: AdmittedCall): ReplyEstimate {
    const estimate = this.getEstimate(call);
    estimate.addPending(1);
    this.trackEstimate(estimate);
    return estimate;
  }

  /** `resultBytes` is undefined if the call ended without a result. */
  releaseReply(estimate: ReplyEstimate, resultBytes: number | undefined): void {
    estimate.addPending(-1);
    if (resultBytes !== undefined) estimate.recordResult(resultBytes);
    this.trackEstimate(estimate);
    this.notifyRelease();
  }

  /** `waiter.retry` is called after each release, until `removeWaiter`. */
  addWaiter(waiter: CapacityWaiter): void {
    this.waiters.add(waiter);
    this.onWait();
    if (waiter.exceededLimit === "maxUnwrittenBytes" && this.decayingEstimates.size > 0) {
      this.decayTimer ??= setTimeout(this.decayEstimates, ESTIMATE_DECAY_MS).unref();
    }
  }

  removeWaiter(waiter: CapacityWaiter): void {
    this.waiters.delete(waiter);
  }

  /** Retries all waiters, once the current callback has returned. */
  notifyRelease(): void {
    if (this.waiters.size === 0 || this.isRetryScheduled) return;
    this.isRetryScheduled = true;
    process.nextTick(this.retryWaiters);
  }

  private getEstimate({ operation, priority }: AdmittedCall): ReplyEstimate {
    operation.replyEstimates[priority] ??= new ReplyEstimate(this.loads[priority]);
    return operation.replyEstimates[priority];
  }

  private trackEstimate(estimate: ReplyEstimate): void {
    const isDecaying = estimate.pendingCount > 0 && estimate.bytes > MIN_DECAYED_BYTES;
    if (isDecaying === estimate.isDecaying) return;
    estimate.isDecaying = isDecaying;
    if (isDecaying) this.decayingEstimates.add(estimate);
    else this.decayingEstimates.delete(estimate);
  }

  private getSizeClass(argumentBytes: number): number {
    if (argumentBytes <= SMALL_ARGUMENT_BYTES) return 0;
    return argumentBytes * MAX_TYPICAL_EXPANSION <= this.limits.maxDecodedBytes / 16 ? 1 : 2;
  }

  /**
   * At priority 0, each size class starts calls while it holds less than its share of `maxDecodedBytes`. So no
   * class starves another, and half of the limit is left for the calls that the handlers make.
   */
  private hasHeapCapacity({ priority, oneway, bytes }: AdmittedCall): boolean {
    const { maxDecodedBytes } = this.limits;
    if (this.decodedBytes < maxDecodedBytes / 8) return true;
    // An RPC above priority 0 never waits: it is rejected with BUSY if its decoded arguments do not fit.
    if (priority > 0 && !oneway) return true;
    const worstCaseBytes = Math.min(bytes * MAX_TYPICAL_EXPANSION, getCallHeapLimit(this.limits));
    if (this.decodedBytes + worstCaseBytes > maxDecodedBytes) return false;
    const sizeClass = this.getSizeClass(bytes);
    return priority > 0 || this.decodedBytesByClass[sizeClass] < maxDecodedBytes * HEAP_SHARES[sizeClass];
  }

  private hasReplyCapacity(call: AdmittedCall, path: ReplyPath): boolean {
    const { maxUnwrittenBytes } = this.limits;
    const estimate = this.getEstimate(call);
    const { expectedReplyBytes } = this.loads[call.priority];
    if (this.unwrittenBytes + expectedReplyBytes < maxUnwrittenBytes) return true;
    // The limit is reached. The exceptions below avoid blocking peers and procedures that did not cause that.
    if (path.hasUnwrittenReplies) return false;
    if (estimate.bytes <= SMALL_REPLY_BYTES && path.pendingReplyCount < MAX_PENDING_SMALL_REPLIES)
      return true;
    if (estimate.pendingCount === 0 && !estimate.isMeasured) return true;
    // Each connection can exceed the limit by one estimated reply before `hasUnwrittenReplies` blocks it.
    const marginBytes = this.backloggedConnectionCount * estimate.bytes;
    if (marginBytes >= 2 * maxUnwrittenBytes || this.unwrittenBytes >= this.unwrittenCeilingBytes)
      return false;
    // Nested calls at the maximum priority have the same priority, so waiting for handlers could deadlock.
    if (estimate.pendingCount === 0 || call.priority === ICS_MAX_PRIORITY) return true;
    return path.pendingReplyCount === 0 && marginBytes + expectedReplyBytes < 2 * maxUnwrittenBytes;
  }

  private readonly decayEstimates = (): void => {
    this.decayTimer = undefined;
    for (const estimate of this.decayingEstimates) estimate.decayEstimate();
    this.notifyRelease();
  };

  private readonly retryWaiters = (): void => {
    this.isRetryScheduled = false;
    for (const waiter of [...this.waiters]) waiter.retry();
  };
}
