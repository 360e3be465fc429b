import { Socket } from "node:dgram";
import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { discover, listPrograms } from "../index.ts";
import { RPCB_V4 } from "../rpcbind/rpcbind.gen.ts";
import { PortmapperTable } from "../rpcbind/table.ts";
import {
  createRange,
  expectRpcError,
  startNode,
  startPair,
  waitForEvent,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { Backoff } from "./backoff.ts";
import { readReply } from "./channels/frames.ts";
import { toWireIdentity } from "./channels/identity.ts";
import { encodeHello } from "./channels/testing/hello.ts";
import { ICS_MAGIC, ICS_VERSION, xdr_welcome } from "./channels/wire.gen.ts";
import { openWithReservedPort } from "./onc/reserved-port.ts";
import {
  ADD,
  connectTcpClient,
  createCall,
  createSuccessReply,
  createUdpPeer,
  encodeRecord,
  encodeWords,
  LAST_FRAGMENT,
  startTcpServer,
  TCP,
  UDP,
} from "./onc/testing/wire.ts";
import { createDataView } from "./stream/record-reader.ts";
import { RecordWriter } from "./stream/record-writer.ts";

const createAuthField = (bytes) => [0, bytes, ...createRange(Math.ceil(bytes / 4))];
const createCallWithAuth = (credential, verifier, args) => [
  ...createCall(1, 0).slice(0, 6),
  ...createAuthField(credential),
  ...createAuthField(verifier),
  ...args,
];

async function isDropped(peer, bytes) {
  peer.socket.resume().write(bytes);
  await peer.closed;
  return peer.socket.bytesRead === 0;
}

test.each([
  ["a credential", createCallWithAuth(400, 0, []), createCallWithAuth(401, 0, [])],
  ["a verifier", createCallWithAuth(0, 400, []), createCallWithAuth(0, 401, [])],
])("%s at its limit is answered, and one over it closes the connection", async (_, under, over) => {
  const { address } = await startPair({}, { ...TCP, limits: { maxMessageBytes: 1000 } });
  const peer = await connectTcpClient(address);
  peer.send(under);
  expect((await peer.readWords()).slice(0, 2)).toEqual([1, 1]);
  expect(await isDropped(await connectTcpClient(address), encodeRecord(over))).toBe(true);
});

test("a record at its limit is answered, one over it is rejected, and one 256 MiB over it closes the connection", async () => {
  const { server, address } = await startPair({}, { ...TCP, limits: { maxMessageBytes: 1000 } });
  server.on("fault", () => {});
  const peer = await connectTcpClient(address);
  peer.send(createCallWithAuth(400, 400, createRange(250)), createCallWithAuth(400, 400, createRange(251)));
  expect([await peer.readWords(), await peer.readWords()]).toEqual([
    createSuccessReply(1),
    [1, 1, 0, 0, 0, 5],
  ]);
  expect(
    await isDropped(await connectTcpClient(address), encodeWords([LAST_FRAGMENT + 1841 + 2 ** 28])),
  ).toBe(true);
});

test("a handshake record is limited to 1,024 bytes", async () => {
  const { address } = await startPair({});
  const encodeHandshake = (length) =>
    Buffer.concat([
      encodeWords([LAST_FRAGMENT + length, ICS_MAGIC, ICS_VERSION + 1]),
      Buffer.alloc(length - 8),
    ]);
  const peer = await connectTcpClient(address);
  peer.socket.write(encodeHandshake(1024));
  expect(xdr_welcome.decode(await peer.readRecord()).reason).toContain("version");
  expect(await isDropped(await connectTcpClient(address), encodeHandshake(1025))).toBe(true);
});

test("a listener accepts maxConnections connections, and closes the next", async () => {
  const { address } = await startPair({}, { ...TCP, limits: { maxConnections: 3 } });
  for (const n of createRange(3)) {
    const peer = await connectTcpClient(address);
    peer.send(createCall(n, ADD, [n, 1]));
    expect(await peer.readWords()).toEqual(createSuccessReply(n, n + 1));
  }
  expect(await isDropped(await connectTcpClient(address), encodeRecord(createCall(1, 0)))).toBe(true);
});

test("incomplete records may total maxPartialBytes plus one record, after which stalled connections are evicted", async () => {
  const { server, address } = await startPair(
    {},
    { ...TCP, limits: { maxPartialBytes: 96, maxStallMs: 3000 } },
  );
  const fault = waitForEvent(server, "fault");
  const whole = encodeRecord(createCall(1, ADD, [2, 3]));
  const startPartialRecord = async (bytes) => {
    const peer = await connectTcpClient(address);
    // The reply to the first call confirms that the server has read the partial record after it.
    peer.socket.write(Buffer.concat([encodeRecord(createCall(0, 0)), whole.subarray(0, 4 + bytes)]));
    await peer.readWords();
    const finishRecord = () => {
      peer.socket.write(whole.subarray(4 + bytes));
      return peer.readWords();
    };
    return { ...peer, finish: finishRecord };
  };
  for (const peer of [
    await startPartialRecord(30),
    await startPartialRecord(30),
    await startPartialRecord(30),
  ]) {
    expect(await peer.finish()).toEqual(createSuccessReply(1, 5));
  }
  const [oldest, , , waiting] = [
    await startPartialRecord(30),
    await startPartialRecord(30),
    await startPartialRecord(30),
    await startPartialRecord(30),
  ];
  expect(server.stats().usage.partialBytes).toBe(3 * 48);
  oldest.socket.resume();
  expect(await waiting.finish()).toEqual(createSuccessReply(1, 5));
  await oldest.closed;
  expect((await fault).error).toContain("limits.maxPartialBytes = 96");
});

test("a stalled ICS channel does not block a call that is larger than maxPartialBytes", async () => {
  const limits = { maxPartialBytes: 1000, maxStallMs: 1000 };
  const { server, app, address, probe } = await startPair({}, { limits });
  server.on("fault", () => {});
  const openChannel = async (channel, session, more) => {
    const peer = await connectTcpClient(address);
    const hello = encodeHello(toWireIdentity(app.ics), channel, session);
    peer.socket.write(Buffer.concat([encodeWords([LAST_FRAGMENT + hello.length]), hello, encodeWords(more)]));
    return { ...peer, session: xdr_welcome.decode(await peer.readRecord()).offer.session };
  };
  const stalled = await openChannel(7, (await openChannel(0, null, [])).session, [
    LAST_FRAGMENT + 2000,
    ...createRange(200),
  ]);
  stalled.socket.resume();
  expect((await probe.ECHO(new Uint8Array(2 ** 20))).length).toBe(2 ** 20);
  await stalled.closed;
});

test.each([
  [2, 7],
  [3, "NODE_DOWN"],
])("an idempotent call that loses %i connections results in %s", async (lossCount, outcome) => {
  const { probe, accept } = await startTcpServer();
  const result = probe.READ(7).catch((error) => error.code);
  for (const send of createRange(3)) {
    const peer = await accept();
    const [xid] = await peer.readWords();
    if (send < lossCount) peer.socket.destroy();
    else peer.send(createSuccessReply(xid, 7));
  }
  expect(await result).toBe(outcome);
});

test("a Unix socket path is limited to 107 bytes", async () => {
  const node = await startNode();
  const createClient = (bytes) => node.client(PROBE_V1, `unix:///${"p".repeat(bytes - 1)}`);
  expect(() => createClient(107)).not.toThrow();
  expect(() => createClient(108)).toThrow("at most 107 bytes");
});

test("a UDP reply is limited to one datagram", async () => {
  const ECHO = (blob) => new Uint8Array(65_476 + blob.length);
  const { server, probe } = await startPair({ ECHO }, UDP);
  server.on("fault", () => {});
  expect((await probe.ECHO(new Uint8Array(0))).length).toBe(65_476);
  expect((await expectRpcError(probe.ECHO(new Uint8Array(1)))).code).toBe("SYSTEM_ERR");
});

test("UDP calls beyond maxQueuedCalls are dropped", async () => {
  const { server, address } = await startPair(
    { WORK: () => new Promise(() => {}) },
    { ...UDP, limits: { maxDaemons: 1, maxQueuedCalls: 4, drainMs: 1 } },
  );
  const { dispatcher } = server.ics.server;
  const peer = await createUdpPeer(address);
  peer.send(createCall(0, 0));
  await peer.readWords();
  peer.send(...createRange(10).map((n) => createCall(n + 1, 4, [n])));
  await waitUntil(() => dispatcher.queuedCallCount >= 4);
  for (const _ of createRange(10)) await new Promise(setImmediate);
  expect(dispatcher.queuedCallCount).toBe(4);
});

test.each([
  ["r_netid", 32],
  ["r_addr", 128],
])("a portmapper's %s is limited to %i characters", (field, limit) => {
  const entry = { r_prog: 1, r_vers: 1, r_netid: "local", r_addr: "/", r_owner: "" };
  const setEntry = (length) => new PortmapperTable([]).set({ ...entry, [field]: "x".repeat(length) });
  expect([setEntry(limit), setEntry(limit + 1)]).toEqual([true, false]);
});

test("a connection is full at 1 MiB of unwritten bytes", () => {
  const isFull = (bytes) => {
    const writer = new RecordWriter(new PassThrough({ highWaterMark: 0 }), { onBacklogChange() {} });
    writer.writeRecord(new Uint8Array(bytes - 4));
    writer.flush();
    return writer.isFull;
  };
  expect([isFull(2 ** 20 - 4), isFull(2 ** 20)]).toEqual([false, true]);
});

test("the reconnect delay doubles from 20 ms to a maximum of 1 s", () => {
  vi.spyOn(performance, "now").mockReturnValue(0);
  vi.spyOn(Math, "random").mockReturnValue(1);
  const timer = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => void vi.restoreAllMocks());
  const backoff = new Backoff();
  for (const _ of createRange(8)) {
    backoff.recordFailure();
    backoff.scheduleAttempt(() => {});
    backoff.cancel();
  }
  expect(timer.mock.calls.map(([, ms]) => Math.round(ms))).toEqual([20, 40, 80, 160, 320, 640, 1000, 1000]);
});

