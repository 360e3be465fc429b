import { loadCrypto } from "../../util/builtins.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import { ConditionVariable } from "../../util/condition-variable.ts";
import { IdTable } from "../../util/id-table.ts";
import { LinkedQueue } from "../../util/linked-queue.ts";
import type { Stopwatch } from "../../util/stopwatch.ts";
import { ICS_MAX_PRIORITY, ICS_NUM_CHANNELS } from "../common/channels.ts";
import { createNotRunFailure, type Failure } from "../common/errors.ts";
import { formatLimit, type Limits } from "../common/limits.ts";
import { SliceCopier } from "../common/slice-copier.ts";
import type { GssTarget, Link, LinkOwner, Peer, Slice } from "../common/transport.ts";
import { addExitFlush, type Flushable, removeExitFlush } from "./exit-flush.ts";
import { type ClientHandle, type Destination, QUEUED, SENT } from "./handle.ts";
import type { IdleLinks, LinkUser } from "./idle-links.ts";
import type { ClientRuntime } from "./runtime.ts";

/** Totals of the send queues of one channel, over all remotes. */
export interface SendQueueStats {
  callCount: number;
  byteCount: number;
  readonly waitTime: Stopwatch;
}

class SendQueue extends LinkedQueue<ClientHandle> {
  byteCount = 0;
  /** One for each queue, so that the calls in a slab leave together. */
  copier: SliceCopier | undefined = undefined;
}

/** Calls beyond this queue length release their buffers, which cost more to allocate than the call does to send. */
const MAX_UNCOMPACTED_CALLS = 64;

/**
 * The maximum number of sends of an idempotent call, so a call that crashes its server is not resent forever.
 */
const MAX_SEND_COUNT = 3;

/** Returns true if a call that may have run can be resent after this failure. */
export function canResend(handle: ClientHandle, { code, mayHaveRun }: Failure): boolean {
  return (
    code === "NODE_DOWN" && mayHaveRun && handle.operation.idempotent && handle.lostSendCount < MAX_SEND_COUNT
  );
}

/** Describes the limit that a send queue of `callCount` calls and `byteCount` bytes has reached, if any. */
export function describeFullQueue(limits: Limits, callCount: number, byteCount: number): string | undefined {
  if (callCount < limits.maxUnsentCalls && byteCount < limits.maxUnsentBytes) return undefined;
  const name = callCount >= limits.maxUnsentCalls ? "maxUnsentCalls" : "maxUnsentBytes";
  return `${callCount} calls, ${byteCount} bytes (${formatLimit(limits, name)})`;
}

/** The client state for one address or node: its link, its send queues and the calls that await replies. */
export class Remote implements Destination, LinkOwner, LinkUser, Flushable {
  readonly id: number | undefined;
  readonly address: string;
  /** In the `booting` state, only calls on priority channels are sent. */
  state: "booting" | "up" | "down" = "up";
  /** The connected peer. Undefined while the link is disconnected. */
  peer: Peer | undefined;
  /** The monotonic time of the last link failure. Cleared when the link connects. */
  failedAt: number | undefined;
  /** The number of failures in which one-way messages to this remote may have been lost. */
  lossCount = 0;
  /** The number of channels on which a gateway has sent batched calls whose delivery is unconfirmed. */
  unconfirmedPathCount = 0;
  lastUsedAt = 0;
  // Random, so that a server's reply cache does not match a new client's call to a previous client's xid.
  nextXid = loadCrypto().randomInt(2 ** 30);
  /** For a node number or a user's stream: the remote of each `GssTarget.key`. */
  gssRemotes: Map<string, Remote> | undefined;
  readonly link: Link;
  /** Creates this remote's link with RPCSEC_GSS. Set only if no transport does. */
  createGssLink: ((owner: LinkOwner, gss: GssTarget) => Link) | undefined;
  /** Undefined if the link is never closed for being idle. */
  private readonly idleLinks: IdleLinks | undefined;
  /**
   * Set after removal from the remote table. Handles may still reference this remote, and must use its
   * successor so that the address has only one link.
   */
  private findSuccessor: (() => Remote) | undefined;
  private wasClosedIdle = false;
  private readonly runtime: ClientRuntime;
  private readonly sendQueues: (SendQueue | undefined)[] = new Array(ICS_NUM_CHANNELS).fill(undefined);
  private readonly sentCalls = new IdTable<ClientHandle>();
  private readonly stateChanged = new ConditionVariable();
  private queuedCallCount = 0;
  private isResuming = false;

  constructor(
    runtime: ClientRuntime,
    id: number | undefined,
    address: string,
    createLink: (owner: LinkOwner) => Link,
    idleLinks?: IdleLinks,
  ) {
    this.idleLinks = idleLinks;
    this.runtime = runtime;
    this.id = id;
    this.address = address;
    this.link = createLink(this);
  }

