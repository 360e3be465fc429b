import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { CALC_V1 } from "../../examples/calc/calc.gen.ts";
import { ICS_LOOPBACK, startNode, waitForAbort } from "../../src/testing/nodes.ts";
import {
  createTcpConnector,
  dialChannel,
  encodeFrameBody,
  encodeWords,
  parseFrame,
  sendRecord,
  startAcceptor,
} from "./testing/peer.ts";

const LINE = "x".repeat(1000);
const LONG_BODY = Buffer.concat([encodeWords(LINE.length), Buffer.from(LINE)]);

async function startSession(handlers, secret?: string) {
  const node = await startNode({ listen: [ICS_LOOPBACK], secret });
  node.serve(CALC_V1, handlers);
  const port = Number(new URL(node.addresses[0]).port);
  const pskCallback = () => ({ psk: Buffer.from(secret), identity: "ics" });
  const tls = { pskCallback, ciphers: "TLS_AES_128_GCM_SHA256", checkServerIdentity: () => undefined };
  const openSocket = secret ? () => connect(port, "127.0.0.1", tls) : createTcpConnector(port);
  const control = await dialChannel(openSocket, 0);
  const [calls, replies] = [
    await dialChannel(openSocket, 7, control.token),
    await dialChannel(openSocket, 5, control.token),
  ];
  onTestFinished(() => {
    for (const each of [control, calls, replies]) each.socket.destroy();
  });
  const sendCall = (xid: number, procedure: number, flags: number, body: Buffer) =>
    sendRecord(
      calls.socket,
      encodeWords(xid, 0x2000_0001, 1, procedure, flags & 1 ? 0 : 25_000),
      encodeFrameBody(flags, body),
    );
  return { open: openSocket, control, calls, replies, call: sendCall };
}

test.each([undefined, "0123456789abcdef"])(
  "our node replies to RPCs and heartbeats (secret: %s)",
  async (secret) => {
    const { call: sendCall, replies, control } = await startSession({ ADD: (a, b) => a + b }, secret);
    sendCall(9, 1, 0, encodeWords(2, 3));
    expect(await replies.readRecord()).toEqual(encodeWords(9, 4, 5));
    sendCall(10, 99, 0, encodeWords());
    expect(parseFrame(await replies.readRecord(), 4)).toEqual({
      xid: 10,
      flags: 1,
      body: encodeWords(3, 0, 0, 0),
    });
    sendRecord(control.socket, encodeWords(1));
    expect(await control.readRecord()).toEqual(encodeWords(2));
  },
);

test("our node runs a one-way message with an out-of-line buffer, and acknowledges it", async () => {
  const logged = Promise.withResolvers<string>();
  const { call: sendCall, calls } = await startSession({ LOG: logged.resolve });
  sendCall(1, 3, 1, LONG_BODY);
  expect(await logged.promise).toBe(LINE);
  expect(await calls.readRecord()).toEqual(encodeWords(1, LONG_BODY.length, 1, 1, 0));
});

test("a cancel aborts our handler", async () => {
  const started = Promise.withResolvers<AbortSignal>();
  const ADD = async (_a, _b, { signal }) => {
    started.resolve(signal);
    await waitForAbort(signal);
    return 0;
  };
  const { call: sendCall, control } = await startSession({ ADD });
  sendCall(1, 1, 0, encodeWords(2, 3));
  const signal = await started.promise;
  sendRecord(control.socket, encodeWords(3, 7, 1));
  await waitForAbort(signal);
  expect(signal.reason.code).toBe("CANCELLED");
});

test("our node rejects an unsupported protocol version", async () => {
  const { open: openSocket } = await startSession({});
  const { isAccepted, socket } = await dialChannel(openSocket, 0, undefined, 2);
  socket.destroy();
  expect(isAccepted).toBe(false);
});

test("the second peer serves our client", async () => {
  const [logged, blockedCall, controlRecord] = [
    Promise.withResolvers<Buffer>(),
    Promise.withResolvers(),
    Promise.withResolvers<Buffer>(),
  ];
  const { server, address } = await startAcceptor((procedure, body) => {
    if (procedure === 2) return [1, encodeWords(2, 0, 1, 3, 4, 0)];
    if (procedure === 3) logged.resolve(body);
    else if (body.readInt32BE() < 0) blockedCall.resolve();
    else return [0, encodeWords(body.readInt32BE() + body.readInt32BE(4))];
  }, controlRecord.resolve);
  onTestFinished(() => void server.close());
  const app = await startNode();
  const calc = app.client(CALC_V1, address);
  expect(await Promise.all([1, 2, 3, 4, 5].map((n) => calc.ADD(n, n)))).toEqual([2, 4, 6, 8, 10]);
  expect(await calc.ADD(2, 3, { priority: 2 })).toBe(5);
  await expect(calc.DIVIDE(1, 1)).rejects.toMatchObject({ code: "PROG_MISMATCH", low: 3, high: 4 });
  await calc.LOG.message(LINE);
  expect(await logged.promise).toEqual(LONG_BODY);
  const controller = new AbortController();
  const ticket = calc.ADD.send(-1, 0, { signal: controller.signal });
  await blockedCall.promise;
  controller.abort();
  await expect(ticket.wait()).rejects.toMatchObject({ code: "CANCELLED" });
  expect((await controlRecord.promise).subarray(0, 8)).toEqual(encodeWords(3, 7));
  await app.close();
});

/** The metadata `{ k: "v" }` and the frame of `ADD(2, 3)`, as docs/wire.md shows them. */
const METADATA = [1, 1, 0x6b00_0000, 1, 0x7600_0000];
const encodeMetadataCall = (metadata: number[]) =>
  encodeWords(9, 0x2000_0001, 1, 1, 25_000, 0x0800_0008, 4 * metadata.length, ...metadata, 2, 3);

test("our node advertises metadata in its session token, and reads it from a call", async () => {
  const { control, calls, replies } = await startSession({
    ADD: (a, b, { metadata }) => (metadata.k === "v" ? a + b : 0),
  });
  expect(control.token.subarray(0, 4).toString()).toBe("META");
  sendRecord(calls.socket, encodeMetadataCall(METADATA));
  expect(await replies.readRecord()).toEqual(encodeWords(9, 4, 5));
});

test.each([
  ["is empty", []],
  ["is truncated", METADATA.slice(0, -1)],
  ["has trailing bytes", [...METADATA, 0]],
  ["has 129 entries", [129, ...Array(258).fill(0)]],
  ["exceeds 16,384 bytes", [1, 0, 16_376, ...Array(4094).fill(0)]],
])("metadata that %s ends the session", async (_description, metadata) => {
  const { calls, replies } = await startSession({ ADD: (a, b) => a + b });
  calls.socket.on("error", () => {});
  sendRecord(calls.socket, encodeMetadataCall(metadata));
  expect(await replies.readRecord()).toBeUndefined();
});