test("a UDP link has at most 96 KiB of calls in flight, and queues the next", async () => {
  const { address } = await createUdpPeer();
  const app = await startNode({ limits: { drainMs: 1 } });
  // Freeze the clock, so that no call is resent. Each call uses 2 KiB of the window.
  vi.spyOn(performance, "now").mockReturnValue(performance.now());
  onTestFinished(() => void vi.restoreAllMocks());
  const probe = app.client(PROBE_V1, address);
  for (const _ of createRange(49)) probe.ECHO(new Uint8Array(980)).catch(() => {});
  const { sentCalls } = app.ics.client.remotes.findRemote(address, PROBE_V1);
  await waitUntil(() => sentCalls.size >= 48);
  expect(sentCalls.size).toBe(48);
});

test("an rpcbind reply is limited to 4 MiB plus its header", async () => {
  let length = 2 ** 22 - 100;
  const rpcbind = await startNode(TCP);
  rpcbind.serve(RPCB_V4, {
    DUMP: () => [
      { map: { r_prog: 1, r_vers: 1, r_netid: "local", r_addr: "/", r_owner: "o".repeat(length) } },
    ],
  });
  expect(await listPrograms(rpcbind.addresses[0])).toHaveLength(1);
  length += 1000;
  await expect(listPrograms(rpcbind.addresses[0])).rejects.toThrow("exceeds the limit");
});

