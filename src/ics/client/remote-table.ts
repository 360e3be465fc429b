import type {
  GssTarget,
  Link,
  LinkOwner,
  ProgramVersion,
  Transport,
  TransportContext,
} from "../common/transport.ts";
import { createUnsupportedGssLink } from "./gss-option.ts";
import { IdleLinks } from "./idle-links.ts";
import { Remote } from "./remote.ts";
import type { ClientRuntime } from "./runtime.ts";

/** Unused remotes are removed when the table reaches this size, or twice its size after the last sweep. */
const MIN_SWEEP_SIZE = 1024;

/** Returns `id`, or throws a `RangeError` if it is not a valid node number. */
export function checkNodeId(id: number): number {
  if (Number.isInteger(id) && id >= 0 && id <= 0x7fff_ffff) return id;
  throw new RangeError(`invalid node number ${id}: expected an integer from 0 to ${0x7fff_ffff}`);
}

/** Maps addresses and node numbers to remotes, and URL schemes to transports. */
export class RemoteTable {
  /** The address for calls to this node's own number, regardless of the address that it advertises. */
  localAddress: string | undefined;
  /** Incremented when a node is added, removed or changes address, and after each sweep. */
  generation = 0;
  private readonly remotes = new Map<string | number, Remote>();
  private readonly context: TransportContext;
  private readonly runtime: ClientRuntime;
  private readonly transports: Readonly<Record<string, Transport>>;
  private readonly idleLinks: IdleLinks;
  /** Has each remote that is keyed by address, with a function that creates its successor. */
  private readonly factories = new WeakMap<Remote, () => Remote>();
  private nextSweepSize = MIN_SWEEP_SIZE;

  constructor(
    context: TransportContext,
    runtime: ClientRuntime,
    transports: Readonly<Record<string, Transport>>,
  ) {
    this.context = context;
    this.runtime = runtime;
    this.transports = transports;
    this.idleLinks = new IdleLinks(context.limits);
  }

  /** The number of open links, other than to node numbers, that have no pending call. */
  get idleLinkCount(): number {
    return this.idleLinks.count;
  }

  get all(): Remote[] {
    return [...this.remotes.values()].flatMap((remote) =>
      remote.gssRemotes ? [remote, ...remote.gssRemotes.values()] : remote,
    );
  }

  /** The remotes of node numbers and addresses, without those of streams, whose names do not recur. */
  get addressable(): Remote[] {
    return this.all.filter((remote) => remote.id !== undefined || this.factories.has(remote));
  }

  /** The numbers of the nodes that have an address and are not declared down, in ascending order. */
  get members(): number[] {
    const ids = [...this.remotes.values()].flatMap(({ id, state }) =>
      id === undefined || state === "down" ? [] : [id],
    );
    return ids.sort((a, b) => a - b);
  }

  /** Throws unless `target` is a valid node number or a callable address. */
  checkTarget(target: string | number): void {
    if (typeof target === "number") checkNodeId(target);
    else this.getTransport(target).checkAddress(target);
  }

  getTransport(address: string): Transport {
    const scheme = /^([a-z]+):\/\//i.exec(address)?.[1].toLowerCase();
    if (scheme && Object.hasOwn(this.transports, scheme)) return this.transports[scheme];
    const schemes = Object.keys(this.transports).map((name) => `${name}://`);
    throw new TypeError(
      `invalid address ${JSON.stringify(address)}: expected one of the schemes ${schemes.join(", ")}`,
    );
  }

  /**
   * Returns the remote for `target`, creating one for a new address. Returns undefined for an unknown node.
   */
  findRemote(target: string | number, service: ProgramVersion, gss?: GssTarget): Remote | undefined {
    if (gss) return this.findGssRemote(target, gss);
    const existing = this.remotes.get(target);
    if (existing || typeof target === "number") return existing;
    if (!this.getTransport(target).hasPortPerService?.(target)) return this.createRemote(target, target);
    const key = `${target} ${service.program} ${service.version}`;
    return this.remotes.get(key) ?? this.createRemote(key, target, service);
  }

  /** Returns the remote that reaches the node or stream of `base` with the context `gss`. */
  getGssRemote(base: Remote, gss: GssTarget): Remote {
    if (base.state === "down") return base;
    base.gssRemotes ??= new Map();
    const { id, address, createGssLink } = base;
    const createLink = (owner: LinkOwner): Link =>
      createGssLink?.(owner, gss) ?? this.createLink(address, owner, gss, gss);
    return base.gssRemotes.getOrInsertComputed(gss.key, () => {
      const remote = new Remote(this.runtime, id, address, createLink);
      remote.state = base.state;
      return remote;
    });
  }

