import { LinkedQueue } from "../../util/linked-queue.ts";
import { Stopwatch } from "../../util/stopwatch.ts";
import { getChannelPriority } from "../common/channels.ts";
import type { Load } from "../common/usage.ts";
import type { ReceiveQueue } from "./receive-queue.ts";

/** The server's scheduling state for one channel, shared by all connections that use the channel. */
export class ChannelState {
  readonly number: number;
  readonly priority: number;
  /** The receive queues whose first call waits for a daemon, in round-robin order. */
  readonly readyQueue = new LinkedQueue<ReceiveQueue>();
  /**
   * The receive queues of disconnected senders. They are dispatched before `readyQueue`, so that a sender
   * that reconnects cannot overtake its own earlier calls.
   */
  readonly disconnectedQueue = new LinkedQueue<ReceiveQueue>();
  /** The disconnected receive queues that wait for capacity. No call starts on the channel until it is 0. */
  blockedDisconnectedCount = 0;
  /** The calls that wait for a daemon. Updated by `LoadTracker`. */
  readonly queued: Load = { callCount: 0, bytes: 0 };
  /** Runs while at least one sender is throttled on this channel. */
  readonly throttleStopwatch = new Stopwatch();
  /** True between `node.throttle(channel)` and `node.resume(channel)`. */
  isStopped = false;
  /** True if the channel has used its time slice in this event-loop iteration. */
  isTimeSliceExpired = false;
  timeSliceEndsAt: number | undefined = undefined;
  /** The calls started since the dispatcher last checked the time slice. */
  startCount = 0;
  /** The daemons that run this channel's calls. */
  runningCount = 0;
  /** The part of `runningCount` that was started beyond `maxDaemons`. */
  reservedCount = 0;

  constructor(number: number) {
    this.number = number;
    this.priority = getChannelPriority(number);
  }

  /** The receive queue to dispatch from next. */
  get firstQueue(): ReceiveQueue | undefined {
    return this.disconnectedQueue.first ?? this.readyQueue.first;
  }
}