test("discover's timeoutMs is limited to 60 s", async () => {
  const { address } = await createUdpPeer();
  const options = {
    addresses: ["127.0.0.1"],
    rpcbindPort: Number(new URL(address).port),
    signal: AbortSignal.abort(),
  };
  await expect(discover(PROBE_V1, { ...options, timeoutMs: 60_000 })).rejects.toThrow("CANCELLED");
  await expect(discover(PROBE_V1, { ...options, timeoutMs: 60_001 })).rejects.toThrow("at most 60000");
});

test("at most the 512 ports from 512 to 1023 are tried, each once, before an ephemeral port", async () => {
  const triedPorts = [];
  const boundPort = await openWithReservedPort(2049, async (port) => {
    if (port === 0) return port;
    triedPorts.push(port);
    throw Object.assign(new Error("port in use"), { code: "EADDRINUSE" });
  });
  expect(boundPort).toBe(0);
  expect(new Set(triedPorts).size).toBe(triedPorts.length);
  // The host's bindresvport.blacklist removes a few ports.
  expect(triedPorts.length).toBeGreaterThan(400);
  expect(triedPorts.filter((port) => port < 512 || port > 1023)).toEqual([]);
});

test("a frame's inline data is limited to 300 bytes", () => {
  const replied = vi.fn();
  const readFrame = (length) => {
    const bytes = encodeWords([9, length, ...createRange(length / 4)]);
    readReply({ bytes, view: createDataView(bytes), start: 0, end: bytes.length }, { replied });
  };
  readFrame(300);
  expect(() => readFrame(304)).toThrow("malformed ICS frame");
  expect(replied).toHaveBeenCalledOnce();
});

