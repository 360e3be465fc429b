import { getMonotonicMs } from "../../util/clock.ts";
import { ConditionVariable } from "../../util/condition-variable.ts";
import { IdTable } from "../../util/id-table.ts";
import { LinkedQueue } from "../../util/linked-queue.ts";
import { ics_default_chan } from "../common/channels.ts";
import { createNotRunFailure, type Failure } from "../common/errors.ts";
import type { Limits } from "../common/limits.ts";
import type { IncomingCall, Intake, Slice, Source } from "../common/transport.ts";
import type { CapacityWaiter, Load, ReplyPath } from "../common/usage.ts";
import type { ChannelState } from "./channel-state.ts";
import { QUEUED, RELEASED, type ServerHandle } from "./handle.ts";
import type { ServerRuntime } from "./runtime.ts";
import { type SenderState, shouldThrottle } from "./throttle.ts";

const DISCONNECTED_REASON = "the client disconnected";

/** Tracks the calls of one connection or datagram listener, from receipt to release, and starts them in order. */
export class ReceiveQueue implements Intake, SenderState, CapacityWaiter, ReplyPath {
  readonly source: Source;
  // `LoadTracker` updates the next four fields.
  readonly queued: Load = { callCount: 0, bytes: 0 };
  queuedMessageCount = 0;
  activeCallCount = 0;
  pendingReplyCount = 0;
  hasAcceptedOverLimit = false;
  /** The limit that prevents the first queued call from starting. */
  exceededLimit: keyof Limits | undefined;
  previous: ReceiveQueue | undefined;
  next: ReceiveQueue | undefined;
  private readonly server: ServerRuntime;
  private readonly calls = new LinkedQueue<ServerHandle>();
  /** The RPCs that were still unanswered when `receive` returned, by call id. */
  private readonly unansweredCalls = new IdTable<ServerHandle>();
  private readonly idleCondition = new ConditionVariable();
  /** The channel of the most recently received call. */
  private channel: ChannelState;
  /** The channel's `readyQueue` or `disconnectedQueue`, while this queue is a member of it. */
  private scheduledIn: LinkedQueue<ReceiveQueue> | undefined;
  /** The channel whose `blockedDisconnectedCount` includes this queue. */
  private blockedChannel: ChannelState | undefined;
  private throttledChannel: ChannelState | undefined;
  /** Set when the sender disconnects: whether its queued RPCs are dropped or still run. */
  private disconnectPolicy: "drop" | "run" | undefined;
  private isDraining = false;
  private hasEnded = false;

  constructor(server: ServerRuntime, source: Source) {
    this.server = server;
    this.source = source;
    this.channel = server.dispatcher.getChannel(source.channel ?? ics_default_chan);
    server.receiveQueues.add(this);
  }

  get priority(): number {
    return this.channel.priority;
  }

  get isCongested(): boolean {
    return this.source.isCongested;
  }

  get awaitsReplies(): boolean {
    return this.source.awaitsReplies === true;
  }

  get isThrottled(): boolean {
    return this.throttledChannel !== undefined;
  }

  get hasUnwrittenReplies(): boolean {
    return this.source.hasUnwrittenReplies === true;
  }

  get isStarved(): boolean {
    return this.pendingReplyCount === 0 && !this.hasUnwrittenReplies;
  }

  get hasOtherCalls(): boolean {
    return this.activeCallCount > 1 || this.unansweredCalls.size > 1;
  }

  get isIdle(): boolean {
    return this.activeCallCount === 0 && this.unansweredCalls.size === 0;
  }

  /** Admits a call, and then rejects it, queues it or starts it. */
  receive(call: IncomingCall, body: Slice): void {
    const { server, source } = this;
    const handle = server.createHandle(this, call, body);
    if (handle.channel !== this.channel.number) this.channel = server.dispatcher.getChannel(handle.channel);
    const { channel } = this;
    const isAtCapacity =
      (channel.priority > 0 || this.awaitsReplies) && server.usage.isAtCapacity(channel.priority);
    const isBusy = isAtCapacity && channel.priority > 0 && !handle.oneway;
    this.hasAcceptedOverLimit = isAtCapacity && (this.hasAcceptedOverLimit || !isBusy);
    server.load.addCall(handle);
    if (this.disconnectPolicy) handle.abort("NODE_DOWN", DISCONNECTED_REASON);
    if (isBusy) {
      this.rejectCall(handle, "BUSY");
    } else if (
      (this.disconnectPolicy === "drop" && !handle.nosignal) ||
      (this.isDraining && !handle.oneway)
    ) {
      this.rejectCall(handle, "CLOSED");
    } else if (
      this.calls.first ||
      channel.firstQueue ||
      source.isCongested ||
      !server.dispatcher.canStartCall(channel)
    ) {
      this.enqueueCall(handle, channel);
      if (channel.isTimeSliceExpired) source.yieldToEventLoop?.();
    } else if (this.waitForCapacity(handle)) {
      this.enqueueCall(handle, channel);
    } else {
      this.startCall(handle, channel);
    }
    if (!handle.isClosed) handle.retainArgs();
    if (!handle.isAnswered) {
      handle.isTracked = true;
      this.unansweredCalls.set(handle.id, handle);
    }
    if (this.activeCallCount > 0 || isBusy) this.updateThrottle();
  }

