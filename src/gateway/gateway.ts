import type { CallOptions } from "../ics/client/call-options.ts";
import { type ClientHandle, type Destination, QUEUED, SENT, SETTLED } from "../ics/client/handle.ts";
import {
  icscli_handle_get,
  icscli_handle_release,
  icscli_send,
  icscli_signal,
} from "../ics/client/icscli.ts";
import { ALL_MEMBERS } from "../ics/client/load-balancer.ts";
import { Remote } from "../ics/client/remote.ts";
import { createNotRunFailure, type Failure, isErrorReply } from "../ics/common/errors.ts";
import { formatLimit, type Limits } from "../ics/common/limits.ts";
import type { ServiceInfo } from "../ics/common/operations.ts";
import type { Peer } from "../ics/common/transport.ts";
import type { Ics } from "../ics/engine.ts";
import type { ServerHandle } from "../ics/server/handle.ts";
import { icssvr_decode_done, icssvr_recv, icssvr_reply } from "../ics/server/icssvr.ts";
import type { Registration } from "../ics/server/registry.ts";
import { getMonotonicMs } from "../util/clock.ts";
import { DeliveryConfirmer } from "./delivery-confirmer.ts";
import { type Checkpoint, MessageLossTracker } from "./loss-tracker.ts";
import { PendingCallTable } from "./pending-calls.ts";

/** Returns the address, node id or group to which the calls of `service` are relayed. */
export type TargetResolver = (service: ServiceInfo) => string | number | Destination;

/** The defaults of the calls that `forward` relays. */
export interface ForwardOptions {
  /** The gateway's own credential, which replaces that of every client. By default, AUTH_SYS is passed on. */
  readonly auth?: CallOptions["auth"];
}

/** Pins one client's calls to one group member until `latestCall` is answered, which preserves their order. */
interface Affinity {
  currentDestination: Destination | undefined;
  latestCall: ClientHandle | undefined;
}

/** The state shared by all services that are forwarded to one target or group. */
interface TargetState {
  readonly losses: MessageLossTracker;
  pendingCallCount: number;
}

/** Bounds the cache of registrations for unknown programs, whose numbers are chosen by peers. */
const MAX_CACHED_UNKNOWN_SERVICES = 1024;

const UNAVAILABLE = createNotRunFailure("PROG_UNAVAIL");
const MESSAGES_LOST = createNotRunFailure(
  "NODE_DOWN",
  "one-way messages sent before this call may have been lost",
);

/** Relays calls without decoding them. */
export class Gateway {
  private readonly ics: Ics;
  private readonly confirmer: DeliveryConfirmer;
  private readonly pendingCalls: PendingCallTable;
  private readonly targetStates = new Map<string | number, TargetState>();
  private readonly affinities = new WeakMap<Peer, Affinity>();
  private isClosing = false;
  private reportedAuthReason: string | undefined;

  constructor(ics: Ics) {
    this.ics = ics;
    this.confirmer = new DeliveryConfirmer(ics);
    this.pendingCalls = new PendingCallTable(ics, this.confirmer);
    ics.markAsGateway(() => this.pendingCalls.size);
    ics.onClose(() => {
      this.isClosing = true;
      for (const call of this.pendingCalls.calls) {
        if (call.nosignal && call.state === SENT) this.pendingCalls.shortenDeadline(call);
      }
      this.confirmer.confirmAll();
    });
  }

  /** Relays the calls of `service` to the target that `resolveTarget` returns. */
  forward(service: ServiceInfo, resolveTarget: TargetResolver, options: ForwardOptions = {}): void {
    this.ics.addService(this.createRegistration(service, resolveTarget, options));
  }

