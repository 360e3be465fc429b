import { getArrivalMs, getMonotonicMs } from "../../util/clock.ts";
import { ConditionVariable } from "../../util/condition-variable.ts";
import { Stopwatch } from "../../util/stopwatch.ts";
import { BufferPool } from "../common/buffer-pool.ts";
import type { Deadlines } from "../common/deadlines.ts";
import type { Events } from "../common/events.ts";
import type { Limits } from "../common/limits.ts";
import type { Operations } from "../common/operations.ts";
import { OutcomeTable } from "../common/outcomes.ts";
import type { RuntimeDependencies } from "../common/runtime-dependencies.ts";
import type { Transport, TransportContext } from "../common/transport.ts";
import type { ClientHandle } from "./handle.ts";
import type { SendQueueStats } from "./remote.ts";
import { RemoteTable } from "./remote-table.ts";

interface AbortSubscription {
  readonly handles: Set<ClientHandle>;
  readonly onAbort: () => void;
}

/** Observes the outgoing calls of a node, in the caller's async context at their start. Must not throw. */
export interface ClientTracer {
  startClientCall(handle: ClientHandle): void;
  endClientCall(handle: ClientHandle): void;
}

/** The client side of a node: the state that all outgoing calls share. */
export class ClientRuntime {
  readonly limits: Limits;
  readonly deadlines: Deadlines;
  readonly events: Events;
  readonly operations: Operations;
  readonly buffers: BufferPool;
  readonly remotes: RemoteTable;
  readonly outcomes = new OutcomeTable("client");
  /** Indexed by channel number. */
  readonly sendQueueStats: (SendQueueStats | undefined)[] = [];
  tracer: ClientTracer | undefined = undefined;
  /** In the `closing` state, only handlers may start calls. */
  state: "open" | "closing" | "closed" = "open";
  /** The number of calls that were passed to `icscli_send` and have not settled. */
  pendingCallCount = 0;
  /** The number of pending calls that were made outside any handler. */
  rootCallCount = 0;
  /** The number of pending calls that have released their buffers. */
  unbufferedCallCount = 0;
  /** Notified when a call finishes and `rootCallCount` is zero. */
  readonly callsFinished = new ConditionVariable();
  /** One listener per signal, because Node warns above ten listeners and adds each in linear time. */
  private readonly abortSubscriptions = new Map<AbortSignal, AbortSubscription>();

  constructor(
    { limits, deadlines, events, operations }: RuntimeDependencies,
    context: TransportContext,
    transports: Readonly<Record<string, Transport>>,
  ) {
    this.limits = limits;
    this.deadlines = deadlines;
    this.events = events;
    this.operations = operations;
    this.buffers = new BufferPool(0, limits.idleHighWater);
    this.remotes = new RemoteTable(context, this, transports);
  }

  beginCall(handle: ClientHandle): void {
    if (handle.isInternal) return;
    this.tracer?.startClientCall(handle);
    this.pendingCallCount++;
    if (!handle.scope?.handler) this.rootCallCount++;
    if (handle.abortSignal) this.subscribeToAbort(handle.abortSignal).handles.add(handle);
  }

  finishCall(handle: ClientHandle): void {
    if (handle.isInternal) return;
    this.recordOutcome(handle);
    this.tracer?.endClientCall(handle);
    this.pendingCallCount--;
    if (!handle.scope?.handler) this.rootCallCount--;
    if (handle.abortSignal) this.unsubscribeFromAbort(handle.abortSignal, handle);
    if (this.rootCallCount === 0) this.callsFinished.notifyAll();
  }

  getSendQueueStats(channel: number): SendQueueStats {
    this.sendQueueStats[channel] ??= { callCount: 0, byteCount: 0, waitTime: new Stopwatch() };
    return this.sendQueueStats[channel];
  }

  recordSent(handle: ClientHandle): void {
    const counters = this.operations.getCounters(handle.operation, handle.channel);
    if (handle.oneway) counters.messagesSent++;
    else counters.rpcsSent++;
  }

  private recordOutcome(handle: ClientHandle): void {
    const { startedAt, error, oneway } = handle;
    const code = error?.code;
    const durationMs = Number.isNaN(startedAt)
      ? 0
      : (error || oneway ? getMonotonicMs() : getArrivalMs()) - startedAt;
    this.outcomes.addCall(handle.operation, oneway, code, durationMs);
    if (!this.events.hasCallListener) return;
    const destination = handle.currentDestination ?? handle.destination;
    const peer = destination.getPeer?.() ?? { address: destination.title };
    this.events.reportCall("client", handle, peer, code, durationMs);
  }

  private subscribeToAbort(signal: AbortSignal): AbortSubscription {
    let subscription = this.abortSubscriptions.get(signal);
    if (!subscription) {
      const handles = new Set<ClientHandle>();
      const onAbort = (): void => {
        for (const handle of handles) handle.handleAbort(signal.reason);
      };
      signal.addEventListener("abort", onAbort);
      subscription = { handles, onAbort };
      this.abortSubscriptions.set(signal, subscription);
    }
    return subscription;
  }

  private unsubscribeFromAbort(signal: AbortSignal, handle: ClientHandle): void {
    const subscription = this.abortSubscriptions.get(signal) as AbortSubscription;
    subscription.handles.delete(handle);
    if (subscription.handles.size > 0) return;
    signal.removeEventListener("abort", subscription.onAbort);
    this.abortSubscriptions.delete(signal);
  }
}
