/** The throttling policy, as a pure function. */
import type { Limits } from "../common/limits.ts";
import type { Load } from "../common/usage.ts";

/** The state of one sender on one channel. */
export interface SenderState {
  readonly priority: number;
  /** The sender's calls that wait for a daemon. */
  readonly queued: Load;
  /** The number of one-way messages in `queued`. */
  readonly queuedMessageCount: number;
  /** True if a call from this sender was accepted while `maxHandles` or `maxHeldBytes` was reached. */
  readonly hasAcceptedOverLimit: boolean;
  /** The number of the sender's calls that are queued or running. */
  readonly activeCallCount: number;
  /** True if the sender is not reading its replies. */
  readonly isCongested: boolean;
  readonly isThrottled: boolean;
  /** True if throttling would also delay replies that this node awaits. */
  readonly awaitsReplies?: boolean;
}

/** Returns true if `sender` must be throttled. `isAtCapacity` is `NodeUsage.isAtCapacity` for its priority. */
export function shouldThrottle(sender: SenderState, isAtCapacity: boolean, limits: Limits): boolean {
  if (sender.awaitsReplies) return isAtCapacity && sender.hasAcceptedOverLimit && sender.activeCallCount > 0;
  // Hysteresis: resuming at half the limit avoids a throttle and a resume for every call.
  const limitFraction = sender.isThrottled ? 0.5 : 1;
  const { callCount, bytes } = sender.queued;
  const hasBacklog =
    callCount >= limits.maxQueuedCalls * limitFraction || bytes >= limits.maxQueuedBytes * limitFraction;
  // A sender with no active calls uses no capacity, so throttling it would release none.
  if (sender.priority === 0) return hasBacklog || (isAtCapacity && sender.activeCallCount > 0);
  // Above priority 0, excess RPCs are rejected with BUSY instead. Throttling is still needed for one-way
  // messages, which have no reply, and for a sender that does not read its replies.
  if (sender.isCongested) return hasBacklog || isAtCapacity;
  return (
    isAtCapacity &&
    (sender.queuedMessageCount > 0 || (sender.hasAcceptedOverLimit && sender.activeCallCount > 0))
  );
}
