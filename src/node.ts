import { EventEmitter } from "node:events";
import type { Duplex } from "node:stream";
import { checkCallbackOption } from "./callback-option.ts";
import { type ForwardOptions, Gateway, type TargetResolver } from "./gateway/gateway.ts";
import { type Broadcast, createBroadcast } from "./ics/client/broadcast.ts";
import { type CallOptions, checkCallOptions } from "./ics/client/call-options.ts";
import {
  type Client,
  type ClientBinding,
  type ClientOptions,
  createClient,
} from "./ics/client/create-client.ts";
import { checkGssOption, copyAuthOption } from "./ics/client/gss-option.ts";
import { ALL_MEMBERS, LoadBalancer } from "./ics/client/load-balancer.ts";
import type { NodeEventMap, NodeEvents, View } from "./ics/common/events.ts";
import type { Interceptor } from "./ics/common/interceptors.ts";
import type { ServiceInfo } from "./ics/common/operations.ts";
import type { Service } from "./ics/common/service.ts";
import type { CallerConnection, ProgramVersion } from "./ics/common/transport.ts";
import type { Ics } from "./ics/engine.ts";
import { createRegistration, type Handlers } from "./ics/server/handlers.ts";
import { ics_stat, type Stats } from "./ics/stats.ts";
import type { Registrar } from "./rpcbind/registrar.ts";
import { findCallerSource } from "./transport/onc/stream/source.ts";
import type { Credentials, SecurityHolder } from "./transport/security.ts";
import { type AcceptOptions, isStream, UserStreams } from "./user-streams.ts";
import { checkArrayOption, checkOptionNames, checkService } from "./util/validate-options.ts";

/** An address, or the number of a node of the cluster. */
export type Target = string | number;

/**
 * One target, a group of targets, `"members"` for all cluster members, a stream that carries ONC RPC, or a handler's
 * `context.connection`.
 */
export type ClientTarget = Target | readonly Target[] | Duplex | CallerConnection;

// @types/node declares the result of `events.once` as `any[]` for every emitter.
declare module "node:events" {
  function once<Name extends keyof NodeEvents>(
    emitter: Node,
    name: Name,
    options?: OnceOptions,
  ): Promise<NodeEventMap[Name]>;
}

/**
 * An RPC endpoint that can act as a client, a server, or both. Create one with `createNode`. It emits the events in
 * `NodeEvents`.
 */
export class Node extends EventEmitter<NodeEventMap> {
  /** The engine, for the routines of `ics-rpc/ics`. */
  readonly ics: Ics;
  /** The bound addresses, in the order given, with port 0 resolved. */
  readonly addresses: readonly string[];
  readonly #interceptors: readonly Interceptor[];
  readonly #streams: UserStreams;
  readonly #registrar: Registrar;
  readonly #security: SecurityHolder;
  #gateway: Gateway | undefined;

  /** @internal */
  constructor(
    ics: Ics,
    addresses: readonly string[],
    interceptors: readonly Interceptor[],
    registrar: Registrar,
    security: SecurityHolder,
  ) {
    super();
    // Any number of pending operations may listen for the same event.
    this.setMaxListeners(0);
    ics.events.setEmitter(this);
    this.ics = ics;
    this.addresses = addresses;
    this.#interceptors = interceptors;
    this.#security = security;
    this.#streams = new UserStreams(ics);
    this.#registrar = registrar;
  }

  /** This node's number, if `createNode` was given one. */
  get id(): number | undefined {
    return this.ics.id;
  }

  /** The numbers of the cluster's nodes in ascending order, including this node and excluding any declared down. */
  get members(): number[] {
    return this.ics.members;
  }

  /** The current view. Undefined outside a cluster, and while this node is expelled from one. */
  get view(): View | undefined {
    return this.ics.view;
  }

