import { getMonotonicMs } from "../../util/clock.ts";
import type { Authenticator } from "../common/authenticator.ts";
import { BufferPool } from "../common/buffer-pool.ts";
import { checkServiceChannel } from "../common/channels.ts";
import type { Deadlines } from "../common/deadlines.ts";
import type { RpcErrorCode } from "../common/errors.ts";
import type { Events } from "../common/events.ts";
import type { Limits } from "../common/limits.ts";
import type { Operation, Operations } from "../common/operations.ts";
import { OutcomeTable } from "../common/outcomes.ts";
import type { RuntimeDependencies } from "../common/runtime-dependencies.ts";
import type { IncomingCall, Intake, Peer, Slice, Source } from "../common/transport.ts";
import { NodeUsage } from "../common/usage.ts";
import type { CallTap } from "./call-tap.ts";
import { Dispatcher } from "./dispatcher.ts";
import type { Routine, ServerHandle } from "./handle.ts";
import { icssvr_handle_get } from "./icssvr.ts";
import { LoadTracker } from "./load-tracker.ts";
import { ReceiveQueue } from "./receive-queue.ts";
import { Registry } from "./registry.ts";
import { HandlerWatchdog } from "./watchdog.ts";

/** Observes the received calls of a node. Only an exception from `routine.start` may propagate. */
export interface ServerTracer {
  /** Returns `routine.start(handle)`. Not called for a call that is rejected or dropped. */
  startRoutine(handle: ServerHandle, routine: Routine): unknown;
  endServerCall(handle: ServerHandle, code: RpcErrorCode | undefined): void;
  /** Called instead of `endServerCall` for a call that has no handle. */
  recordRejection(operation: Operation, peer: Peer, code: RpcErrorCode): void;
}

/**
 * The server side of a node. A call passes through these modules in order:
 *
 * 1. `receive-queue.ts` admits the call, and queues it if it cannot start immediately.
 * 2. `dispatcher.ts` selects the next call to start.
 * 3. `daemons.ts` runs the call's routine.
 * 4. `handlers.ts` decodes the arguments, calls the handler and encodes the result.
 * 5. `handle.ts` sends the reply and releases the buffers.
 * 6. `ReceiveQueue.releaseCall` removes the call.
 *
 * `load-tracker.ts` updates the load counters at each step.
 */
export class ServerRuntime {
  readonly limits: Limits;
  readonly deadlines: Deadlines;
  readonly events: Events;
  readonly buffers: BufferPool;
  readonly dispatcher: Dispatcher;
  readonly usage: NodeUsage;
  readonly load: LoadTracker;
  readonly watchdog = new HandlerWatchdog(this);
  readonly registry = new Registry();
  readonly outcomes = new OutcomeTable("server");
  readonly receiveQueues = new Set<ReceiveQueue>();
  readonly throttledQueues = new Set<ReceiveQueue>();
  callTap: CallTap | undefined = undefined;
  tracer: ServerTracer | undefined = undefined;
  authenticator: Authenticator | undefined = undefined;
  private readonly operations: Operations;

  constructor({ limits, deadlines, events, operations }: RuntimeDependencies) {
    this.limits = limits;
    this.deadlines = deadlines;
    this.events = events;
    this.operations = operations;
    this.buffers = new BufferPool(limits.idleLowWater, limits.idleHighWater);
    this.usage = new NodeUsage(limits, () => this.watchdog.start());
    this.load = new LoadTracker(this.usage);
    this.dispatcher = new Dispatcher(limits, this.load);
  }

  /** Creates the receive queue of a new connection or datagram listener. */
  acceptSource(source: Source): Intake {
    const queue = new ReceiveQueue(this, source);
    // Deferred, because `source.throttle` must not be called before `acceptSource` has returned.
    if (source.channel !== undefined) queueMicrotask(() => queue.updateThrottle());
    return queue;
  }

  /** Looks up the routine for a received call, and counts the call in the statistics. */
  createHandle(queue: ReceiveQueue, call: IncomingCall, body: Slice): ServerHandle {
    const registration = this.registry.find(call.program, call.version);
    const operation = this.operations.find(registration.service, call.procedure);
    // Checked here, so that no transport can omit it. A built-in service relies on the security of ICS instead.
    const authenticator = registration.isBuiltIn ? undefined : this.authenticator;
    const routine =
      call.rejection ??
      authenticator?.findRejection(call, body) ??
      registration.getRoutine(call.procedure, call.peer);
    const handle = icssvr_handle_get(this, queue, call, operation, routine, body);
    const counters = this.operations.getCounters(operation, handle.channel);
    if (handle.oneway) counters.messagesReceived++;
    else counters.rpcsReceived++;
    if (this.callTap && !call.isControl) handle.onOutcome = this.callTap(call, body, queue.source);
    return handle;
  }

  /** Counts a finished call, and emits `call`. Only the first outcome of a handle is recorded. */
  recordOutcome(handle: ServerHandle, code: RpcErrorCode | undefined): void {
    if (handle.isRecorded) return;
    handle.isRecorded = true;
    this.tracer?.endServerCall(handle, code);
    const isTimed = !Number.isNaN(handle.receivedAt);
    const durationMs = isTimed ? getMonotonicMs() - handle.receivedAt : 0;
    this.outcomes.addCall(handle.operation, handle.oneway, code, durationMs);
    if (isTimed && this.events.hasCallListener)
      this.events.reportCall("server", handle, handle.peer, code, durationMs);
  }

  /** Like `recordOutcome`, for a call that has no handle. */
  recordRejection(operation: Operation, peer: Peer, code: RpcErrorCode): void {
    const { oneway } = operation;
    this.tracer?.recordRejection(operation, peer, code);
    this.outcomes.addCall(operation, oneway, code, 0);
    this.events.reportCall("server", { operation, oneway }, peer, code, 0);
  }

  /** Records the calls that `close()` has stopped waiting for, since their routines may never finish. */
  recordAbandonedCalls(): void {
    const unanswered = [...this.receiveQueues].flatMap((queue) => queue.getUnansweredHandles());
    for (const handle of [...this.getRunningHandles(), ...unanswered])
      this.recordOutcome(handle, handle.abortCode ?? "CLOSED");
  }

  /** Returns the name of a limit that currently delays calls, if there is one. */
  findBlockingLimit(): keyof Limits | undefined {
    const { dispatcher, usage } = this;
    const channel = dispatcher.channels.find(
      (each) => each?.firstQueue && !dispatcher.daemons.isAvailableTo(each),
    );
    if (channel) return channel.priority === 0 ? "maxDaemons" : "reservedDaemons";
    for (const queue of this.throttledQueues) {
      if (usage.isAtCapacity(queue.priority)) return usage.findCapacityLimit(queue.priority);
    }
    return usage.waiters.values().next().value?.exceededLimit;
  }

  getRunningHandles(): ServerHandle[] {
    return this.dispatcher.daemons.awaiting.toArray().map((daemon) => daemon.handle as ServerHandle);
  }

  /** Stops or resumes a service channel. A stopped channel is throttled regardless of its load. */
  setChannelStopped(channel: number, isStopped: boolean): void {
    this.dispatcher.getChannel(checkServiceChannel(channel)).isStopped = isStopped;
    this.dispatcher.dispatchQueuedCalls();
    for (const queue of this.receiveQueues) queue.updateThrottle();
  }

  /** Resolves when every receive queue that currently has `priority` is idle. */
  async waitUntilDrained(priority: number): Promise<void> {
    await Promise.all(
      [...this.receiveQueues]
        .filter((each) => each.priority === priority)
        .map((each) => each.waitUntilIdle()),
    );
  }
}