  /** Relays all programs that have no registration. Throws an `Error` if it is called twice. */
  forwardUnknownPrograms(resolveTarget: TargetResolver, options: ForwardOptions = {}): void {
    if (this.ics.hasFallback)
      throw new Error(
        "forward(target) was already called without a service: a node has only one default target",
      );
    const cache = new Map<string, Registration>();
    this.ics.setFallback((program, version) => {
      const name = `${program}v${version}`;
      const registration =
        cache.get(name) ?? this.createRegistration({ name, program, version }, resolveTarget, options);
      if (cache.size < MAX_CACHED_UNKNOWN_SERVICES) cache.set(name, registration);
      return registration;
    });
  }

  private createRegistration(
    service: ServiceInfo,
    resolveTarget: TargetResolver,
    options: ForwardOptions,
  ): Registration {
    const target = resolveTarget(service);
    const title = typeof target === "object" ? target.title : target;
    const state = this.targetStates.getOrInsert(title, {
      losses: new MessageLossTracker(),
      pendingCallCount: 0,
    });
    const routine = {
      start: (handle: ServerHandle) => this.relayCall(handle, service, target, state, options),
      // An RPC above priority 0 never waits: `findRejection` rejects it with BUSY.
      findExceededLimit: ({ oneway, priority }: ServerHandle): keyof Limits | undefined =>
        oneway || priority > 0 || this.pendingCalls.requestCapacity(0, state.pendingCallCount)
          ? undefined
          : "maxRelayedCalls",
    };
    // A gateway that is a cluster member is one of its own targets. Rejecting ICS peers prevents a relay loop.
    const isOwnTarget = title === ALL_MEMBERS && this.ics.id !== undefined;
    return {
      service,
      getRoutine: (_number, peer) => (isOwnTarget && peer.incarnation ? UNAVAILABLE : routine),
    };
  }

  /** Occupies a daemon until the relayed call is sent, which propagates back-pressure to the client. */
  private relayCall(
    handle: ServerHandle,
    service: ServiceInfo,
    target: ReturnType<TargetResolver>,
    state: TargetState,
    options: ForwardOptions,
  ): Promise<void> | undefined {
    const { priority, auth, oneway, peer, source } = handle;
    const { losses } = state;
    if (oneway) losses.addMessage(source);
    const checkpoint = oneway ? undefined : losses.createCheckpoint(source);
    const rejection = this.findRejection(handle, state, checkpoint);
    if (rejection) {
      icssvr_reply(handle, rejection);
      icssvr_recv(handle);
      return undefined;
    }
    const timeoutMs = Math.max(0, handle.deadline - getMonotonicMs());
    const call = icscli_handle_get(this.ics, target, service, handle.procedure, {
      priority,
      auth: options.auth ?? auth,
      timeoutMs,
    });
    call.encodedMetadata = handle.encodedMetadata;
    // An ONC RPC call may be batched, and a batched call must run even if its client disconnects.
    call.nosignal = handle.nosignal || peer.incarnation === undefined;
    if (typeof target === "object") this.applyAffinity(call, peer);
    // Retained arguments are never overwritten, so a queued call can reference them.
    handle.retainArgs();
    call.args.appendOwned(handle.args.readRemaining());
    icssvr_decode_done(handle);
    let resolveWritten: (() => void) | undefined;
    call.onSent = () => {
      this.handleCallSent(handle, call);
      resolveWritten?.();
    };
    if (!oneway) {
      this.pendingCalls.add(call);
      state.pendingCallCount++;
    }
    icscli_send(call, oneway);
    const onSettled = (): void => {
      if (!oneway) state.pendingCallCount--;
      if (options.auth?.gss) this.reportAuthError(call);
      this.completeCall(handle, call, recordOutcome(handle, call, losses, checkpoint));
      resolveWritten?.();
    };
    call.onSettled(onSettled, undefined);
    if (!handle.isClosed) this.forwardSignals(handle, call);
    if (call.state !== QUEUED) return undefined;
    return new Promise((resolve) => {
      resolveWritten = resolve;
    });
  }