  /**
   * Serves `service` on all of this node's addresses. A procedure with no handler fails with `PROC_UNAVAIL`. Throws
   * if the node already serves that version, or if `handlers` is invalid.
   */
  serve<S extends Service<object>>(service: S, handlers: Handlers<S>): void {
    this.ics.addService(createRegistration(service as Service, handlers, this.#interceptors));
  }

  /**
   * Stops serving or forwarding `service` immediately, and resolves once it is unregistered from rpcbind. Calls that
   * were already received still run. Rejects if the node does not serve that version.
   */
  async removeService(service: Service<object>): Promise<void> {
    checkService(service);
    this.ics.removeService(service as ServiceInfo);
    await this.#registrar.unregister(service);
  }

  /**
   * Registers this node's `tcp://`, `tls://` and `udp://` addresses with the local rpcbind, until `close()`. `services`
   * defaults to all that the node serves or forwards by name. Rejects if there is no such address or service, if
   * rpcbind rejects an entry, or with `NODE_DOWN` if rpcbind is unreachable.
   */
  async register(...services: ProgramVersion[]): Promise<void> {
    services.forEach(checkService);
    await this.#registrar.register(services);
  }

  /**
   * Serves the ONC RPC calls that arrive on `stream`, until it ends. `client` may use the same stream. Throws if
   * the node is closed, or if `stream` has a text encoding or is already served.
   */
  accept(stream: Duplex, options: AcceptOptions = {}): void {
    this.#streams.accept(stream, options);
  }

  /**
   * Returns the stubs of `service`, which connect to `target` on first use. A group of targets is load-balanced,
   * with failover. `defaults` apply to each call. Throws a `TypeError` or `RangeError` for an invalid target or
   * option.
   */
  client<S extends Service<object>>(service: S, target: ClientTarget, defaults?: ClientOptions): Client<S> {
    const hasCallbacks = typeof defaults === "object" && defaults !== null && "callbacks" in defaults;
    const { callbacks, ...callDefaults } = hasCallbacks ? defaults : {};
    const binding = this.#createBinding(service, hasCallbacks ? callDefaults : defaults);
    if (callbacks !== undefined) checkCallbackOption(this.ics, target, defaults as ClientOptions);
    return createClient({
      ...binding,
      target: callbacks?.length
        ? this.#streams.getCallbackRemote(target as string | Duplex, service, [...callbacks])
        : this.#resolveTarget(target)(service as ServiceInfo),
    }) as Client<S>;
  }

  /** Relays every program that this node does not serve to `target`, without decoding. Throws if called twice. */
  forward(target: ClientTarget, defaults?: ForwardOptions): void;
  /** Relays `service` to `target` without decoding, using the service's channel and one-way declarations. */
  forward(service: Service<object>, target: ClientTarget, defaults?: ForwardOptions): void;
  forward(...args: unknown[]): void {
    const hasService =
      args.length > 2 || typeof (args[0] as ServiceInfo)?.program === "number" || isClientTarget(args[1]);
    if (hasService) checkService(args[0] as ServiceInfo);
    const [target, defaults = {}] = args.slice(hasService ? 1 : 0) as [ClientTarget, ForwardOptions?];
    checkOptionNames("forward option", defaults, { auth: true });
    const options = { auth: copyAuthOption(defaults.auth) };
    this.#gateway ??= new Gateway(this.ics);
    if (!hasService) this.#gateway.forwardUnknownPrograms(this.#resolveTarget(target), options);
    else this.#gateway.forward(args[0] as ServiceInfo, this.#resolveTarget(target), options);
  }

  /**
   * Returns stubs that call all `targets` concurrently, by default the `members` at the time of each call.
   * `defaults` apply to each call. Throws a `TypeError` or `RangeError` for an invalid target or option.
   */
  broadcast<S extends Service<object>>(
    service: S,
    targets?: readonly Target[],
    defaults?: CallOptions,
  ): Broadcast<S> {
    checkArrayOption("targets", targets);
    const fixedTargets = targets && [...targets];
    for (const target of fixedTargets ?? []) this.ics.checkTarget(target);
    return createBroadcast(
      this.#createBinding(service, defaults),
      () => fixedTargets ?? this.members,
    ) as Broadcast<S>;
  }

  /**
   * Stops starting calls from `channel`, and applies back-pressure to its senders; no call is dropped. Throws a
   * `RangeError` unless `channel` is from 7 to 63.
   */
  throttle(channel: number): void {
    this.ics.setChannelStopped(channel, true);
  }

  /** Resumes `channel` after `throttle`. Throws a `RangeError` unless `channel` is from 7 to 63. */
  resume(channel: number): void {
    this.ics.setChannelStopped(channel, false);
  }

  /**
   * Replaces `secret`, `tls` or both for new connections, inbound and outbound. An omitted option keeps its value,
   * and open connections stay open. Throws a `TypeError` or `RangeError`, and changes nothing, if a value is invalid,
   * a field of `tls` would be removed, or `ics://` would change between plain text, `secret` and `tls`.
   */
  setSecurity(credentials: Credentials): void {
    this.#security.update(credentials);
  }

  /** Returns a snapshot of this node's statistics. */
  stats(): Stats {
    return ics_stat(this.ics);
  }

  /** Waits for the calls in flight, for at most `limits.drainMs`, and then releases every socket and timer. */
  close(): Promise<void> {
    return this.ics.close();
  }

  /** @internal Restores the `newListener` listener, by which the engine detects listeners of `call`. */
  override removeAllListeners(...args: [eventName?: string | symbol]): this {
    super.removeAllListeners(...args);
    this.ics.events.setEmitter(this);
    return this;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #createBinding(service: Service<object>, defaults: CallOptions | undefined): Omit<ClientBinding, "target"> {
    checkService(service);
    if (defaults !== undefined) checkCallOptions(defaults);
    checkGssOption(defaults?.auth);
    return { ics: this.ics, service: service as Service, defaults, interceptors: this.#interceptors };
  }

  #resolveTarget(target: ClientTarget): TargetResolver {
    if (isStream(target)) return () => this.#streams.getRemote(target);
    const source = findCallerSource(target);
    if (source) return () => this.#streams.getCallerDestination(source);
    if (target === undefined)
      throw new TypeError(
        "target is undefined: context.connection is defined only for a call over tcp://, tls://, unix:// or a stream",
      );
    return resolveTargets(this.ics, target as Target | readonly Target[]);
  }
}

function isClientTarget(value: unknown): boolean {
  return (
    typeof value === "string" ||
    typeof value === "number" ||
    Array.isArray(value) ||
    isStream(value) ||
    findCallerSource(value) !== undefined
  );
}

/**
 * @internal Validates a target, a group or `"members"`, and returns a function that gives a service's destination.
 */
export function resolveTargets(ics: Ics, target: Target | readonly Target[]): TargetResolver {
  if (target === ALL_MEMBERS)
    return (service) => new LoadBalancer(ics, service, ALL_MEMBERS, () => ics.members);
  const targets: Target[] = [target].flat();
  for (const each of targets) ics.checkTarget(each);
  if (!Array.isArray(target)) return () => targets[0];
  if (targets.length === 0)
    throw new TypeError("target is an empty array: a group requires at least one target");
  return (service) => new LoadBalancer(ics, service, `the group ${targets.join(", ")}`, () => targets);
}
