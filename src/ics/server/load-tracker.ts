import type { NodeUsage } from "../common/usage.ts";
import type { ChannelState } from "./channel-state.ts";
import { ADMITTED, QUEUED, RELEASED, type ServerHandle } from "./handle.ts";

/**
 * Updates the server's load counters: those of a call's receive queue, of its channel and of the node.
 * The methods are in the order in which a call reaches them.
 */
export class LoadTracker {
  /** The calls that wait for a daemon, on all channels. */
  queuedCallCount = 0;
  private readonly usage: NodeUsage;

  constructor(usage: NodeUsage) {
    this.usage = usage;
  }

  /** Counts a received call against `maxHandles` and `maxHeldBytes`, until `removeCall`. */
  addCall(handle: ServerHandle): void {
    handle.queue.activeCallCount++;
    this.usage.addCall(handle);
  }

  /** Counts a call against `maxQueuedCalls` and `maxQueuedBytes` (`delta` 1), or reverses that (`delta` -1). */
  updateQueued(handle: ServerHandle, channel: ChannelState, delta: 1 | -1): void {
    const { queue, bytes } = handle;
    handle.phase = delta > 0 ? QUEUED : ADMITTED;
    if (handle.oneway) queue.queuedMessageCount += delta;
    queue.queued.callCount += delta;
    queue.queued.bytes += delta * bytes;
    channel.queued.callCount += delta;
    channel.queued.bytes += delta * bytes;
    this.queuedCallCount += delta;
  }

  /** Counts the estimated reply of a starting RPC against `maxUnwrittenBytes`, until `releaseReply`. */
  reserveReply(handle: ServerHandle): void {
    handle.replyEstimate = this.usage.reserveReply(handle);
    handle.queue.pendingReplyCount++;
  }

  /** Counts the heap size of a call's decoded arguments against `maxDecodedBytes`, until `removeCall`. */
  addDecodedBytes(handle: ServerHandle, heapBytes: number): void {
    if (handle.phase === RELEASED) return;
    handle.decodedBytes += heapBytes;
    this.usage.addDecodedBytes(handle, heapBytes);
  }

  /** Reverses `reserveReply`, if it was called. `resultBytes` is undefined if no result was sent. */
  releaseReply(handle: ServerHandle, resultBytes: number | undefined): void {
    if (!handle.replyEstimate) return;
    this.usage.releaseReply(handle.replyEstimate, resultBytes);
    handle.replyEstimate = undefined;
    handle.queue.pendingReplyCount--;
  }

  /** Reverses `addCall` and `addDecodedBytes`. */
  removeCall(handle: ServerHandle): void {
    handle.phase = RELEASED;
    handle.queue.activeCallCount--;
    this.usage.removeCall(handle, handle.decodedBytes);
  }
}
