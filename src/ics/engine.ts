import { setTimeout as sleep } from "node:timers/promises";
import { loadCrypto } from "../util/builtins.ts";
import { captureCleanContext, runInCleanContext } from "../util/clean-context.ts";
import { getMonotonicMs } from "../util/clock.ts";
import { ConditionVariable } from "../util/condition-variable.ts";
import type { Remote } from "./client/remote.ts";
import { checkNodeId } from "./client/remote-table.ts";
import { ClientRuntime } from "./client/runtime.ts";
import type { Authenticator } from "./common/authenticator.ts";
import { getCallContext } from "./common/call-context.ts";
import { ICS_MAX_PRIORITY } from "./common/channels.ts";
import { Deadlines } from "./common/deadlines.ts";
import type { Failure } from "./common/errors.ts";
import { Events, type Member, type View } from "./common/events.ts";
import { type LimitOverrides, type Limits, resolveLimits } from "./common/limits.ts";
import { type Operation, Operations, type ServiceInfo } from "./common/operations.ts";
import type { RuntimeDependencies } from "./common/runtime-dependencies.ts";
import type {
  IncomingCall,
  Intake,
  Link,
  LinkOwner,
  Listener,
  Peer,
  Source,
  Transport,
} from "./common/transport.ts";
import type { Load, NodeUsage } from "./common/usage.ts";
import { ServerHandle } from "./server/handle.ts";
import type { Registration } from "./server/registry.ts";
import { ServerRuntime } from "./server/runtime.ts";

/** The options of `ics_init`. */
export interface IcsOptions {
  /** This node's number in its cluster, from 0 to 2^31 - 1. Default: none. */
  readonly id?: number | undefined;
  /** Overrides of the default limits. */
  readonly limits?: LimitOverrides | undefined;
  /** The transports, keyed by URL scheme. */
  readonly transports: Readonly<Record<string, Transport>>;
}

const CLOSE_POLL_MS = 5;

function createIncarnation(): string {
  return loadCrypto().randomBytes(8).toString("hex");
}

/**
 * The call engine of one node. Pass it to the routines of `ics-rpc/ics`. `listen` and `close` are for an engine
 * from `ics_init`; its other members are private to this package.
 */
export class Ics {
  readonly [Symbol.toStringTag] = "Ics";
  /** @internal */
  readonly id: number | undefined;
  /** @internal */
  readonly limits: Limits;
  /** @internal */
  readonly events = new Events();
  /** @internal */
  readonly operations = new Operations();
  /** @internal */
  readonly client: ClientRuntime;
  /** @internal */
  readonly server: ServerRuntime;
  /** @internal */
  readonly usage: NodeUsage;
  /** @internal */
  readonly startedAt = getMonotonicMs();
  readonly #deadlines = new Deadlines();
  readonly #listeners: Listener[] = [];
  readonly #closeCallbacks: (() => unknown)[] = [];
  readonly #closedCallbacks: (() => Promise<void>)[] = [];
  /** The latest incarnation of each node that was declared down, by node number. */
  readonly #removedIncarnations = new Map<number, string>();
  /** This node's handlers that have called `close()`. */
  readonly #closingHandlers = new Set<ServerHandle>();
  readonly #pauseTokens = new Set<object>();
  readonly #resumed = new ConditionVariable();
  #incarnation = createIncarnation();
  #view: View | undefined;
  #isInCluster = false;
  #getRelayedCallCount: (() => number) | undefined;
  #starting: Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(options: IcsOptions) {
    captureCleanContext();
    this.id = options.id === undefined ? undefined : checkNodeId(options.id);
    this.limits = resolveLimits(options.limits);
    const { limits, events, operations } = this;
    const dependencies: RuntimeDependencies = { limits, deadlines: this.#deadlines, events, operations };
    this.client = new ClientRuntime(dependencies, this, options.transports);
    this.server = new ServerRuntime(dependencies);
    this.usage = this.server.usage;
  }

  // The rest of `TransportContext`. An `implements` clause would not compile in the stripped declarations.

