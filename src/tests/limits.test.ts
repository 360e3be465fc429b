import { expect, onTestFinished, test, vi } from "vitest";
import { BufferPool } from "../ics/common/buffer-pool.ts";
import { Events } from "../ics/common/events.ts";
import { resolveLimits } from "../ics/common/limits.ts";
import { Operations } from "../ics/common/operations.ts";
import { traceCall } from "../ics/common/trace.ts";
import type { Context } from "../index.ts";
import { createRange, expectRpcError, startNode, startPair, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { ObjectPool } from "../util/object-pool.ts";

const MiB = 2 ** 20;
const startClient = async () => (await startPair({ WORK: (n) => n })).probe;

test.each([
  ["the largest limit", 2 ** 31 - 4096, 1, (n) => resolveLimits({ maxHandles: n }), "from 1 to 2147479552"],
  ["the smallest limit", 1, -1, (n) => resolveLimits({ maxHandles: n }), "from 1 to 2147479552"],
  ["a node number", 2 ** 31 - 1, 1, (id) => startNode({ id }), "2147483647"],
  ["a priority", 4, 1, async (priority) => (await startClient()).ADD(1, 2, { priority }), "priority"],
  ["a channel", 63, 1, async (channel) => (await startNode()).serve({ ...PROBE_V1, channel }, {}), "63"],
  ["the longest secret", 256, 1, (n) => startNode({ secret: "s".repeat(n) }), "256"],
  ["the shortest secret", 16, -1, (n) => startNode({ secret: "s".repeat(n) }), "16"],
  ["a signal's name", 32, 1, async (n) => (await startClient()).WORK.send(1).signal("S".repeat(n)), "32"],
  [
    "a machine name",
    255,
    1,
    async (n) => (await startClient()).ADD(1, 2, { auth: { machinename: "m".repeat(n) } }),
    "255",
  ],
  [
    "a credential's groups",
    16,
    1,
    async (n) => (await startClient()).ADD(1, 2, { auth: { gids: createRange(n) } }),
    "16",
  ],
])("%s may be %i, and the next value is rejected", async (_, limit, step, useValue, message) => {
  await useValue(limit);
  await expect(async () => useValue(limit + step)).rejects.toThrow(message);
});

test("arguments and results are limited to 64 MiB", async () => {
  const ECHO = (blob) => new Uint8Array(blob.length || 64 * MiB - 3);
  const { probe } = await startPair({ ECHO });
  expect((await probe.ECHO(new Uint8Array(64 * MiB - 4))).length).toBe(64 * MiB - 4);
  expect(await expectRpcError(probe.ECHO(new Uint8Array(64 * MiB - 3)))).toMatchObject({
    code: "TOO_LARGE",
    mayHaveRun: false,
  });
  expect(await expectRpcError(probe.ECHO(new Uint8Array(0)))).toMatchObject({
    code: "TOO_LARGE",
    mayHaveRun: true,
  });
});

test.each([{ maxUnsentCalls: 10 }, { maxUnsentBytes: 80 }])(
  "%j limits a link's send queue to ten calls",
  async (limits) => {
    const { probe } = await startPair({}, {}, { limits });
    const outcomes = await Promise.all(
      createRange(11).map((n) => probe.ADD(n, 0).catch((error) => error.code)),
    );
    expect(outcomes).toEqual([...createRange(10), "BUSY"]);
  },
);

test.each([{ maxUnsentCalls: 10 }, { maxUnsentBytes: 80 }])(
  "%j limits the queue of a group with no connected target to ten calls",
  async (limits) => {
    const { app, address } = await startPair({}, {}, { limits });
    const { ADD } = app.client(PROBE_V1, [address]);
    const outcomes = await Promise.all(createRange(11).map((n) => ADD(n, 0).catch((error) => error.reason)));
    expect(outcomes).toEqual([
      ...createRange(10),
      expect.stringMatching(/group's send queue is full: 10 calls.*limits.maxUnsent/),
    ]);
  },
);

test("the default call timeout is 25 s", async () => {
  const { probe } = await startPair({ READ: (_, { deadline }) => Math.round(deadline - Date.now()) });
  const started = Date.now();
  const remainingMs = await probe.READ(0);
  expect(remainingMs).toBeLessThanOrEqual(25_100);
  expect(remainingMs).toBeGreaterThanOrEqual(24_900 - (Date.now() - started));
  const shortTimeoutPair = await startPair(
    { WORK: () => new Promise(() => {}) },
    { limits: { drainMs: 1 } },
    { limits: { timeoutMs: 20 } },
  );
  expect((await expectRpcError(shortTimeoutPair.probe.WORK(0))).code).toBe("TIMEOUT");
});

test("1,024 handlers run concurrently, and the next call is queued", async () => {
  const gate = Promise.withResolvers<number>();
  const WORK = vi.fn(() => gate.promise);
  const { server, probe } = await startPair({ WORK });
  const calls = createRange(1025).map((n) => probe.WORK(n));
  await waitUntil(() => WORK.mock.calls.length >= 1024 && server.ics.server.dispatcher.queuedCallCount === 1);
  expect(WORK).toHaveBeenCalledTimes(1024);
  gate.resolve(0);
  expect(await Promise.all(calls)).toHaveLength(1025);
});

test.each([32, 33])("of %i signals, a listener that is added later receives the last 32", async (count) => {
  const [first, gate] = [Promise.withResolvers(), Promise.withResolvers<number>()];
  let lateContext: Context;
  const WORK = (n, context) => {
    if (n === 0) lateContext = context;
    else context.onSignal(() => first.resolve());
    return gate.promise;
  };
  const { probe } = await startPair({ WORK });
  const [ticket, marker] = [probe.WORK.send(0), probe.WORK.send(1)];
  await probe.ADD(0, 0);
  const names = createRange(count).map((n) => `S${n}`);
  for (const name of names) ticket.signal(name);
  marker.signal("DONE");
  await first.promise;
  const receivedSignals = [];
  lateContext.onSignal((name) => receivedSignals.push(name));
  gate.resolve(0);
  await ticket.wait();
  expect(receivedSignals).toEqual(names.slice(-32));
});

test("at most 4,096 undeclared procedures are counted separately", () => {
  const operations = new Operations();
  const service = { name: "S", program: 1, version: 1 };
  const names = createRange(4097).map(
    (n) => operations.getCounters(operations.find(service, n), 7).procedure,
  );
  expect(names.slice(-2)).toEqual(["4095", "other"]);
});

test("a pool preallocates up to its low-water mark, and retains at most its high-water mark", () => {
  const pool = new ObjectPool(() => ({}), 8, 1024);
  const members = createRange(1025).map(() => pool.acquire());
  expect(pool.idleCount).toBe(8);
  expect(members.map((each) => pool.release(each)).indexOf(false)).toBe(1024 - 8);
});

test("idle handle buffers retain at most 8 MiB", () => {
  const pool = new BufferPool(0, 1024);
  const all = createRange(9).map(() => pool.acquire());
  for (const { writer } of all) while (writer.bytes.length < MiB) writer.raw(new Uint8Array(128));
  for (const each of all) pool.release(each);
  expect(all.map(({ writer }) => writer.bytes.length === MiB).indexOf(false)).toBe(8);
});

test("at most 20 faults are printed each second", () => {
  const print = vi.spyOn(console, "error").mockImplementation(() => {});
  const clock = vi.spyOn(Date, "now").mockReturnValue(1000);
  onTestFinished(() => void vi.restoreAllMocks());
  const events = new Events();
  for (const n of createRange(21)) events.reportFault("a test", n);
  expect(print).toHaveBeenCalledTimes(20);
  clock.mockReturnValue(2000);
  events.reportFault("a test", 21);
  expect(print).toHaveBeenCalledTimes(21);
});

test("a trace line is truncated after 4,096 characters", () => {
  const print = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => void vi.restoreAllMocks());
  const getTraceLine = (characterCount) => {
    traceCall("T", [], "p".repeat(characterCount), () => {});
    return print.mock.calls.at(-2)[1];
  };
  const maxCharacterCount = 4096 - getTraceLine(0).length;
  expect(
    [getTraceLine(maxCharacterCount), getTraceLine(maxCharacterCount + 1)].map((text) => text.slice(4095)),
  ).toEqual(["p", "p..."]);
});

test("a gateway caches at most 1,024 registrations of unknown programs", async () => {
  const node = await startNode();
  node.forward("memory://elsewhere");
  const findFallback = (program) => node.ics.server.registry.getFallback(program, 1);
  const first = createRange(1025).map(findFallback);
  expect([findFallback(1023) === first[1023], findFallback(1024) === first[1024]]).toEqual([true, false]);
});
