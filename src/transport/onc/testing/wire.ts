/** Mock peers on raw sockets, which share no code with the transport. Messages are arrays of 32-bit words. */
import { createSocket, type RemoteInfo } from "node:dgram";
import { on, once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { startNode } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";

export const TCP = { listen: ["tcp://127.0.0.1:0"] };
export const UDP = { listen: ["udp://127.0.0.1:0"] };
export const [ADD, ECHO, WORK, NOTE, TOUCH] = [1, 2, 4, 5, 6];
export const LAST_FRAGMENT = 0x8000_0000;

export function encodeWords(words: number[]) {
  const bytes = Buffer.alloc(4 * words.length);
  for (const [index, word] of words.entries()) bytes.writeUInt32BE(word >>> 0, 4 * index);
  return bytes;
}

function decodeWords(bytes: Buffer) {
  return Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readUInt32BE(4 * index));
}

export function encodeRecord(words: number[]) {
  return encodeWords([LAST_FRAGMENT + 4 * words.length, ...words]);
}

export function createCall(xid: number, procedure: number, args: number[] = [], credential = [0, 0]) {
  return [xid, 0, 2, PROBE_V1.program, 1, procedure, ...credential, 0, 0, ...args];
}

export function createSuccessReply(xid: number, ...result: number[]) {
  return [xid, 1, 0, 0, 0, 0, ...result];
}

export function getPort(address: string) {
  return Number(new URL(address).port);
}

export function createStreamPeer(socket: Socket) {
  onTestFinished(() => void socket.destroy());
  socket.setNoDelay(true).on("error", () => {});
  const closed = new Promise((resolve) => socket.on("close", resolve));
  const closeController = new AbortController();
  closed.then(() => closeController.abort());
  async function readBytes(count: number): Promise<Buffer> {
    const buffered = socket.read(count);
    if (buffered) return buffered;
    for await (const _ of on(socket, "readable", { signal: closeController.signal })) {
      const bytes = socket.read(count);
      if (bytes) return bytes;
    }
    throw new Error("the connection was closed");
  }
  const readRecord = async () => readBytes((await readBytes(4)).readUInt32BE() - LAST_FRAGMENT);
  return {
    socket,
    closed,
    readRecord,
    readWords: async () => decodeWords(await readRecord()),
    send: (...messages: number[][]) => socket.write(Buffer.concat(messages.map(encodeRecord))),
  };
}

export async function connectTcpClient(address: string) {
  const socket = connect(getPort(address), "127.0.0.1");
  await once(socket, "connect");
  return createStreamPeer(socket);
}

/** Starts a mock TCP server, and creates a real client for it. */
export async function startTcpServer(options = {}) {
  const server = createServer();
  const connections = on(server, "connection");
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const app = await startNode(options);
  const acceptPeer = async () => createStreamPeer((await connections.next()).value[0]);
  return { app, address, accept: acceptPeer, probe: app.client(PROBE_V1, address) };
}

/** Creates a mock UDP peer that sends to `target`, or to the sender of the last datagram that it read. */
export async function createUdpPeer(target?: string) {
  const socket = createSocket("udp4");
  const messages = on(socket, "message");
  onTestFinished(() => void socket.close());
  await once(socket.bind(0, "127.0.0.1"), "listening");
  let port = target ? getPort(target) : 0;
  return {
    address: `udp://127.0.0.1:${socket.address().port}`,
    getRemoteAddress: () => `udp://127.0.0.1:${port}`,
    send(...all: number[][]) {
      for (const words of all) socket.send(encodeWords(words), port, "127.0.0.1");
    },
    async readWords() {
      const [bytes, sender] = (await messages.next()).value as [Buffer, RemoteInfo];
      port = sender.port;
      return decodeWords(bytes);
    },
  };
}