  /** @internal */
  get incarnation(): string {
    return this.#incarnation;
  }

  /** @internal */
  get starting(): Promise<void> | undefined {
    return this.#starting;
  }

  /** @internal */
  get isGateway(): boolean {
    return this.#getRelayedCallCount !== undefined;
  }

  /** @internal */
  get isInCluster(): boolean {
    return this.#isInCluster;
  }

  /** @internal */
  get hasDynamicMembership(): boolean {
    return this.#view?.number !== 0;
  }

  /** @internal */
  findMember(id: number): Member | undefined {
    const member = this.#view?.members.find((each) => each.id === id);
    return member && { ...member, address: (this.getNode(id) as Remote).address };
  }

  /** @internal */
  get authenticator(): Authenticator | undefined {
    return this.server.authenticator;
  }

  /** @internal */
  getRejectionReason({ id, incarnation }: Peer): string | undefined {
    if (this.server.dispatcher.isLeaseExpired) return "the server has lost its membership";
    return id !== undefined && this.#removedIncarnations.get(id) === incarnation
      ? `node ${id} is no longer a member`
      : undefined;
  }

  /** @internal */
  findOperation({ program, version, procedure }: IncomingCall): Operation {
    return this.operations.find(this.server.registry.find(program, version).service, procedure);
  }

  /** @internal */
  findRoutineFailure({ program, version, procedure, peer }: IncomingCall): Failure | undefined {
    const routine = this.server.registry.find(program, version).getRoutine(procedure, peer);
    return "code" in routine ? routine : undefined;
  }

  /** @internal */
  recordRejection(call: IncomingCall, failure: Failure): void {
    this.server.recordRejection(this.findOperation(call), call.peer, failure.code);
  }

  /** @internal */
  addSource(source: Source): Intake {
    return this.server.acceptSource(source);
  }

  // Serving

  /** Binds `address`, and resolves with the bound address, in which port 0 is replaced by the actual port. */
  async listen(address: string): Promise<string> {
    const listener = await this.client.remotes.getTransport(address).listen(address, this);
    this.addListener(listener);
    return listener.address;
  }

  /** @internal Adds a listener that `close()` drains and closes. */
  addListener(listener: Listener): void {
    this.#listeners.push(listener);
  }

  /** @internal The services that the user has served, or forwarded by name. */
  get services(): readonly ServiceInfo[] {
    return this.server.registry.services;
  }

  /** @internal */
  addService(registration: Registration): void {
    this.server.registry.addRegistration(registration);
  }

  /** @internal */
  removeService(service: ServiceInfo): void {
    this.server.registry.removeRegistration(service);
  }

  /** @internal */
  get hasFallback(): boolean {
    return this.server.registry.getFallback !== undefined;
  }

  /** @internal Sets the function that supplies a registration for a program that has none. */
  setFallback(getRegistration: (program: number, version: number) => Registration): void {
    this.server.registry.getFallback = getRegistration;
  }

  /** @internal */
  setChannelStopped(channel: number, isStopped: boolean): void {
    this.server.setChannelStopped(channel, isStopped);
  }

