import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { ics_nodedown, ics_nodeup, ics_seticsinfo } from "../../ics/index.ts";
import { startPair, waitUntil } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

/** Starts a TCP relay that can delay the data and the FIN of its current connections. */
async function startDelayingRelay(target: string) {
  const paths: { clientSocket: Socket; serverSocket: Socket; closed: Promise<unknown> }[] = [];
  const relay = createServer({ allowHalfOpen: true }, (clientSocket) => {
    const serverSocket = connect(Number(new URL(target).port), "127.0.0.1");
    for (const socket of [clientSocket, serverSocket]) socket.on("error", () => {});
    clientSocket.pipe(serverSocket).pipe(clientSocket);
    paths.push({
      clientSocket,
      serverSocket,
      closed: new Promise((resolve) => serverSocket.on("close", resolve)),
    });
  });
  onTestFinished(() => void relay.close());
  await once(relay.listen(0, "127.0.0.1"), "listening");

  function delayTraffic() {
    const delayed = paths.splice(0).map((path) => ({ ...path, chunks: [] as Buffer[] }));
    for (const { clientSocket, serverSocket, chunks } of delayed) {
      serverSocket.unpipe(clientSocket).resume();
      clientSocket.unpipe(serverSocket);
      clientSocket.on("data", (chunk) => chunks.push(chunk)).resume();
    }
    return {
      hasBytes: (bytes: Buffer) => delayed.some(({ chunks }) => Buffer.concat(chunks).includes(bytes)),
      async release() {
        for (const { serverSocket, chunks } of delayed) serverSocket.end(Buffer.concat(chunks));
        await Promise.all(delayed.map(({ closed }) => closed));
        for (const { clientSocket } of delayed) clientSocket.destroy();
      },
    };
  }
  return { address: `ics://127.0.0.1:${(relay.address() as AddressInfo).port}`, hold: delayTraffic };
}

function dropAddress({ client: { remotes } }, address) {
  const remote = remotes.findRemote(address, PROBE_V1);
  remote.link.destroy("cut");
  // These remotes never connect. Adding them triggers a sweep of the remote table.
  for (let index = 0; index < 1024; index++) remotes.findRemote(`memory://unused-${index}`, PROBE_V1);
  expect(remotes.all).not.toContain(remote);
}

test.each([
  ["a broken connection", true, (ics) => ics.client.remotes.getNode(2).link.destroy("cut")],
  ["ics_nodedown", true, (ics) => ics_nodedown(ics, 2)],
  ["the removal of a failed address", false, dropAddress],
])("a message that is delayed across %s never runs after a later one", async (_, isNode, breakLink) => {
  const seen: number[] = [];
  const { app, address } = await startPair({ NOTE: (n) => void seen.push(n) }, { id: 2 }, { id: 1 });
  app.on("lost", () => {});
  const network = await startDelayingRelay(address);
  const registerServer = () => {
    ics_seticsinfo(app.ics, 2, network.address);
    ics_nodeup(app.ics, 2);
  };
  registerServer();
  const probe = app.client(PROBE_V1, isNode ? 2 : network.address);
  await probe.NOTE.message(1);
  await waitUntil(() => seen.includes(1));

  const delay = network.hold();
  await probe.NOTE.message(0x4c415445);
  await waitUntil(() => delay.hasBytes(Buffer.from("LATE")));
  breakLink(app.ics, network.address);
  registerServer();
  await probe.NOTE.message(3);
  await waitUntil(() => seen.includes(3));
  await delay.release();
  await probe.NOTE.message(4);
  await waitUntil(() => seen.includes(4));
  expect(seen).toEqual([1, 3, 4]);
});