  get title(): string {
    return this.id === undefined ? this.address : `node ${this.id}`;
  }

  /** The number of calls that are queued or await a reply. */
  get pendingCallCount(): number {
    return this.queuedCallCount + this.sentCalls.size;
  }

  get awaitedReplyCount(): number {
    return this.sentCalls.size;
  }

  get isIdle(): boolean {
    return this.pendingCallCount === 0 && this.unconfirmedPathCount === 0;
  }

  /** True if the link failed or was closed as idle, and no call is pending. */
  get isUnused(): boolean {
    return this.pendingCallCount === 0 && (this.failedAt !== undefined || this.wasClosedIdle);
  }

  getPeer(): Peer {
    return this.peer ?? { address: this.address, id: this.id };
  }

  submit(handle: ClientHandle): void {
    if (this.findSuccessor) {
      this.findSuccessor().submit(handle);
      return;
    }
    if (this.idleLinks) {
      if (!this.peer && this.queuedCallCount === 0) this.idleLinks.closeExcessLinks();
      this.lastUsedAt = ++this.idleLinks.useCount;
    }
    handle.currentDestination = this;
    if (this.state === "down") handle.retryOrFail(createNotRunFailure("NODE_DOWN"));
    else if (this.mustQueue(handle) || !this.trySend(handle)) this.enqueueCall(handle);
  }

  wouldThrottle(handle: ClientHandle): boolean {
    if (this.findSuccessor) return this.findSuccessor().wouldThrottle(handle);
    return this.state !== "down" && (this.mustQueue(handle) || this.link.wouldThrottle(handle));
  }

  /** Resolves when the result of `wouldThrottle` may have changed: with false if the link has failed. */
  async waitForChange(): Promise<boolean> {
    if (this.findSuccessor) return this.findSuccessor().waitForChange();
    await this.stateChanged.wait();
    return this.failedAt === undefined;
  }

  getGssDestination(gss: GssTarget): Remote {
    return this.runtime.remotes.getGssRemote(this, gss);
  }

  shouldRetry(handle: ClientHandle, failure: Failure): boolean {
    return canResend(handle, failure);
  }

  removeCall(handle: ClientHandle): void {
    if (handle.state === QUEUED) {
      const wasFirst = this.sendQueues[handle.channel]?.first === handle;
      this.dequeueCall(handle);
      // Later calls may now be sendable. The microtask lets all calls with the same deadline expire first.
      if (wasFirst) queueMicrotask(() => this.resume());
    } else if (handle.state === SENT) {
      this.sentCalls.take(handle.xid);
      this.link.cancel?.(handle);
    }
  }

  sendSignal(handle: ClientHandle, name: string): void {
    this.link.signal?.(handle, name);
  }

  describeDelay(handle: ClientHandle): string | undefined {
    if (handle.state === SENT) return this.link.diagnoseTimeout?.();
    if (this.state === "booting" && handle.channel > ICS_MAX_PRIORITY)
      return "ics_nodeup has not been called";
    if (this.peer) return this.link.diagnoseThrottle?.() ?? `channel ${handle.channel} is throttled`;
    return this.link.diagnoseConnectDelay?.() ?? "there is no connection yet";
  }

  onConnected(peer: Peer): void {
    this.failedAt = undefined;
    // A link reports its peer again after it recovers from `onUnreachable` on the same connection.
    if (this.peer === peer) return;
    this.peer = peer;
    this.wasClosedIdle = false;
    this.idleLinks?.add(this);
    addExitFlush(this);
    this.runtime.events.emit("up", { peer });
  }

  resume(): void {
    if (this.isResuming) return;
    this.isResuming = true;
    for (let channel = 0; this.queuedCallCount > 0 && channel < this.sendQueues.length; channel++) {
      const queue = this.sendQueues[channel];
      if (this.state === "booting" && channel > ICS_MAX_PRIORITY) break;
      while (queue?.first) {
        queue.first.remainingMs = queue.first.deadline - getMonotonicMs();
        if (queue.first.remainingMs <= 0) queue.first.expire();
        else if (!this.trySend(queue.first)) break;
      }
    }
    this.isResuming = false;
    this.stateChanged.notifyAll();
  }

  replied(xid: number, body: Slice): void {
    this.sentCalls.take(xid)?.handleReply(body);
  }

  refused(xid: number, failure: Failure): void {
    this.sentCalls.take(xid)?.retryOrFail(failure);
  }

  onDisconnected(reason: string, lostMessageCount: number, isIdle = false): void {
    const { peer } = this;
    this.peer = undefined;
    this.wasClosedIdle = isIdle;
    if (!isIdle) this.failedAt = getMonotonicMs();
    if (lostMessageCount > 0) this.lossCount++;
    this.idleLinks?.remove(this);
    removeExitFlush(this);
    if (peer) this.runtime.events.emit("down", { peer, reason });
    if (peer && lostMessageCount > 0) this.runtime.events.reportLoss(peer, lostMessageCount, reason);
    this.failSentCalls({ code: "NODE_DOWN", mayHaveRun: true, reason });
  }

