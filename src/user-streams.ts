import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { describeValue } from "../xdr/error.ts";
import { ConnectionDestination } from "./ics/client/connection-destination.ts";
import { createUnsupportedGssLink } from "./ics/client/gss-option.ts";
import type { Destination } from "./ics/client/handle.ts";
import type { Remote } from "./ics/client/remote.ts";
import type { Link, LinkOwner, Peer, ProgramVersion } from "./ics/common/transport.ts";
import type { Ics } from "./ics/engine.ts";
import { createGssLink } from "./transport/onc/gss/lazy-link.ts";
import { StreamLink } from "./transport/onc/stream/link.ts";
import { StreamListener } from "./transport/onc/stream/listener.ts";
import type { StreamSource } from "./transport/onc/stream/source.ts";
import type { Connection } from "./transport/stream/connection.ts";
import { loadCrypto } from "./util/builtins.ts";
import { checkOptionNames, type OptionNames } from "./util/validate-options.ts";

/** The options of `Node.accept`. */
export interface AcceptOptions {
  /** What `context.peer` reports for the stream's calls. The default has the address `stream://N`. */
  readonly peer?: Omit<Peer, "incarnation"> | undefined;
}

const PEER_FIELDS: OptionNames<Omit<Peer, "incarnation">> = { address: true, id: true, certificate: true };

/** A Kerberos context protects only the calls of the side that created it, on a connection of its own. */
export const NO_GSS_REASON =
  "auth.gss is not supported on a connection that carries calls in both directions";

/** The two directions of one stream. */
interface StreamState {
  address: string;
  remote?: Remote;
  /** Receives the calls, if it was created before the remote connected. */
  source?: StreamSource;
  /** Set once the remote's link, with or without RPCSEC_GSS, has started to read the stream. */
  connectedLink?: StreamLink;
  isServed?: boolean;
  /** The only services that the peer may call, unless `accept` serves the stream. */
  callbacks?: ProgramVersion[];
}

export function isStream(value: unknown): value is Duplex {
  return typeof (value as Duplex)?.pipe === "function";
}

function checkBinaryStream(stream: Duplex): void {
  if (stream.readableEncoding)
    throw new TypeError(
      `expected a binary stream, but stream.readableEncoding is ${stream.readableEncoding}: do not call setEncoding`,
    );
}

function checkPeer(peer: Peer): void {
  checkOptionNames("peer field", peer, PEER_FIELDS);
  if (typeof peer?.address !== "string")
    throw new TypeError(`peer.address must be a string, not ${describeValue(peer?.address)}`);
  if (peer.id !== undefined && !Number.isInteger(peer.id))
    throw new TypeError(`peer.id must be an integer, not ${describeValue(peer.id)}`);
  if (peer.certificate !== undefined && !(peer.certificate instanceof loadCrypto().X509Certificate))
    throw new TypeError(
      `peer.certificate must be an X509Certificate, not ${describeValue(peer.certificate)}`,
    );
}

/** ONC RPC over user-supplied streams, which are not reconnected, and callbacks on any stream. */
export class UserStreams {
  private readonly ics: Ics;
  private readonly states = new WeakMap<Duplex, StreamState>();
  /** The connections that clients with `callbacks` have opened to an address. */
  private readonly dialedConnections = new WeakMap<StreamSource, Destination>();
  private listener: StreamListener | undefined;
  private streamCount = 0;
  private remoteCount = 0;

  constructor(ics: Ics) {
    this.ics = ics;
  }

  /** Returns the remote that sends calls on `stream`, creating it on first use. */
  getRemote(stream: Duplex): Remote {
    const state = this.getState(stream);
    state.remote ??= this.createRemote(stream, state);
    return state.remote;
  }

  /** Returns the destination that calls the peer of `source`, on that connection only. */
  getCallerDestination(source: StreamSource): Destination {
    if (source.context !== this.ics)
      throw new TypeError("the target is a connection of another node: use the node that received the call");
    const dialed = this.dialedConnections.get(source);
    if (dialed) return dialed;
    const { stream } = source.connection;
    this.states.getOrInsert(stream, {
      address: source.peer.address,
      source,
      isServed: true,
    });
    return this.getRemote(stream);
  }

