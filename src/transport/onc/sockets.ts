import { once } from "node:events";
import { type AddressInfo, connect, type NetConnectOpts, type Socket } from "node:net";
import type { Listener, TransportContext } from "../../ics/common/transport.ts";
import { loadDns } from "../../util/builtins.ts";
import { type BindOptions, bindServer } from "../stream/bind-server.ts";
import { createPlainServer } from "../stream/plain-server.ts";
import { StreamListener } from "./stream/listener.ts";

export async function openStream(options: NetConnectOpts, signal?: AbortSignal): Promise<Socket> {
  const socket = connect({ ...options, allowHalfOpen: true });
  await once(socket, "connect", { signal }).catch((error) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

export async function listenForStreams(
  context: TransportContext,
  options: BindOptions,
  formatBoundAddress: (bound: AddressInfo) => string,
  formatPeerAddress: (socket: Socket) => string,
): Promise<Listener> {
  let listener: StreamListener | undefined;
  // Under node:cluster, a connection that waited in the backlog may arrive before the `listening` event.
  const getListener = (): StreamListener =>
    (listener ??= new StreamListener(context, formatBoundAddress(server.address() as AddressInfo), () =>
      server.close(),
    ));
  const server = createPlainServer((socket, dial) =>
    getListener().accept(dial, { address: formatPeerAddress(socket) }),
  );
  await bindServer(server, options, context);
  return getListener();
}

/** Resolves `name`, preferring IPv4: UDP cannot try each address in turn, and legacy servers listen only on IPv4. */
export async function resolvePreferredIp(name: string): Promise<string> {
  return (await loadDns().lookup(name, { order: "ipv4first" })).address;
}