  /** Starts the first queued call. The dispatcher calls this method when a daemon is available. */
  dispatchNextCall(): void {
    // A disconnected queue keeps its position, so that two connections of one sender run in order.
    if (!this.disconnectPolicy || this.source.isCongested) this.unscheduleQueue();
    if (this.source.isCongested) return;
    const handle = this.calls.first as ServerHandle;
    const isExpired = handle.deadline !== Infinity && handle.deadline <= getMonotonicMs();
    if (!isExpired && this.waitForCapacity(handle)) return;
    const channel = this.dequeueCall(handle);
    if (this.calls.first?.channel !== channel.number) this.unscheduleQueue();
    this.scheduleQueue();
    if (isExpired) this.rejectCall(handle, "TIMEOUT");
    else this.startCall(handle, channel);
    this.updateThrottle();
  }

  private startCall(handle: ServerHandle, channel: ChannelState): void {
    this.source.dequeued?.(handle.bytes, handle.isAnswered);
    if ("start" in handle.routine) {
      if (!handle.oneway) this.server.load.reserveReply(handle);
      this.server.dispatcher.startCall(handle, channel);
    } else {
      handle.sendFailure(handle.routine);
      handle.close();
    }
  }

  private rejectCall(handle: ServerHandle, code: Failure["code"]): void {
    this.source.dequeued?.(handle.bytes, false);
    handle.sendFailure(createNotRunFailure(code));
    handle.close();
  }

  /**
   * Removes a call that has no daemon and no buffers from the load counters, and also from `unansweredCalls`
   * if it is closed. A relayed call gets here twice: when it is sent, and when it is answered.
   */
  releaseCall(handle: ServerHandle): void {
    if (handle.phase !== RELEASED) {
      const { load, usage, throttledQueues } = this.server;
      const wasAtCapacity = throttledQueues.size > 0 && usage.isAtCapacity(handle.priority);
      load.removeCall(handle);
      if (wasAtCapacity && !usage.isAtCapacity(handle.priority)) {
        for (const queue of [...throttledQueues]) queue.updateThrottle();
      }
      if (this.throttledChannel) this.updateThrottle();
    }
    if (!handle.isClosed) return;
    if (handle.isTracked && this.unansweredCalls.get(handle.id) === handle)
      this.unansweredCalls.take(handle.id);
    this.notifyIfIdle();
  }

  signal(id: number, name: string): void {
    this.unansweredCalls.get(id)?.deliverSignal(name);
  }

  cancel(id: number): void {
    const handle = this.unansweredCalls.get(id);
    if (handle && !this.dropIfQueued(handle, "CANCELLED"))
      handle.abort("CANCELLED", "the client cancelled the call");
  }

  resume(): void {
    this.scheduleQueue();
    this.server.dispatcher.dispatchQueuedCalls();
    this.updateThrottle();
  }

  abortCalls(queuedRpcs: "drop" | "run"): void {
    this.disconnectPolicy = queuedRpcs;
    if (queuedRpcs === "drop")
      for (const handle of this.calls.toArray()) this.dropIfQueued(handle, "NODE_DOWN");
    for (const [, handle] of this.unansweredCalls.entries()) handle.abort("NODE_DOWN", DISCONNECTED_REASON);
    this.unscheduleQueue();
    this.stopWaiting();
    this.resume();
  }

  retry(): void {
    if (!this.exceededLimit) return;
    const exceededLimit = this.findExceededLimit(this.calls.first as ServerHandle);
    if (exceededLimit === this.exceededLimit) {
      this.server.usage.addWaiter(this);
    } else {
      this.stopWaiting();
      this.resume();
    }
  }