  /** A client receives only the status, so the cause is reported here, once while it stays the same. */
  private reportAuthError({ error, subject }: ClientHandle): void {
    if (error?.code !== "AUTH_ERROR" || error.reason === this.reportedAuthReason) return;
    this.reportedAuthReason = error.reason;
    this.ics.events.reportFault(subject, error.reason);
  }

  private findRejection(
    { oneway, priority }: ServerHandle,
    { losses, pendingCallCount }: TargetState,
    checkpoint: Checkpoint | undefined,
  ): Failure | undefined {
    if (checkpoint && !losses.isIntact(checkpoint)) {
      losses.clear(checkpoint);
      return MESSAGES_LOST;
    }
    if (oneway || priority === 0 || this.pendingCalls.requestCapacity(priority, pendingCallCount))
      return undefined;
    return createNotRunFailure(
      "BUSY",
      `the gateway is at capacity (${formatLimit(this.ics.limits, "maxRelayedCalls")})`,
    );
  }

  private applyAffinity(call: ClientHandle, peer: Peer): void {
    // Only a call that originated over ONC RPC can follow batched calls, and those calls have `nosignal`.
    if (!call.nosignal) return;
    const affinity = this.affinities.get(peer) ?? { currentDestination: undefined, latestCall: undefined };
    if (affinity.latestCall?.state === SETTLED && !affinity.latestCall.oneway && !affinity.latestCall.error)
      affinity.currentDestination = undefined;
    affinity.latestCall = call;
    call.affinity = affinity;
    this.affinities.set(peer, affinity);
  }

  private forwardSignals(handle: ServerHandle, call: ClientHandle): void {
    handle.onAbort = () => {
      if (!call.nosignal) call.abortCall("CANCELLED");
      else if (call.state === SENT) this.pendingCalls.shortenDeadline(call);
    };
    if (!call.nosignal) handle.onSignal((name) => icscli_signal(call, name));
  }

  private handleCallSent(handle: ServerHandle, call: ClientHandle): void {
    if (call.nosignal && (this.isClosing || handle.isCancelled)) this.pendingCalls.shortenDeadline(call);
    // An idempotent call keeps its arguments for a retry, so they still count against `maxHeldBytes`.
    if (call.operation.idempotent) return;
    call.releaseRequest();
    handle.releaseMetadata();
    handle.releaseBuffers();
  }

  private completeCall(handle: ServerHandle, call: ClientHandle, failure: Failure | undefined): void {
    const wasPending = !handle.oneway && this.pendingCalls.remove(call);
    if (wasPending && call.nosignal && failure?.code === "TIMEOUT" && failure.mayHaveRun) {
      this.confirmer.markUnconfirmed(call);
    }
    if (!call.oneway && !failure) handle.result.append(call.result.readRemaining());
    icssvr_reply(handle, failure);
    icssvr_recv(handle);
    icscli_handle_release(call);
  }
}

/** Records a settled call in `losses`, and returns the failure to send to the client, if any. */
function recordOutcome(
  handle: ServerHandle,
  { oneway, error, currentDestination: holder }: ClientHandle,
  losses: MessageLossTracker,
  checkpoint: Checkpoint | undefined,
): Failure | undefined {
  const isNodeDown = error?.code === "NODE_DOWN";
  const isAnswered = !error || isErrorReply(error);
  // A downstream gateway treats all of this gateway's clients as one sender, and reports a loss only to the
  // next call. Incrementing `lossCount` reports it to the other clients too.
  if (isNodeDown && holder instanceof Remote) holder.lossCount++;
  if (oneway && error) losses.markFailed(handle.source);
  else if (oneway) losses.markSent(handle.source, holder as Remote);
  if (!checkpoint || !(isAnswered || isNodeDown)) return error;
  losses.clear(checkpoint);
  return isNodeDown || losses.isIntact(checkpoint) ? error : { ...MESSAGES_LOST, mayHaveRun: true };
}
