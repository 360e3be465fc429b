import { once } from "node:events";
import { type AddressInfo, connect, type Socket } from "node:net";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { createPlainServer } from "./plain-server.ts";

async function startEchoServer() {
  const buffer = Buffer.alloc(16);
  const peers: string[] = [];
  const sockets: Socket[] = [];
  const server = createPlainServer((accepted, dial) => {
    peers.push(`${accepted.remoteAddress}:${accepted.remotePort}`);
    const socket = dial({ buffer, callback: (length) => socket.write(buffer.toString("utf8", 0, length)) });
    sockets.push(socket.on("end", () => socket.end("after the half-close")));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const connectClient = () => connect((server.address() as AddressInfo).port, "127.0.0.1");
  return { server, buffer, peers, sockets, connectClient };
}

test("an accepted socket reads into the onread buffer, and can write after a half-close", async () => {
  const { buffer, peers, connectClient } = await startEchoServer();
  const client = connectClient();
  await once(client, "connect");
  const { localPort } = client;
  expect((await client.end("data ").toArray()).join("")).toBe("data after the half-close");
  expect(buffer.toString("utf8", 0, 5)).toBe("data ");
  expect(peers).toEqual([`127.0.0.1:${localPort}`]);
});

test("a connection counts for maxConnections and server.close until its socket closes", async () => {
  const { server, sockets, connectClient } = await startEchoServer();
  const getConnectionCount = promisify(server.getConnections.bind(server));
  server.maxConnections = 1;
  connectClient().resume();
  await once(server, "connection");
  connectClient().resume();
  await once(server, "drop");
  const closed = once(server.close(), "close");
  expect(await getConnectionCount()).toBe(1);
  sockets[0].destroy();
  await closed;
  expect(await getConnectionCount()).toBe(0);
});
