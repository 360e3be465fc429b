import { getMonotonicMs } from "../../util/clock.ts";
import { ICS_MAX_PRIORITY } from "../common/channels.ts";
import type { Limits } from "../common/limits.ts";
import { ChannelState } from "./channel-state.ts";
import { Daemons } from "./daemons.ts";
import type { ServerHandle } from "./handle.ts";
import type { LoadTracker } from "./load-tracker.ts";
import type { ReceiveQueue } from "./receive-queue.ts";

/** How long one channel may start handlers before it yields, so that the event loop reads other channels. */
const TIME_SLICE_MS = 1;
/** The number of calls started between clock reads. A read for each call measurably lowers throughput. */
const CLOCK_CHECK_INTERVAL = 8;

/** Assigns daemons to queued calls: higher priorities first, then the service channels in round-robin order. */
export class Dispatcher {
  readonly daemons: Daemons;
  /** Indexed by channel number. */
  readonly channels: (ChannelState | undefined)[] = [];
  private readonly load: LoadTracker;
  private readonly serviceChannels: ChannelState[] = [];
  private leaseExpiresAt = Infinity;
  private roundRobinIndex = 0;
  private isDispatching = false;

  constructor(limits: Limits, load: LoadTracker) {
    this.load = load;
    this.daemons = new Daemons(limits, () => this.dispatchQueuedCalls());
  }

  get queuedCallCount(): number {
    return this.load.queuedCallCount;
  }

  /**
   * True if the node's membership lease has expired. Reads the clock, because a process that was suspended
   * may receive calls before its lease timer fires.
   */
  get isLeaseExpired(): boolean {
    return this.leaseExpiresAt !== Infinity && getMonotonicMs() >= this.leaseExpiresAt;
  }

  /** Prevents handlers from starting after `expiresAt`, a time on the scale of `getMonotonicMs()`. */
  setLeaseExpiry(expiresAt: number): void {
    this.leaseExpiresAt = expiresAt;
    this.dispatchQueuedCalls();
  }

  getChannel(number: number): ChannelState {
    let channel = this.channels[number];
    if (!channel) {
      channel = new ChannelState(number);
      this.channels[number] = channel;
      if (channel.priority === 0) this.serviceChannels.push(channel);
    }
    return channel;
  }

  canStartCall(channel: ChannelState): boolean {
    return (
      !channel.isStopped &&
      !channel.isTimeSliceExpired &&
      channel.blockedDisconnectedCount === 0 &&
      this.daemons.isAvailableTo(channel) &&
      !this.isLeaseExpired
    );
  }

  /** Runs a call on a daemon. `canStartCall(channel)` must be true. */
  startCall(handle: ServerHandle, channel: ChannelState): void {
    if (++channel.startCount === CLOCK_CHECK_INTERVAL) this.checkTimeSlice(channel);
    this.daemons.runCall(handle, channel);
  }

  /** Starts queued calls until no channel can start another. */
  dispatchQueuedCalls(): void {
    if (this.queuedCallCount === 0 || this.isDispatching) return;
    this.isDispatching = true;
    for (let queue = this.findNextQueue(); queue; queue = this.findNextQueue()) queue.dispatchNextCall();
    this.isDispatching = false;
  }

  private checkTimeSlice(channel: ChannelState): void {
    channel.startCount = 0;
    if (channel.timeSliceEndsAt !== undefined) {
      channel.isTimeSliceExpired = getMonotonicMs() >= channel.timeSliceEndsAt;
      return;
    }
    channel.timeSliceEndsAt = getMonotonicMs() + TIME_SLICE_MS;
    setImmediate(() => {
      channel.timeSliceEndsAt = undefined;
      channel.isTimeSliceExpired = false;
      this.dispatchQueuedCalls();
    });
  }

  private findNextQueue(): ReceiveQueue | undefined {
    for (let priority = ICS_MAX_PRIORITY; priority > 0; priority--) {
      const channel = this.channels[priority];
      if (channel?.firstQueue && this.canStartCall(channel)) return channel.firstQueue;
    }
    for (let attempt = 0; attempt < this.serviceChannels.length; attempt++) {
      this.roundRobinIndex = (this.roundRobinIndex + 1) % this.serviceChannels.length;
      const channel = this.serviceChannels[this.roundRobinIndex];
      if (channel.firstQueue && this.canStartCall(channel)) return channel.firstQueue;
    }
    return undefined;
  }
}