test.each([6, 7, 8])("%i out-of-line buffers round-trip unchanged", async (count) => {
  const { probe } = await startPair({ ECHO_ALL: (blobs) => blobs });
  const blobs = createRange(count).map((n) => Buffer.alloc(16_384, n));
  expect((await probe.ECHO_ALL(blobs)).map((blob, n) => blobs[n].equals(blob))).toEqual(
    blobs.map(() => true),
  );
});

test.each([
  [65_535, ["LAST"]],
  [65_536, []],
])(
  "after %i signals that precede their calls, the handler receives %j for the next",
  async (count, expectedNames) => {
    const names = [];
    const { server, probe } = await startPair({
      WORK: (_, context) =>
        new Promise((resolve) => {
          context.onSignal((name) => names.push(name));
          setImmediate(resolve, 0);
        }),
    });
    await probe.ADD(0, 0);
    const [{ source }] = server.ics.server.receiveQueues;
    const next = (source.lastXid + 1) >>> 0;
    for (const _ of createRange(count)) source.signal(next + 1000, "FAR");
    source.signal(next, "LAST");
    await probe.WORK(0);
    expect(names).toEqual(expectedNames);
  },
);

test.each([4096, 4097])("of %i hosts that reply, discover reports 4,096", async (count) => {
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(Socket.prototype, "send").mockImplementation(function (request, _port, _host, sent) {
    const reply = encodeWords(createSuccessReply(request.readUInt32BE(), 2049));
    for (const n of createRange(count))
      this.emit("message", reply, { address: `127.0.${n >> 8}.${n & 255}` });
    sent(null);
  });
  expect(await discover(PROBE_V1, { addresses: ["127.0.0.1"], timeoutMs: 3 })).toHaveLength(4096);
});

test("4,096 UDP replies are queued for the kernel, and the next is dropped", async () => {
  const bind = vi.spyOn(Socket.prototype, "bindSync");
  onTestFinished(() => void vi.restoreAllMocks());
  const add = vi.fn(() => 0);
  await startPair({ ADD: add }, UDP);
  const socket = bind.mock.contexts.at(-1);
  const send = vi.spyOn(socket, "send").mockImplementation(() => {});
  for (const n of createRange(4097)) {
    socket.emit("message", encodeWords(createCall(n, ADD, [1, 2])), { address: "127.0.0.1", port: 1024 });
    await waitUntil(() => add.mock.calls.length > n);
  }
  expect(send).toHaveBeenCalledTimes(4096);
  for (const args of send.mock.calls) args.at(-1)();
});