  /** Returns the remote of `target` on whose connections the server may call `callbacks`. */
  getCallbackRemote(target: string | Duplex, service: ProgramVersion, callbacks: ProgramVersion[]): Remote {
    if (typeof target !== "string") {
      const state = this.getState(target);
      if (state.isServed) state.callbacks?.push(...callbacks);
      else this.serveStream(target, { address: state.address }, callbacks);
      return this.getRemote(target);
    }
    const key = [...new Set(callbacks.map(({ program, version }) => `${program}v${version}`))].sort().join();
    // Created now, since `close()` drains only the listeners that exist when it starts.
    const listener = this.getListener();
    return this.ics.client.remotes.findCallbackRemote(target, service, key, (remote) => {
      remote.createGssLink = () => createUnsupportedGssLink(target, NO_GSS_REASON);
      (remote.link as StreamLink).serveCalls((connection) => {
        const socket = connection.stream as TLSSocket;
        const certificate = socket.authorized ? socket.getPeerX509Certificate() : undefined;
        const source = listener.accept(connection, { address: target, certificate }, callbacks);
        this.dialedConnections.set(source, new ConnectionDestination(remote, source.callerConnection));
        return source;
      });
    });
  }

  /** Serves the calls that arrive on `stream`. */
  accept(stream: Duplex, options: AcceptOptions): void {
    if (!this.ics.isOpen) throw new Error("cannot accept a stream: this node is closed");
    checkOptionNames("accept option", options, { peer: true });
    const peer = options?.peer;
    if (peer !== undefined) checkPeer(peer);
    const state = this.getState(stream);
    if (state.isServed)
      throw new Error(
        "cannot accept a stream that is already served, by accept() or by a client's 'callbacks'",
      );
    this.serveStream(stream, peer ?? { address: state.address }, undefined);
  }

  private getState(stream: Duplex): StreamState {
    return this.states.getOrInsertComputed(stream, () => {
      checkBinaryStream(stream);
      return { address: `stream://${++this.streamCount}` };
    });
  }

  private getListener(): StreamListener {
    if (!this.listener) {
      this.listener = new StreamListener(this.ics, "stream://", () => {});
      this.ics.addListener(this.listener);
    }
    return this.listener;
  }

  private serveStream(stream: Duplex, peer: Peer, callbacks: ProgramVersion[] | undefined): void {
    const state = this.getState(stream);
    if (state.connectedLink?.parseReply) throw new TypeError(`cannot serve the stream: ${NO_GSS_REASON}`);
    state.address = peer.address;
    state.isServed = true;
    state.callbacks = callbacks;
    // A client that half-closes the stream must still receive its replies.
    stream.allowHalfOpen = true;
    if (stream.destroyed || this.ics.isClosed) return;
    const listener = this.getListener();
    const createSource = (input: Duplex | Connection): StreamSource =>
      listener.accept(input, peer, callbacks);
    if (state.connectedLink) state.connectedLink.serveCalls(createSource);
    else state.source = createSource(stream);
  }

  private createRemote(stream: Duplex, state: StreamState): Remote {
    const { ics } = this;
    const { address } = state;
    // The link adds its error listener at the first call; an earlier error would otherwise be uncaught.
    stream.on("error", () => {});
    const createLink = (owner: LinkOwner): Link => {
      const claimStream = (): StreamSource | undefined => {
        if (!stream.writable || !stream.readable || state.source?.hasEnded)
          throw stream.errored ?? new Error("the stream passed to client() has ended");
        if (link.parseReply && state.isServed) throw new Error(NO_GSS_REASON);
        if (state.connectedLink)
          throw new Error(
            "the stream passed to client() is in use: with auth.gss, it carries one version, service and protection, and no other calls",
          );
        state.connectedLink = link;
        return state.source;
      };
      const link: StreamLink = new StreamLink(address, async () => stream, owner, ics);
      link.claimStream = claimStream;
      return link;
    };
    const key = `stream ${++this.remoteCount}`;
    const remote = ics.addCustomLink(key, address, createLink);
    remote.createGssLink = (owner, gss) =>
      state.isServed
        ? createUnsupportedGssLink(address, NO_GSS_REASON)
        : createGssLink(gss, createLink, owner, ics);
    const removeRemote = (): void => ics.client.remotes.removeCustomLink(key);
    if (state.source?.hasEnded) removeRemote();
    else void state.source?.callerConnection.closed.then(removeRemote);
    return remote;
  }
}
