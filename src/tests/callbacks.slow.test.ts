import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import {
  createRange,
  expectRpcError,
  startNode,
  startPair,
  waitForEvent,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import {
  connectTcpClient,
  createCall,
  createSuccessReply,
  encodeRecord,
  NOTE,
  startTcpServer,
  TCP,
  TOUCH,
  WORK,
} from "../transport/onc/testing/wire.ts";
import { SCHEMES, startCallbackPair } from "./testing/callback-pair.ts";

vi.setConfig({ testTimeout: 30_000 });

const MiB = 1024 * 1024;

describe.each(SCHEMES)("a flood on %s", (scheme) => {
  test("of 100,000 calls, whose handlers each await a callback, fails no call", async () => {
    const { forward, reverse } = await startCallbackPair(scheme, {
      handlers: { WORK: (n) => reverse.ADD(n, 1) },
    });
    const results = await Promise.all(createRange(100_000).map((n) => forward.WORK(n)));
    expect(results.every((result, n) => result === n + 1)).toBe(true);
  });

  test("of 100,000 messages, whose handlers each await a callback, runs in order", async () => {
    const started: number[] = [];
    let finishedCount = 0;
    const NOTE = async (n) => {
      started.push(n);
      await reverse.ADD(n, 1);
      finishedCount++;
    };
    const { forward, reverse } = await startCallbackPair(scheme, { handlers: { NOTE } });
    for (const n of createRange(100_000)) await forward.NOTE(n);
    await waitUntil(() => finishedCount === 100_000);
    expect(started.every((n, index) => n === index)).toBe(true);
  });

  test.each([
    ["default", {}],
    ["small", { maxHandles: 16, maxQueuedCalls: 4, maxHeldBytes: MiB, maxPartialBytes: MiB }],
  ])("in both directions, with %s limits, completes every call", async (_name, limits) => {
    const { server, app, forward, reverse } = await startCallbackPair(scheme, { limits }, { limits });
    const blob = new Uint8Array(MiB / 2).fill(7);
    const sendFlood = (client) =>
      Promise.all(
        createRange(20_000).map(async (n) =>
          n % 100 === 0 ? Buffer.compare(await client.ECHO(blob), blob) : (await client.ADD(n, 1)) - n - 1,
        ),
      );
    expect(new Set((await Promise.all([forward, reverse].map(sendFlood))).flat())).toEqual(new Set([0]));
    for (const { ics } of [server, app]) {
      await waitUntil(() => ics.usage.unwrittenBytes === 0);
      expect([ics.usage.heldBytes, ics.usage.partialBytes]).toEqual([0, 0]);
    }
  });
});

test("replies are read behind 20,000 calls of a client that has no window", async () => {
  const { server, address } = await startPair(
    { WORK: (n, { connection }) => server.client(PROBE_V1, connection).WORK(n) },
    TCP,
  );
  const peer = await connectTcpClient(address);
  peer.send(...createRange(20_000).map((n) => createCall(n, WORK, [n])));
  for (let replyCount = 0; replyCount < 20_000;) {
    const words = await peer.readWords();
    if (words[1] === 0) peer.send(createSuccessReply(words[0], ...words.slice(10)));
    else expect(words).toEqual(createSuccessReply(replyCount, replyCount++));
  }
});

test("at the node's capacity, blocked callbacks fail with BUSY, and every message runs within the limit", async () => {
  const limits = { maxHandles: 100, maxStallMs: 1000 };
  const errors = [];
  let maxCallCount = 0;
  const handleNote = async (_n, { connection }) => {
    maxCallCount = Math.max(maxCallCount, server.ics.usage.loads[0].callCount);
    errors.push(await expectRpcError(server.client(PROBE_V1, connection).ADD(1, 2)));
  };
  const { server, address } = await startPair({ NOTE: handleNote }, { ...TCP, limits });
  const peer = await connectTcpClient(address);
  peer.socket.resume();
  peer.send(...createRange(1000).map((n) => createCall(n, NOTE, [n])));
  await waitUntil(() => errors.length >= 900);
  expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(["BUSY"]));
  expect(errors[0].reason).toContain("limits.maxHandles = 100");
  peer.socket.end();
  await waitUntil(() => errors.length === 1000);
  expect(maxCallCount).toBeLessThanOrEqual(101);
});

test("a server that floods a client with callbacks is held to the client's limits", async () => {
  const { app, address, accept } = await startTcpServer({ limits: { maxQueuedCalls: 50, maxDaemons: 10 } });
  const gate = Promise.withResolvers<void>();
  let runCount = 0;
  app.serve(PROBE_V1, { NOTE: () => gate.promise.then(() => runCount++) });
  const result = app.client(PROBE_V1, address, { callbacks: [PROBE_V1] }).TOUCH();
  const peer = await accept();
  peer.send(createSuccessReply((await peer.readWords())[0]));
  await result;
  peer.send(...createRange(10_000).map((n) => createCall(n, NOTE, [n])));
  await waitUntil(() => app.ics.server.throttledQueues.size > 0);
  await sleep(100);
  expect(app.ics.usage.loads[0].callCount).toBe(60);
  gate.resolve();
  await waitUntil(() => runCount === 10_000);
});

test("callbacks to clients that do not read count against maxUnwrittenBytes, and those clients are dropped", async () => {
  const limits = { maxUnwrittenBytes: 100_000, maxStallMs: 1000 };
  const server = await startNode({ limits });
  const connections = [];
  server.serve(PROBE_V1, { TOUCH: ({ connection }) => void connections.push(connection) });
  server.on("lost", () => {}).on("fault", () => {});
  for (const xid of createRange(10)) {
    const stream = new Duplex({ read() {}, write() {} });
    stream.push(encodeRecord(createCall(xid, TOUCH)));
    server.accept(stream);
  }
  await waitUntil(() => connections.length === 10);
  const sendMessages = async (connection) => {
    const client = server.client(PROBE_V1, connection);
    for (const _ of createRange(1000)) await client.STORE(new Uint8Array(20_000));
  };
  const errors = Promise.all(connections.map((connection) => expectRpcError(sendMessages(connection))));
  await sleep(300);
  expect(server.ics.usage.unwrittenBytes).toBeGreaterThan(100_000);
  expect(server.ics.usage.unwrittenBytes).toBeLessThan(500_000);
  expect(new Set((await errors).map(({ code }) => code))).toEqual(new Set(["NODE_DOWN"]));
  await waitUntil(() => server.ics.usage.unwrittenBytes === 0);
});

test("a client with callbacks stays connected to a server that throttles it for longer than maxStallMs", async () => {
  let storedCount = 0;
  const handlers = { STORE: () => void storedCount++ };
  const { server, app, forward } = await startCallbackPair(
    "unix",
    { handlers },
    { limits: { maxStallMs: 100 } },
  );
  server.throttle(7);
  const sent = Promise.all(createRange(20).map(() => forward.STORE(new Uint8Array(MiB))));
  expect(await Promise.race([waitForEvent(app, "down"), sleep(500)])).toBeUndefined();
  server.resume(7);
  await sent;
  await waitUntil(() => storedCount === 20);
});

test("a throttled channel does not block the replies to callbacks", async () => {
  const { server, forward, reverse } = await startCallbackPair("tcp");
  server.throttle(7);
  const result = forward.ADD(1, 2);
  await waitUntil(() => server.ics.server.throttledQueues.size > 0);
  expect(await reverse.ADD(3, 4, { timeoutMs: 2000 })).toBe(7);
  server.resume(7);
  expect(await result).toBe(3);
});
