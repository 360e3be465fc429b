import { runInCleanContext } from "../../util/clean-context.ts";
import { type Linked, LinkedQueue } from "../../util/linked-queue.ts";
import { ObjectPool } from "../../util/object-pool.ts";
import { enterCallContext } from "../common/call-context.ts";
import { ICS_MAX_PRIORITY } from "../common/channels.ts";
import type { Limits } from "../common/limits.ts";
import type { ChannelState } from "./channel-state.ts";
import { RETURNED, type Routine, RUNNING, type ServerHandle } from "./handle.ts";
import { handleRoutineError } from "./routine-errors.ts";

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** Runs one routine at a time. Its two promise callbacks are reused, so a call allocates no closure. */
class Daemon implements Linked<Daemon> {
  channel!: ChannelState;
  /** True if the daemon was started beyond `maxDaemons`. */
  isReserved = false;
  /** True while the routine's promise is pending. */
  isAwaiting = false;
  handle: ServerHandle | undefined;
  previous: Daemon | undefined;
  next: Daemon | undefined;
  private readonly releaseDaemon: (daemon: Daemon) => void;
  private readonly awaiting: LinkedQueue<Daemon>;

  constructor(releaseDaemon: (daemon: Daemon) => void, awaiting: LinkedQueue<Daemon>) {
    this.releaseDaemon = releaseDaemon;
    this.awaiting = awaiting;
  }

  /** Must be called in a clean async context, so that no `AsyncLocalStorage` store leaks between calls. */
  static runRoutine(daemon: Daemon): void {
    const handle = daemon.handle as ServerHandle;
    handle.phase = RUNNING;
    enterCallContext(handle);
    try {
      const routine = handle.routine as Routine;
      const { tracer } = handle.server;
      const result = tracer ? tracer.startRoutine(handle, routine) : routine.start(handle);
      if (!isThenable(result)) {
        daemon.onResolved(result);
        return;
      }
      Promise.resolve(result).then(daemon.onResolved, daemon.onRejected);
      daemon.isAwaiting = true;
      daemon.awaiting.push(daemon);
    } catch (error) {
      daemon.onRejected(error);
    }
  }

  private readonly onResolved = (result: unknown): void => {
    const handle = this.handle as ServerHandle;
    try {
      (handle.routine as Routine).complete?.(handle, result);
    } catch (error) {
      handleRoutineError(handle, error);
    }
    this.finishCall(handle);
  };

  private readonly onRejected = (error: unknown): void => {
    const handle = this.handle as ServerHandle;
    handleRoutineError(handle, error);
    this.finishCall(handle);
  };

  private finishCall(handle: ServerHandle): void {
    if (this.isAwaiting) this.awaiting.remove(this);
    this.isAwaiting = false;
    this.handle = undefined;
    handle.phase = RETURNED;
    handle.releaseIfDone();
    this.releaseDaemon(this);
  }
}

/** The daemon pool. Limits the number of concurrent handlers to `maxDaemons`, plus a reserve for each channel. */
export class Daemons {
  readonly pool: ObjectPool<Daemon>;
  /** The daemons whose handlers have returned a promise that has not settled. */
  readonly awaiting = new LinkedQueue<Daemon>();
  private ordinaryCount = 0;
  private readonly limits: Limits;

  constructor(limits: Limits, onDaemonReleased: () => void) {
    this.limits = limits;
    const releaseDaemon = (daemon: Daemon): void => {
      daemon.channel.runningCount--;
      if (daemon.isReserved) daemon.channel.reservedCount--;
      else this.ordinaryCount--;
      this.pool.release(daemon);
      onDaemonReleased();
    };
    this.pool = new ObjectPool(
      () => new Daemon(releaseDaemon, this.awaiting),
      limits.idleLowWater,
      limits.idleHighWater,
    );
  }

  isAvailableTo(channel: ChannelState): boolean {
    if (this.ordinaryCount < this.limits.maxDaemons) return true;
    // Each service channel is guaranteed one daemon, so that a busy service cannot starve another channel.
    if (channel.priority === 0) return channel.runningCount === 0;
    // Nested calls at the maximum priority have the same priority, so queueing them could deadlock.
    return (
      channel.reservedCount <
      (channel.priority === ICS_MAX_PRIORITY ? this.limits.maxHandles : this.limits.reservedDaemons)
    );
  }

  runCall(handle: ServerHandle, channel: ChannelState): void {
    const daemon = this.pool.acquire();
    daemon.channel = channel;
    daemon.isReserved = this.ordinaryCount >= this.limits.maxDaemons;
    channel.runningCount++;
    if (daemon.isReserved) channel.reservedCount++;
    else this.ordinaryCount++;
    daemon.handle = handle;
    runInCleanContext(Daemon.runRoutine, daemon);
  }
}