  /** @internal Defers incoming calls until the returned function is called. Pauses may overlap. */
  pauseIncomingCalls(): () => void {
    const pauseToken = {};
    this.#pauseTokens.add(pauseToken);
    this.#starting = this.#resumed.wait();
    return () => {
      if (!this.#pauseTokens.delete(pauseToken) || this.#pauseTokens.size > 0) return;
      this.#starting = undefined;
      this.#resumed.notifyAll();
    };
  }

  /** @internal */
  markAsGateway(getRelayedCallCount: () => number): void {
    this.#getRelayedCallCount = getRelayedCallCount;
  }

  /** @internal The number of calls that this node has relayed as a gateway and that await a reply. */
  get relayedCallCount(): number {
    return this.#getRelayedCallCount?.() ?? 0;
  }

  // Targets

  /** @internal Throws if `target` is neither a valid node number nor an address that can be called. */
  checkTarget(target: string | number): void {
    this.client.remotes.checkTarget(target);
  }

  /** @internal True if `address` has no port, so that each service's port is looked up in rpcbind. */
  hasPortPerService(address: string): boolean {
    return this.client.remotes.getTransport(address).hasPortPerService?.(address) ?? false;
  }

  /** @internal Adds a remote whose link is created by `createLink` instead of by a transport. */
  addCustomLink(key: string, address: string, createLink: (owner: LinkOwner) => Link): Remote {
    return this.client.remotes.addCustomLink(key, address, createLink);
  }

  // Membership

  /** @internal The numbers of the nodes that have an address and are not down, in ascending order. */
  get members(): number[] {
    return this.client.remotes.members;
  }

  /** @internal Undefined outside a cluster, and while this node is expelled from one. */
  get view(): View | undefined {
    return this.#view;
  }

  /** @internal */
  setView(view: View): void {
    this.#view = view;
    this.#isInCluster = true;
    this.notifyMembersChange();
    this.events.emit("view", view);
  }

  /** @internal Makes the listeners verify the node numbers of their peers again. */
  notifyMembersChange(): void {
    for (const listener of this.#listeners) listener.onMembersChange?.();
  }

  /** @internal */
  getNode(id: number): Remote | undefined {
    return this.client.remotes.getNode(id);
  }

  /** @internal Implements `ics_seticsinfo`. */
  setNodeAddress(id: number, address: string): void {
    this.client.remotes.setNode(id, address);
  }

  /** @internal Implements `ics_nodeup`. */
  markNodeUp(id: number): void {
    const remote = this.getNode(id);
    if (!remote) throw new Error(`node ${id} has no address: call ics_seticsinfo first`);
    const remotes = [remote, ...(remote.gssRemotes?.values() ?? [])];
    for (const each of remotes) each.state = "up";
    this.client.remotes.generation++;
    if (id !== this.id) remote.link.watch?.();
    for (const each of remotes) each.resume();
  }

  /** @internal Sets the address of a cluster member, and marks the member as up. */
  addNode({ id, address, incarnation }: Member): void {
    // A restore of etcd can bring back an incarnation that an earlier view removed.
    if (this.#removedIncarnations.get(id) === incarnation) this.#removedIncarnations.delete(id);
    this.setNodeAddress(id, address);
    this.markNodeUp(id);
  }

  /** @internal Adds this node as member `id`. Its calls to itself use an in-process transport. */
  async addLocalNode(id: number, publicAddress: string | undefined): Promise<void> {
    const localAddress = await this.listen(`memory://${this.#incarnation}`);
    this.client.remotes.localAddress = localAddress;
    this.addNode({ id, address: publicAddress ?? localAddress });
  }

  /** @internal Implements `ics_nodedown`. */
  removeNode(id: number, incarnation?: string): void {
    this.#detachNode(id, `node ${id} was declared down`);
    if (incarnation) this.#removedIncarnations.set(id, incarnation);
    this.disconnectPeers((peer) => peer.id === id && peer.incarnation === (incarnation ?? peer.incarnation));
  }

  /** @internal Closes the inbound ICS sessions of the peers for which `shouldDisconnect` returns true. */
  disconnectPeers(shouldDisconnect: (peer: Peer) => boolean): void {
    for (const listener of this.#listeners) listener.disconnectPeers?.(shouldDisconnect);
  }

  /** @internal No handler starts after `expiresAt`, a time on the clock of `getMonotonicMs`. */
  setLease(expiresAt: number): void {
    this.server.dispatcher.setLeaseExpiry(expiresAt);
  }

  /** @internal Stops serving, ends every session with the view's members, and takes a new incarnation. */
  expel(reason: string): void {
    this.setLease(-Infinity);
    for (const { id } of this.#view?.members ?? []) this.#detachNode(id, `this node was expelled: ${reason}`);
    this.#view = undefined;
    this.#incarnation = createIncarnation();
    this.disconnectPeers(() => true);
    this.events.emit("expelled", { reason }, () =>
      this.events.reportFault("membership", `this node is no longer a member: ${reason}`),
    );
  }

  #detachNode(id: number, reason: string): void {
    this.getNode(id)?.detach(reason);
    this.client.remotes.generation++;
  }

  // Closing

  /** @internal False once `close()` has been called. */
  get isOpen(): boolean {
    return this.client.state === "open";
  }

  /** @internal True once `close()` has stopped waiting for calls. */
  get isClosed(): boolean {
    return this.client.state === "closed";
  }

  /** @internal `close()` runs these callbacks concurrently, and awaits them before it drains. */
  onClose(callback: () => unknown): void {
    this.#closeCallbacks.push(callback);
  }

  /** @internal `close()` runs these callbacks last, after every connection is closed. */
  onClosed(callback: () => Promise<void>): void {
    this.#closedCallbacks.push(callback);
  }

  /**
   * Waits for the calls in flight, for at most `limits.drainMs`, and then fails the remaining ones. Inside one
   * of this node's handlers, it resolves once the other calls have finished, so that the handler can reply.
   */
  close(): Promise<void> {
    this.#closing ??= runInCleanContext(() => this.#shutDown(), undefined);
    const handler = getCallContext()?.handler;
    if (!(handler instanceof ServerHandle) || handler.server !== this.server) return this.#closing;
    return this.#waitForOtherCalls(handler);
  }

  /** Calls of a lower priority than `handler`'s are not awaited, since they may be waiting for `handler`. */
  async #waitForOtherCalls(handler: ServerHandle): Promise<void> {
    this.#closingHandlers.add(handler);
    const hasOtherCalls = (load: Load, priority: number): boolean =>
      priority >= handler.priority &&
      load.callCount >
        [...this.#closingHandlers].filter((each) => each.isActive && each.priority === priority).length;
    do await sleep(CLOSE_POLL_MS);
    while (handler.running && !this.isClosed && this.usage.loads.some(hasOtherCalls));
    if (!handler.running) await this.#closing;
  }

  async #shutDown(): Promise<void> {
    this.client.state = "closing";
    const { drainMs } = this.limits;
    const { promise: timeout, resolve } = Promise.withResolvers<string>();
    const timer = setTimeout(resolve, drainMs, `this node closed, after waiting ${drainMs} ms`);
    const reason = await Promise.race([this.#drainCalls().then(() => "this node closed"), timeout]);
    clearTimeout(timer);
    this.client.state = "closed";
    for (const remote of this.client.remotes.all) remote.detach(reason);
    for (const listener of this.#listeners) listener.destroy();
    let discardedCount = 0;
    for (const queue of this.server.receiveQueues) discardedCount += queue.discardQueuedCalls();
    if (discardedCount > 0)
      this.events.reportFault("close()", `${discardedCount} one-way message(s) never ran: ${reason}`);
    this.server.recordAbandonedCalls();
    this.#deadlines.close();
    this.server.watchdog.stop();
    await Promise.all(this.#closedCallbacks.map((callback) => callback()));
  }

  async #drainCalls(): Promise<void> {
    const { client, server } = this;
    const listeners = this.#listeners;
    await Promise.all(
      this.#closeCallbacks.map((callback) =>
        Promise.try(callback).catch((error) => this.events.reportFault("close()", error)),
      ),
    );
    for (const state of server.dispatcher.channels)
      if (state?.isStopped) this.setChannelStopped(state.number, false);
    // Outgoing calls may call back into this node, and a handler may need calls of the next higher priority.
    await client.callsFinished.waitUntil(() => client.rootCallCount === 0);
    for (let priority = 0; priority <= ICS_MAX_PRIORITY; priority++) {
      await Promise.all(listeners.map((listener) => listener.drainPriority(priority)));
      await server.waitUntilDrained(priority);
    }
    await client.callsFinished.waitUntil(() => client.pendingCallCount === 0);
    client.state = "closed";
    await Promise.all(
      [...listeners, ...this.client.remotes.all.map((remote) => remote.link)].map((each) => each.close()),
    );
  }
}