  getNode(id: number): Remote | undefined {
    return this.remotes.get(id);
  }

  /** Sets the address of node `id`. A changed address creates a `booting` remote and fails pending calls. */
  setNode(id: number, address: string): Remote {
    const previous = this.remotes.get(checkNodeId(id));
    if (previous?.address === address && previous.state !== "down") return previous;
    const remote = this.createRemote(id, address);
    remote.state = "booting";
    this.generation++;
    previous?.detach(`the address of node ${id} changed to ${address}`);
    return remote;
  }

  /** Adds a remote whose link is not created by a transport, such as a user's stream. */
  addCustomLink(key: string, address: string, createLink: (owner: LinkOwner) => Link): Remote {
    return this.storeRemote(key, new Remote(this.runtime, undefined, address, createLink));
  }

  /** Removes a remote of `addCustomLink`. Its pending and later calls fail with `NODE_DOWN`. */
  removeCustomLink(key: string): void {
    this.remotes.get(key)?.refuseCalls("the connection has closed");
    this.remotes.delete(key);
  }

  /**
   * Returns the remote of `address` for the callback services that `callbackKey` identifies. It is never closed for
   * being idle, since the server could then not call. `configureRemote` is called with each new remote.
   */
  findCallbackRemote(
    address: string,
    service: ProgramVersion,
    callbackKey: string,
    configureRemote: (remote: Remote) => void,
  ): Remote {
    const hasOwnPort = this.getTransport(address).hasPortPerService?.(address);
    const key = `${address} ${hasOwnPort ? `${service.program} ${service.version}` : ""} callbacks ${callbackKey}`;
    const createRemote = (): Remote => {
      const remote = this.addCustomLink(key, address, (owner) => this.createLink(address, owner, service));
      configureRemote(remote);
      this.factories.set(remote, createRemote);
      return remote;
    };
    return this.remotes.get(key) ?? createRemote();
  }

  private findGssRemote(target: string | number, gss: GssTarget): Remote | undefined {
    if (typeof target === "number") return this.remotes.get(target)?.getGssDestination(gss);
    const key = `${target} ${gss.key}`;
    return this.remotes.get(key) ?? this.createRemote(key, target, gss, gss);
  }

  private createLink(address: string, owner: LinkOwner, service?: ProgramVersion, gss?: GssTarget): Link {
    const transport = this.getTransport(address);
    const createPlainLink = (linkOwner: LinkOwner): Link =>
      transport.link(address, linkOwner, this.context, service);
    if (!gss) return createPlainLink(owner);
    return (
      transport.protectLink?.(gss, createPlainLink, owner, this.context) ?? createUnsupportedGssLink(address)
    );
  }

  private createRemote(
    key: string | number,
    address: string,
    service?: ProgramVersion,
    gss?: GssTarget,
  ): Remote {
    this.checkTarget(address);
    const id = typeof key === "number" ? key : undefined;
    const linkAddress = (id !== undefined && id === this.context.id && this.localAddress) || address;
    const createLink = (owner: LinkOwner): Link => this.createLink(linkAddress, owner, service, gss);
    const remote = new Remote(
      this.runtime,
      id,
      address,
      createLink,
      id === undefined ? this.idleLinks : undefined,
    );
    if (id === undefined) this.factories.set(remote, () => this.createRemote(key, address, service, gss));
    return this.storeRemote(key, remote);
  }

  private storeRemote(key: string | number, remote: Remote): Remote {
    if (this.remotes.size >= this.nextSweepSize) this.removeUnusedRemotes();
    this.remotes.set(key, remote);
    return remote;
  }

  private removeUnusedRemotes(): void {
    for (const [key, remote] of this.remotes) {
      if (remote.id !== undefined || remote.gssRemotes || !remote.isUnused) continue;
      this.remotes.delete(key);
      const createSuccessor = this.factories.get(remote);
      if (createSuccessor) remote.redirectCalls(() => this.remotes.get(key) ?? createSuccessor());
    }
    this.generation++;
    this.nextSweepSize = Math.max(MIN_SWEEP_SIZE, 2 * this.remotes.size);
  }
}
