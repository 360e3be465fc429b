import { loadCrypto } from "../../util/builtins.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import { LinkedQueue } from "../../util/linked-queue.ts";
import { ICS_MAX_PRIORITY } from "../common/channels.ts";
import { createNotRunFailure, type Failure, isErrorReply } from "../common/errors.ts";
import type { ServiceInfo } from "../common/operations.ts";
import type { GssTarget } from "../common/transport.ts";
import { ClientHandle, type Destination, OPEN, QUEUED } from "./handle.ts";
import { icscli_handle_release, icscli_send, icscli_wait_callback } from "./icscli.ts";
import { canResend, describeFullQueue, type Remote } from "./remote.ts";
import type { ClientRuntime } from "./runtime.ts";

/**
 * The minimum interval between probes of an unavailable target. Probes are sent only while calls are made.
 */
const REFRESH_INTERVAL_MS = 1000;
/** The delay for other probe replies after the first, so that one target does not get all queued calls. */
const PROBE_GRACE_MS = 25;
const PROBE_TIMEOUT_MS = 10_000;

/** The target that represents all members of the cluster. */
export const ALL_MEMBERS = "members";

const NO_TARGET_FAILURE = createNotRunFailure("NODE_DOWN", "the group has no target");

/** Returns true if other calls of the service to the same target would also fail. */
function isServiceUnavailable({ code }: Failure): boolean {
  return code === "NODE_DOWN" || code === "PROG_UNAVAIL" || code === "PROG_MISMATCH";
}

/**
 * Distributes the calls of one service over a group of targets. A target is used only after it replies to a
 * probe of procedure 0, because a one-way message gets no error reply from a target without the service.
 */
export class LoadBalancer implements Destination {
  readonly title: string;
  private readonly runtime: ClientRuntime;
  private readonly service: ServiceInfo;
  private readonly getTargets: () => readonly (string | number)[];
  private readonly gss: GssTarget | undefined;
  private readonly gssBalancers = new Map<string, LoadBalancer>();
  private readyRemotes: Remote[] = [];
  private readonly probedRemotes = new Set<Remote>();
  /** Calls that are queued until a target is ready. */
  private readonly waitingCalls = new LinkedQueue<ClientHandle>();
  private waitingBytes = 0;
  private graceTimer: NodeJS.Timeout | undefined;
  private failure: Failure | undefined;
  private targetCount = 0;
  private nextRefreshAt = 0;
  private refreshedGeneration = -1;
  private roundRobinIndex = loadCrypto().randomInt(2 ** 16);

  constructor(
    ics: { readonly client: ClientRuntime },
    service: ServiceInfo,
    title: string,
    getTargets: () => readonly (string | number)[],
    gss?: GssTarget,
  ) {
    this.gss = gss;
    this.runtime = ics.client;
    this.service = service;
    this.title = title;
    this.getTargets = getTargets;
  }

  submit(handle: ClientHandle): void {
    const remote = this.waitingCalls.first ? undefined : this.selectRemote(handle);
    if (remote) {
      this.sendCall(handle, remote);
      return;
    }
    const excess = describeFullQueue(this.runtime.limits, this.waitingCalls.size, this.waitingBytes);
    handle.currentDestination = this;
    if (excess) {
      handle.fail(createNotRunFailure("BUSY", `the group's send queue is full: ${excess}`));
      return;
    }
    handle.state = QUEUED;
    handle.startDeadline();
    this.waitingCalls.push(handle);
    this.waitingBytes += handle.bytes;
    if (this.waitingCalls.size === 1) this.refreshTargets();
    if (this.probedRemotes.size === 0) this.dispatchWaitingCalls();
  }

  getGssDestination(gss: GssTarget): LoadBalancer {
    const { runtime: client, service, title, getTargets } = this;
    return this.gssBalancers.getOrInsertComputed(
      gss.key,
      () => new LoadBalancer({ client }, service, title, getTargets, gss),
    );
  }

  shouldRetry(handle: ClientHandle, failure: Failure): boolean {
    if (failure.mayHaveRun) return canResend(handle, failure);
    return (
      (isServiceUnavailable(failure) || failure.code === "BUSY") &&
      handle.failedAttemptCount <= this.targetCount + handle.lostSendCount
    );
  }

  recordFailure(handle: ClientHandle, failure: Failure): void {
    if (isServiceUnavailable(failure))
      this.readyRemotes = this.readyRemotes.filter((remote) => remote !== handle.currentDestination);
  }