  onUnreachable(failure: Failure): void {
    this.failedAt = getMonotonicMs();
    this.failQueuedCalls(failure);
  }

  failPendingCalls(code: Failure["code"], reason: string): void {
    this.failQueuedCalls(createNotRunFailure(code, reason));
    this.failSentCalls({ code, mayHaveRun: true, reason });
  }

  reportLossAtExit(messageCount: number): void {
    this.runtime.events.reportLossAtExit(this.peer as Peer, messageCount);
  }

  /** Destroys the link of an unused remote, and forwards later calls to the result of `findSuccessor`. */
  redirectCalls(findSuccessor: () => Remote): void {
    this.findSuccessor = findSuccessor;
    this.link.destroy("the address is no longer in use");
    this.stateChanged.notifyAll();
  }

  /** Fails the queued calls with `NODE_DOWN`. Later calls also fail until `state` changes. */
  refuseCalls(reason: string): void {
    this.state = "down";
    this.onUnreachable(createNotRunFailure("NODE_DOWN", reason));
  }

  /** Like `refuseCalls`, and also destroys the link, which fails the sent calls. */
  detach(reason: string): void {
    this.refuseCalls(reason);
    this.link.destroy(reason);
    for (const remote of this.gssRemotes?.values() ?? []) remote.detach(reason);
  }

  private failSentCalls(failure: Failure): void {
    for (const [xid] of this.sentCalls.entries()) this.refused(xid, failure);
  }

  /** With `destination`, fails only the calls that were made to it. */
  failQueuedCalls(failure: Failure, destination?: Destination): void {
    for (const handle of this.sendQueues.flatMap((queue) => queue?.toArray() ?? [])) {
      if (handle.state !== QUEUED || handle.currentDestination !== this) continue;
      if (destination && handle.destination !== destination) continue;
      this.dequeueCall(handle);
      handle.retryOrFail(failure);
    }
    this.stateChanged.notifyAll();
  }

  private mustQueue(handle: ClientHandle): boolean {
    if (this.queuedCallCount > 0 && this.sendQueues[handle.channel]?.first) return true;
    return this.state === "booting" && handle.channel > ICS_MAX_PRIORITY;
  }

  /** Returns false if the link cannot accept the call yet, and true if the call was sent or failed. */
  private trySend(handle: ClientHandle): boolean {
    handle.xid = this.nextXid;
    const sendResult = this.link.send(handle);
    if (sendResult === false) return false;
    if (handle.state === QUEUED) this.dequeueCall(handle);
    if (sendResult !== true) {
      handle.retryOrFail(sendResult);
      return true;
    }
    this.nextXid = (this.nextXid + 1) | 0;
    this.runtime.recordSent(handle);
    if (handle.oneway) {
      handle.settle();
      return true;
    }
    handle.state = SENT;
    this.sentCalls.set(handle.xid, handle);
    if (handle.pendingSignals)
      for (const name of handle.pendingSignals.splice(0)) this.sendSignal(handle, name);
    if (handle.destination === this && !handle.operation.idempotent) handle.releaseRequest();
    handle.onSent?.();
    return true;
  }

  private enqueueCall(handle: ClientHandle): void {
    const { channel } = handle;
    this.sendQueues[channel] ??= new SendQueue();
    const queue = this.sendQueues[channel];
    const excess = describeFullQueue(this.runtime.limits, queue.size, queue.byteCount);
    if (excess) {
      handle.retryOrFail(
        createNotRunFailure("BUSY", `the send queue of channel ${channel} is full: ${excess}`),
      );
      return;
    }
    handle.state = QUEUED;
    handle.startDeadline();
    queue.push(handle);
    if (queue.size > MAX_UNCOMPACTED_CALLS) {
      queue.copier ??= new SliceCopier();
      handle.compactArgs(queue.copier);
    }
    this.updateQueueStats(queue, handle, 1).waitTime.start();
  }

  private dequeueCall(handle: ClientHandle): void {
    const queue = this.sendQueues[handle.channel] as SendQueue;
    queue.remove(handle);
    if (queue.size === 0) queue.copier = undefined;
    this.updateQueueStats(queue, handle, -1).waitTime.stop();
  }

  private updateQueueStats(queue: SendQueue, handle: ClientHandle, sign: 1 | -1): SendQueueStats {
    const stats = this.runtime.getSendQueueStats(handle.channel);
    this.queuedCallCount += sign;
    queue.byteCount += sign * handle.bytes;
    stats.callCount += sign;
    stats.byteCount += sign * handle.bytes;
    return stats;
  }
}
