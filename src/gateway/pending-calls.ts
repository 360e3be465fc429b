import { type ClientHandle, SENT, SETTLED } from "../ics/client/handle.ts";
import { formatLimit } from "../ics/common/limits.ts";
import type { Operation } from "../ics/common/operations.ts";
import type { Ics } from "../ics/engine.ts";
import { getMonotonicMs } from "../util/clock.ts";
import type { DeliveryConfirmer, DeliveryPath } from "./delivery-confirmer.ts";

/** The relayed calls of one procedure that await replies. */
interface ProcedureCalls {
  /** Maps each call to the time at which it was relayed, oldest first. */
  readonly calls: Map<ClientHandle, number>;
  readonly firstRelayedAt: number;
  wasAnswered: boolean;
}

/** The reply timeout after the client disconnects, for a procedure that has never returned a result. */
const UNANSWERED_GRACE_MS = 2000;
/** If a procedure returns no result within this time, its calls are assumed to be batched and may be evicted. */
const FIRST_REPLY_TIMEOUT_MS = 1000;
/** The interval between eviction attempts while the table is full. */
const EVICTION_RETRY_MS = 250;
/** The fraction of `maxRelayedCalls` that each headroom level adds. */
const HEADROOM_FRACTION = 1 / 8;

/**
 * The calls that a gateway has relayed and awaits replies for. ONC RPC does not mark a batched call, so some
 * will never be answered. A full table applies back-pressure, and evicts only calls that appear to be batched.
 */
export class PendingCallTable {
  /** The number of relayed calls that await a reply. */
  size = 0;
  private readonly ics: Ics;
  private readonly confirmer: DeliveryConfirmer;
  private readonly headroom: number;
  private readonly byOperation = new Map<Operation | undefined, ProcedureCalls>();
  private retryTimer: NodeJS.Timeout | undefined;

  constructor(ics: Ics, confirmer: DeliveryConfirmer) {
    this.ics = ics;
    this.confirmer = confirmer;
    this.headroom = Math.ceil(ics.limits.maxRelayedCalls * HEADROOM_FRACTION);
  }

  get calls(): ClientHandle[] {
    return [...this.byOperation.values()].flatMap(({ calls }) => [...calls.keys()]);
  }

  /**
   * Returns true if the table has capacity for a call at `priority` to a target with `targetCallCount` pending
   * calls. Otherwise starts eviction. A target with few calls gets headroom above `maxRelayedCalls`, so that a
   * stalled target cannot block it. Each higher priority gets more, so that nested calls cannot deadlock.
   */
  requestCapacity(priority: number, targetCallCount: number): boolean {
    const level = priority > 0 || targetCallCount < this.headroom ? priority + 1 : 0;
    if (this.size < this.ics.limits.maxRelayedCalls + level * this.headroom) return true;
    if (!this.retryTimer) this.startEviction();
    return false;
  }

  add(call: ClientHandle): void {
    this.getProcedureCalls(call).calls.set(call, Math.floor(getMonotonicMs()));
    this.size++;
  }

  /** Returns false if `call` was evicted. */
  remove(call: ClientHandle): boolean {
    const procedure = this.getProcedureCalls(call);
    if (!procedure.calls.delete(call)) return false;
    procedure.wasAnswered ||= call.state === SETTLED && !call.error;
    this.size--;
    this.ics.usage.notifyRelease();
    return true;
  }

  /** Limits the wait for the reply to `call`, after its client disconnects or the gateway starts closing. */
  shortenDeadline(call: ClientHandle): void {
    call.shortenDeadline(
      this.getProcedureCalls(call).wasAnswered ? this.ics.limits.timeoutMs : UNANSWERED_GRACE_MS,
    );
  }

  private getProcedureCalls({ operation }: ClientHandle): ProcedureCalls {
    return this.byOperation.getOrInsertComputed(operation.name ? operation : undefined, createProcedureCalls);
  }

  /** Selects the procedure with the most pending calls, and sends a probe on each path of its evictable calls. */
  private startEviction(): void {
    this.retryTimer = setTimeout(this.retryWaiters, EVICTION_RETRY_MS);
    const procedure = this.byOperation
      .values()
      .reduce((largest, each) => (each.calls.size > largest.calls.size ? each : largest));
    const candidates = procedure.calls.keys().filter(this.createEvictionFilter(procedure));
    for (const [path, calls] of Map.groupBy(candidates, (call) => this.confirmer.getPath(call))) {
      this.confirmer.sendProbe(path, calls[0], () => this.evictCalls(procedure, path, calls));
    }
  }

  private createEvictionFilter(procedure: ProcedureCalls): (call: ClientHandle) => boolean {
    const time = getMonotonicMs();
    const appearsBatched =
      !procedure.wasAnswered && time - procedure.firstRelayedAt >= FIRST_REPLY_TIMEOUT_MS;
    const latestRelayedAt = appearsBatched ? time : time - this.ics.limits.timeoutMs;
    return (call) =>
      call.nosignal && call.state === SENT && (procedure.calls.get(call) as number) <= latestRelayedAt;
  }

  /** Evicts the older half of `calls`, whose delivery on `path` is confirmed. The newer half may still get replies. */
  private evictCalls(procedure: ProcedureCalls, path: DeliveryPath, calls: ClientHandle[]): void {
    const isEvictable = this.createEvictionFilter(procedure);
    // The stack trace of each error retains this closure, so no array may keep an evicted call alive.
    const evictable = calls
      .splice(0)
      .filter((call) => call.currentDestination === path.remote && isEvictable(call));
    const reason = `the gateway stopped awaiting the reply (${formatLimit(this.ics.limits, "maxRelayedCalls")})`;
    if (evictable.length === 0) return;
    const stack = evictable.splice(0, Math.ceil(evictable.length / 2)).reverse();
    for (let call = stack.pop(); call; call = stack.pop()) {
      this.remove(call);
      call.abortCall("TIMEOUT", reason);
    }
    this.retryWaiters();
  }

  private readonly retryWaiters = (): void => {
    clearTimeout(this.retryTimer);
    this.retryTimer = undefined;
    this.ics.usage.notifyRelease();
  };
}

function createProcedureCalls(): ProcedureCalls {
  return { calls: new Map(), firstRelayedAt: getMonotonicMs(), wasAnswered: false };
}
