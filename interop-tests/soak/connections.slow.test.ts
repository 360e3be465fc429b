import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { createRange, startNode } from "../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { toWireIdentity } from "../../src/transport/channels/identity.ts";
import { encodeHello } from "../../src/transport/channels/testing/hello.ts";
import { xdr_welcome } from "../../src/transport/channels/wire.gen.ts";
import {
  createCall,
  encodeRecord,
  encodeWords,
  getPort,
  LAST_FRAGMENT,
} from "../../src/transport/onc/testing/wire.ts";
import { startPeerProcess } from "./testing/processes.ts";

const IS_FULL_RUN = import.meta.env.MODE === "soak";
const CONNECTION_COUNT = IS_FULL_RUN ? 5000 : 400;
const PARTIAL_FRAME = Buffer.concat([encodeWords([LAST_FRAGMENT + 2000]), Buffer.alloc(1000)]);

async function openAndExchange(address: string, first: Uint8Array, sockets: Socket[]) {
  const socket = connect(getPort(address), "127.0.0.1");
  sockets.push(socket);
  socket.write(first);
  const [response] = await once(socket, "data");
  return response.subarray(4);
}

/**
 * Each function opens one client's connections and waits for a response on each. The last connection carries
 * calls.
 */
const CONNECTORS = {
  tcp: (address, sockets) => openAndExchange(address, encodeRecord(createCall(1, 0)), sockets),
  async ics(address, sockets, sender) {
    const performHandshake = async (channel, session) => {
      const hello = encodeHello(sender, channel, session);
      const first = Buffer.concat([encodeWords([LAST_FRAGMENT + hello.length]), hello]);
      return xdr_welcome.decode(await openAndExchange(address, first, sockets)).offer.session;
    };
    await performHandshake(7, await performHandshake(0, null));
  },
};

test.for([
  ["ics", "idle"],
  ["ics", "stalled in a partial frame"],
  ["tcp", "idle"],
  ["tcp", "stalled in a partial frame"],
])(`${CONNECTION_COUNT} %s:// connections that are %s do not stop a server`, async ([scheme, state]) => {
  const server = await startPeerProcess("server");
  const address = server.addresses.find((each) => each.startsWith(scheme));
  const expectNewClientServed = async () => {
    const node = await startNode();
    expect(await node.client(PROBE_V1, address).ADD(2, 3)).toBe(5);
    await node.close();
  };
  await expectNewClientServed();
  const before = await server.measureUsage();

  const sender = toWireIdentity((await startNode()).ics);
  const sockets: Socket[] = [];
  const closeSockets = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(closeSockets);
  while (sockets.length < CONNECTION_COUNT) {
    const clients = createRange(50).map(async () => {
      const own: Socket[] = [];
      await CONNECTORS[scheme](address, own, sender).finally(() => sockets.push(...own));
      if (state !== "idle") await new Promise((resolve) => own.at(-1).write(PARTIAL_FRAME, resolve));
    });
    await Promise.all(clients);
  }
  await expectNewClientServed();
  const underLoad = await server.measureUsage();
  const getBytesPerConnection = (name) => Math.round((underLoad[name] - before[name]) / CONNECTION_COUNT);
  if (IS_FULL_RUN)
    console.log(
      `bytes for each connection: heap ${getBytesPerConnection("heap")}, buffers ${getBytesPerConnection("buffers")}, resident ${getBytesPerConnection("rss")}`,
    );
  expect(underLoad.sockets - before.sockets).toBe(CONNECTION_COUNT);
  expect(underLoad.timers).toBeLessThan(before.timers + 5);
  expect(getBytesPerConnection("heap") + getBytesPerConnection("buffers")).toBeLessThan(16 * 1024);

  closeSockets();
  await expect
    .poll(server.measureUsage, { timeout: 20_000 })
    .toSatisfy(({ sockets, heap }) => sockets <= before.sockets && heap < before.heap + 2 * 2 ** 20);
});
