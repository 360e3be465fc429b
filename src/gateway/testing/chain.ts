import { once } from "node:events";
import { connect } from "node:net";
import { onTestFinished } from "vitest";
import { createRange, ICS_LOOPBACK, startNode } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

export const ONC = "tcp://127.0.0.1:0";

/** Starts a chain of nodes: a gateway on each of `addresses` except the last, and the server on the last. */
export async function startChain(addresses, handlers, { service = undefined, limits = {} } = {}) {
  const server = await startNode({ listen: [addresses.at(-1)] });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b, ...handlers });
  const gateways = [];
  let [address] = server.addresses;
  for (const listen of addresses.slice(0, -1).reverse()) {
    const gateway = await startNode({ listen: [listen], limits });
    if (service) gateway.forward(service, address);
    else gateway.forward(address);
    gateways.unshift(gateway);
    [address] = gateway.addresses;
  }
  const app = await startNode();
  return { server, gateways, app, address, probe: app.client(PROBE_V1, address) };
}

/** Encodes an ONC RPC call record whose arguments are the 32-bit `words`, followed by `paddingBytes` zero bytes. */
export function encodeRecord(xid, procedure, words, paddingBytes = 0) {
  const recordWords = [
    0,
    xid,
    0,
    2,
    PROBE_V1.program,
    PROBE_V1.version,
    procedure.number,
    0,
    0,
    0,
    0,
    ...words,
  ];
  const bytes = Buffer.alloc(4 * recordWords.length + paddingBytes);
  recordWords[0] = 2 ** 31 + bytes.length - 4;
  for (const [index, word] of recordWords.entries()) bytes.writeUInt32BE(word, 4 * index);
  return bytes;
}

export const encodeNotes = (count) =>
  Buffer.concat(createRange(count).map((n) => encodeRecord(n, PROBE_V1.procedures.NOTE, [n])));

export async function connectRawSocket(address) {
  const socket = connect(Number(new URL(address).port), "127.0.0.1");
  onTestFinished(() => void socket.destroy());
  const received = [];
  socket.on("data", (chunk) => received.push(chunk));
  await once(socket, "connect");
  return { socket, received, closed: once(socket, "close") };
}

/** Simulates a crash and restart: destroys the server's connections, and leaves its listener open. */
export function dropConnections(server) {
  for (const { source } of server.ics.server.receiveQueues) source.connection.destroy("dropped by the test");
}

export const CHAINS = [
  ["ONC RPC to ICS", [ONC, ICS_LOOPBACK]],
  ["ONC RPC to ONC RPC", [ONC, ONC]],
  ["ONC RPC to ONC RPC over ICS", [ONC, ICS_LOOPBACK, ONC]],
];
