/** Relays between a real client and server that mutate selected messages, to fuzz either end. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { applyMutation, type Mutation } from "./fuzz.ts";

export interface Fault {
  /** The index of the message to mutate, among those sent to the fault target on all connections. */
  index: number;
  mutation: Mutation;
  /**
   * `whole` writes a valid record mark, `fragments` splits the record in two, and `raw` also mutates the
   * mark.
   */
  framing: "whole" | "fragments" | "raw";
}

export type FaultTarget = "server" | "client";

const HOST = "127.0.0.1";
const LAST_FRAGMENT_FLAG = 0x8000_0000;

function addRecordMark(body: Buffer, flag = LAST_FRAGMENT_FLAG): Buffer {
  const mark = Buffer.alloc(4);
  mark.writeUInt32BE(flag + body.length);
  return Buffer.concat([mark, body]);
}

function corruptRecord(record: Buffer, { mutation, framing }: Fault): Buffer {
  if (framing === "raw") return applyMutation(record, mutation);
  const body = applyMutation(record.subarray(4), mutation);
  if (framing === "whole") return addRecordMark(body);
  const splitOffset = mutation.changes[0].from % (body.length + 1);
  return Buffer.concat([
    addRecordMark(body.subarray(0, splitOffset), 0),
    addRecordMark(body.subarray(splitOffset)),
  ]);
}

type FaultSelector = (receiver: FaultTarget) => Fault | undefined;

async function relayStreams(port: number, selectFault: FaultSelector) {
  const sockets: Socket[] = [];
  function relayRecords(from: Socket, to: Socket, receiver: FaultTarget) {
    let buffered = Buffer.alloc(0);
    const getNextRecordBytes = () =>
      buffered.length < 4 ? Infinity : 4 + (buffered.readUInt32BE() % LAST_FRAGMENT_FLAG);
    sockets.push(from.setNoDelay(true));
    from.on("error", () => to.destroy()).on("end", () => to.end());
    from.on("data", (chunk) => {
      buffered = Buffer.concat([buffered, chunk]);
      while (buffered.length >= getNextRecordBytes()) {
        const [record, fault] = [buffered.subarray(0, getNextRecordBytes()), selectFault(receiver)];
        buffered = buffered.subarray(record.length);
        to.write(fault ? corruptRecord(record, fault) : record);
      }
    });
  }
  const server = createServer({ allowHalfOpen: true }, (clientSocket) => {
    const serverSocket = connect({ port, host: HOST, allowHalfOpen: true });
    relayRecords(clientSocket, serverSocket, "server");
    relayRecords(serverSocket, clientSocket, "client");
  });
  await once(server.listen(0, HOST), "listening");
  const closeSockets = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { port: (server.address() as AddressInfo).port, close: closeSockets };
}

async function relayDatagrams(port: number, selectFault: FaultSelector) {
  let clientPort = 0;
  const socket = createSocket("udp4", (message, sender) => {
    const isReply = sender.port === port;
    if (!isReply) clientPort = sender.port;
    const fault = selectFault(isReply ? "client" : "server");
    if (clientPort)
      socket.send(
        fault ? applyMutation(message, fault.mutation) : message,
        isReply ? clientPort : port,
        HOST,
      );
  });
  await once(socket.bind(0, HOST), "listening");
  return { port: socket.address().port, close: () => void socket.close() };
}

/** Starts a loopback relay to the server at `target`. */
export async function startMutatingRelay(target: string, faultTarget: FaultTarget, faults: readonly Fault[]) {
  const { protocol, port } = new URL(target);
  let messageCount = 0;
  const selectFault: FaultSelector = (receiver) => {
    if (receiver !== faultTarget) return undefined;
    messageCount++;
    return faults.find(({ index }) => index === messageCount - 1);
  };
  const relay = await (protocol === "udp:" ? relayDatagrams : relayStreams)(Number(port), selectFault);
  return { address: `${protocol}//${HOST}:${relay.port}`, close: relay.close };
}
