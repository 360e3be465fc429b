import { LinkedQueue } from "../../../util/linked-queue.ts";
import type { RecordedCall } from "./recorded-call.ts";

/** The limits on the calls that wait for an earlier call to complete. */
export interface CallOrderLimits {
  readonly maxCallCount: number;
  /** The total size of their arguments and results. */
  readonly maxBytes: number;
}

const DEFAULT_LIMITS: CallOrderLimits = { maxCallCount: 65_536, maxBytes: 64 * 2 ** 20 };

/** A call's position in a `CallOrderBuffer`. Only `call` is for the buffer's user. */
export interface OrderedCall {
  readonly call: RecordedCall;
  state: "pending" | "complete" | "overtaken" | "emitted";
  byteCount: number;
  previous: OrderedCall | undefined;
  next: OrderedCall | undefined;
}

/**
 * Emits each call once, in the order of `add`. When a limit is exceeded, later calls overtake the oldest
 * incomplete call, which is then emitted when it completes. The user bounds the number of incomplete calls.
 */
export class CallOrderBuffer {
  private readonly emitCall: (call: RecordedCall) => void;
  private readonly limits: CallOrderLimits;
  private readonly queue = new LinkedQueue<OrderedCall>();
  private readonly overtaken = new Set<OrderedCall>();
  private byteCount = 0;

  constructor(emitCall: (call: RecordedCall) => void, limits = DEFAULT_LIMITS) {
    this.emitCall = emitCall;
    this.limits = limits;
  }

  /** Reserves the position of `call`, whose outcome is not yet known. */
  add(call: RecordedCall): OrderedCall {
    const byteCount = call.args.length;
    const entry: OrderedCall = { call, state: "pending", byteCount, previous: undefined, next: undefined };
    this.queue.push(entry);
    this.byteCount += byteCount;
    this.emitReadyCalls();
    return entry;
  }

  /** Signals that `entry.call` has its final outcome. Does nothing for a call that is already complete. */
  complete(entry: OrderedCall): void {
    if (entry.state === "overtaken") {
      this.overtaken.delete(entry);
      this.emitEntry(entry);
    } else if (entry.state === "pending") {
      const resultBytes = entry.call.result?.length ?? 0;
      entry.state = "complete";
      entry.byteCount += resultBytes;
      this.byteCount += resultBytes;
      this.emitReadyCalls();
    }
  }

  /** Emits every remaining call, with the outcome that it has now. */
  flush(): void {
    for (const entry of this.overtaken) this.complete(entry);
    while (this.queue.first) this.complete(this.queue.first);
  }

  private emitReadyCalls(): void {
    const { queue, limits } = this;
    for (let entry = queue.first; entry; entry = queue.first) {
      const isComplete = entry.state === "complete";
      if (!isComplete && queue.size <= limits.maxCallCount && this.byteCount <= limits.maxBytes) return;
      queue.remove(entry);
      this.byteCount -= entry.byteCount;
      if (isComplete) {
        this.emitEntry(entry);
      } else {
        entry.state = "overtaken";
        this.overtaken.add(entry);
      }
    }
  }

  private emitEntry(entry: OrderedCall): void {
    entry.state = "emitted";
    this.emitCall(entry.call);
  }
}