  removeCall(handle: ClientHandle): void {
    this.waitingCalls.remove(handle);
    this.waitingBytes -= handle.bytes;
  }

  describeDelay(): string {
    return "no target of the group has replied to a probe";
  }

  private selectRemote(handle: ClientHandle): Remote | undefined {
    if (this.refreshedGeneration !== this.runtime.remotes.generation) this.refreshTargets();
    else if (this.readyRemotes.length < this.targetCount && getMonotonicMs() >= this.nextRefreshAt)
      this.refreshTargets();
    const { readyRemotes } = this;
    const pinned = handle.affinity?.currentDestination;
    if (pinned && readyRemotes.includes(pinned as Remote)) return pinned as Remote;
    if (readyRemotes.length <= 1) return readyRemotes[0];
    // Round robin, except that a stalled target, or the target that just failed this call, is skipped.
    this.roundRobinIndex = (this.roundRobinIndex + 1) % readyRemotes.length;
    const [first, second] = [
      readyRemotes[this.roundRobinIndex],
      readyRemotes[(this.roundRobinIndex + 1) % readyRemotes.length],
    ];
    return first.pendingCallCount > 2 * second.pendingCallCount + 1 || first === handle.currentDestination
      ? second
      : first;
  }

  private sendCall(handle: ClientHandle, remote: Remote): void {
    if (handle.affinity) handle.affinity.currentDestination = remote;
    remote.submit(handle);
  }

  /** Removes the targets that have left the group, and probes those that are not ready. */
  private refreshTargets(): void {
    const { remotes: remoteTable } = this.runtime;
    const remotes = new Set(
      this.getTargets().flatMap((target) => remoteTable.findRemote(target, this.service, this.gss) ?? []),
    );
    this.refreshedGeneration = remoteTable.generation;
    this.nextRefreshAt = getMonotonicMs() + REFRESH_INTERVAL_MS;
    this.targetCount = remotes.size;
    this.readyRemotes = this.readyRemotes.filter(
      (remote) => remote.state !== "down" && remotes.delete(remote),
    );
    if (this.probedRemotes.size === 0) this.failure = undefined;
    const unprobed = [...remotes].filter((remote) => !this.probedRemotes.has(remote));
    for (const remote of unprobed) this.probedRemotes.add(remote);
    // A probe may fail synchronously, and its callback must not re-enter this method's callers.
    if (unprobed.length > 0) queueMicrotask(() => unprobed.forEach(this.sendProbe, this));
  }

  private sendProbe(remote: Remote): void {
    const { runtime } = this;
    // A throttled target is still available, so the probe uses a priority channel to bypass queued calls.
    const probe = new ClientHandle(
      runtime,
      remote,
      runtime.operations.find(this.service, 0),
      ICS_MAX_PRIORITY,
    );
    probe.timeoutMs = PROBE_TIMEOUT_MS;
    probe.isInternal = true;
    icscli_send(probe);
    icscli_wait_callback(probe, () => this.handleProbeResult(remote, probe), undefined);
  }

  private handleProbeResult(remote: Remote, probe: ClientHandle): void {
    const { error } = probe;
    icscli_handle_release(probe);
    this.probedRemotes.delete(remote);
    if (!error || (isErrorReply(error) && !isServiceUnavailable(error))) {
      this.readyRemotes = [...this.readyRemotes, remote];
    } else if (!this.failure || this.failure.code === "PROG_UNAVAIL") {
      const code = error.code === "TIMEOUT" ? "NODE_DOWN" : error.code;
      this.failure = {
        ...error,
        code,
        mayHaveRun: false,
        reason: `no target serves ${this.service.name}; ${remote.title}: ${error.reason}`,
      };
    }
    if (this.probedRemotes.size === 0) this.dispatchWaitingCalls();
    else if (this.readyRemotes.length > 0 && this.waitingCalls.first)
      this.graceTimer ??= setTimeout(() => this.dispatchWaitingCalls(), PROBE_GRACE_MS);
  }

  private dispatchWaitingCalls(): void {
    clearTimeout(this.graceTimer);
    this.graceTimer = undefined;
    for (const handle of this.waitingCalls.toArray()) {
      if (handle.state !== QUEUED || handle.currentDestination !== this) continue;
      const remote = this.selectRemote(handle);
      if (!remote && this.probedRemotes.size > 0) return;
      this.removeCall(handle);
      handle.state = OPEN;
      handle.remainingMs = handle.deadline - getMonotonicMs();
      if (remote) this.sendCall(handle, remote);
      else handle.fail(this.failure ?? NO_TARGET_FAILURE);
    }
  }
}