  /** Discards all queued calls, and returns the number of one-way messages among them. */
  discardQueuedCalls(): number {
    const messageCount = this.queuedMessageCount;
    for (const handle of this.calls.toArray()) {
      this.dequeueCall(handle);
      this.server.recordOutcome(handle, "CLOSED");
      handle.close();
    }
    this.source.onDiscarded?.(messageCount);
    return messageCount;
  }

  getUnansweredHandles(): ServerHandle[] {
    return Array.from(this.unansweredCalls.entries(), ([, handle]) => handle);
  }

  rejectNewRpcs(): void {
    this.isDraining = true;
  }

  waitUntilIdle(): Promise<void> {
    return this.idleCondition.waitUntil(() => this.isIdle);
  }

  end(): void {
    this.hasEnded = true;
    this.updateThrottle();
    this.notifyIfIdle();
  }

  /** Throttles or resumes the source if the result of the throttling policy has changed. */
  updateThrottle(): void {
    const { server, channel, throttledChannel } = this;
    const isThrottled =
      !this.hasEnded &&
      ((channel.isStopped && !this.awaitsReplies) ||
        shouldThrottle(this, server.usage.isAtCapacity(channel.priority), server.limits));
    if (isThrottled === (throttledChannel !== undefined)) return;
    this.throttledChannel = isThrottled ? channel : undefined;
    if (throttledChannel) {
      throttledChannel.throttleStopwatch.stop();
      server.throttledQueues.delete(this);
    } else {
      channel.throttleStopwatch.start();
      server.throttledQueues.add(this);
      server.watchdog.start();
    }
    this.source.throttle(isThrottled);
  }

  private findExceededLimit(handle: ServerHandle): keyof Limits | undefined {
    const { routine } = handle;
    // A rejected call needs no capacity: its arguments are not decoded, and its error reply is small.
    if (!("start" in routine)) return undefined;
    return this.server.usage.findExceededLimit(handle, this) ?? routine.findExceededLimit?.(handle);
  }

  /** Returns true if starting `handle` would exceed a limit. The queue is then unscheduled until `retry`. */
  private waitForCapacity(handle: ServerHandle): boolean {
    this.exceededLimit = this.findExceededLimit(handle);
    if (!this.exceededLimit) return false;
    this.unscheduleQueue();
    // Block the channel, so that the sender's next connection cannot overtake this call. A sender whose
    // calls wait on `maxUnwrittenBytes` has only half-closed its connection, and has not reconnected.
    if (this.disconnectPolicy && this.exceededLimit !== "maxUnwrittenBytes") {
      this.blockedChannel = this.server.dispatcher.getChannel(handle.channel);
      this.blockedChannel.blockedDisconnectedCount++;
    }
    this.server.usage.addWaiter(this);
    return true;
  }

  private stopWaiting(): void {
    if (!this.exceededLimit) return;
    if (this.blockedChannel) this.blockedChannel.blockedDisconnectedCount--;
    this.exceededLimit = this.blockedChannel = undefined;
    this.server.usage.removeWaiter(this);
  }

  private dropIfQueued(handle: ServerHandle, code: Failure["code"]): boolean {
    if (handle.phase !== QUEUED || handle.nosignal) return false;
    this.dequeueCall(handle);
    this.source.dequeued?.(handle.bytes, false);
    this.server.recordOutcome(handle, code);
    handle.close();
    return true;
  }

  private enqueueCall(handle: ServerHandle, channel: ChannelState): void {
    this.calls.push(handle);
    this.server.load.updateQueued(handle, channel, 1);
    this.server.watchdog.start();
    this.scheduleQueue();
  }

  private dequeueCall(handle: ServerHandle): ChannelState {
    const channel = this.server.dispatcher.getChannel(handle.channel);
    this.calls.remove(handle);
    this.server.load.updateQueued(handle, channel, -1);
    if (!this.calls.first) {
      this.unscheduleQueue();
      this.stopWaiting();
    }
    return channel;
  }

  private scheduleQueue(): void {
    if (this.scheduledIn || this.exceededLimit || !this.calls.first || this.source.isCongested) return;
    const channel = this.server.dispatcher.getChannel(this.calls.first.channel);
    this.scheduledIn = this.disconnectPolicy ? channel.disconnectedQueue : channel.readyQueue;
    this.scheduledIn.push(this);
  }

  private unscheduleQueue(): void {
    this.scheduledIn?.remove(this);
    this.scheduledIn = undefined;
  }

  private notifyIfIdle(): void {
    if (!this.isIdle) return;
    if (this.hasEnded) this.server.receiveQueues.delete(this);
    this.idleCondition.notifyAll();
  }
}
