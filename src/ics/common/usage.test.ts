import { setImmediate as nextTurn } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import {
  createRange,
  expectRpcError,
  startNode,
  startPair,
  waitForEvent,
  waitUntil,
} from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import {
  connectTcpClient,
  createCall,
  ECHO,
  encodeRecord,
  encodeWords,
  LAST_FRAGMENT,
} from "../../transport/onc/testing/wire.ts";

const MiB = 2 ** 20;
const ONC = "tcp://127.0.0.1:0";
const createBlobs = (count) => new Array(count).fill(new Uint8Array(4));
const IDLE = { heldBytes: 0, decodedBytes: 0, unwrittenBytes: 0, partialBytes: 0 };

describe.each(["ics://127.0.0.1:0", ONC])("on %s", (listenAddress) => {
  const listen = [listenAddress];

  test("many senders with one large call each stay within maxHeldBytes and maxPartialBytes, and lose nothing", async () => {
    const gate = Promise.withResolvers();
    const limits = { maxHeldBytes: 2 * MiB, maxPartialBytes: 4 * MiB };
    const { server, address, probe } = await startPair(
      { ECHO: (blob) => gate.promise.then(() => blob.slice(-1)) },
      { listen, limits },
    );
    const senders = await Promise.all(createRange(20).map(() => startNode()));
    const results = senders.map((node, n) =>
      node.client(PROBE_V1, address).ECHO(new Uint8Array(MiB).fill(n)),
    );
    await waitUntil(
      () => server.stats().usage.heldBytes >= 2 * MiB && server.stats().usage.partialBytes >= 3 * MiB,
    );
    for (const _ of createRange(20)) expect(await probe.ADD(1, 1)).toBe(2);
    expect(server.stats().usage.heldBytes).toBeLessThan(3 * MiB);
    expect(server.stats().usage.partialBytes).toBeLessThan(5.1 * MiB);
    gate.resolve();
    expect((await Promise.all(results)).map(([n]) => n)).toEqual(createRange(20));
    expect(server.stats().usage).toMatchObject(IDLE);
  });

  test("arguments that decode to more than half of maxDecodedBytes are rejected, and the connection stays open", async () => {
    const { server, probe } = await startPair(
      { ECHO_ALL: () => [] },
      { listen, limits: { maxDecodedBytes: MiB } },
    );
    const fault = waitForEvent(server, "fault");
    const [error, sum] = await Promise.all([
      expectRpcError(probe.ECHO_ALL(createBlobs(20_000))),
      probe.ADD(1, 2),
    ]);
    expect([error.code, sum]).toEqual([listenAddress === ONC ? "SYSTEM_ERR" : "TOO_LARGE", 3]);
    expect((await fault).error).toContain("limits.maxDecodedBytes = 1048576");
  });

  test("calls that fit maxDecodedBytes one at a time run sequentially, and do not block a small call", async () => {
    const gate = Promise.withResolvers();
    let peakBytes = 0;
    const ECHO_ALL = async () => {
      peakBytes = Math.max(peakBytes, server.stats().usage.decodedBytes);
      await gate.promise;
      await nextTurn();
      return [];
    };
    const { server, address, probe } = await startPair(
      { ECHO_ALL },
      { listen, limits: { maxDecodedBytes: 4 * MiB } },
    );
    const results = createRange(30).map(() => probe.ECHO_ALL(createBlobs(3000)));
    await waitUntil(() => server.stats().usage.decodedBytes >= MiB / 2);
    expect(await (await startNode()).client(PROBE_V1, address).ADD(1, 2)).toBe(3);
    gate.resolve();
    expect(await Promise.all(results)).toHaveLength(30);
    expect(peakBytes).toBeLessThanOrEqual(3 * MiB);
    expect(server.stats().usage).toMatchObject(IDLE);
  });

  test("a result that decodes to more than half of maxDecodedBytes fails only its own call", async () => {
    const { probe } = await startPair(
      { ECHO_ALL: () => createBlobs(20_000) },
      { listen },
      { limits: { maxDecodedBytes: MiB } },
    );
    const [error, sum] = await Promise.all([expectRpcError(probe.ECHO_ALL([])), probe.ADD(1, 2)]);
    expect([error.code, error.mayHaveRun, sum]).toEqual(["TOO_LARGE", true, 3]);
    expect(error.message).toContain("limits.maxDecodedBytes");
  });

  test("handlers with large results start only as fast as a client reads, and every result arrives", async () => {
    let [runningCount, peakCount] = [0, 0];
    const readBlock = async ([n]) => {
      peakCount = Math.max(peakCount, ++runningCount);
      await nextTurn();
      runningCount--;
      return new Uint8Array(MiB).fill(n);
    };
    const { server, probe } = await startPair(
      { ECHO: readBlock },
      { listen, limits: { maxUnwrittenBytes: 4 * MiB } },
    );
    const results = await Promise.all(
      createRange(100).map(async (n) => (await probe.ECHO(Uint8Array.of(n))).at(-1)),
    );
    expect(results).toEqual(createRange(100));
    expect(peakCount).toBeLessThanOrEqual(5);
    await waitUntil(() => server.stats().usage.unwrittenBytes === 0);
  });

  test("handlers that never settle are reported with their procedure and the limit", async () => {
    const limits = { maxDaemons: 4, maxStallMs: 100, drainMs: 1 };
    const { server, probe } = await startPair(
      { WORK: () => new Promise(() => {}) },
      { listen, limits },
      { limits },
    );
    const fault = waitForEvent(server, "fault");
    for (const n of createRange(5)) probe.WORK.send(n);
    expect((await fault).error).toMatch(/^4 handler\(s\) of PROBE_V1.WORK .* limits.maxDaemons = 4$/);
  });
});

test("an RPC above priority 0 gets BUSY while other calls use the heap that it needs", async () => {
  const gate = Promise.withResolvers<Uint8Array[]>();
  const { server, probe } = await startPair(
    { ECHO_ALL: () => gate.promise },
    { limits: { maxDecodedBytes: MiB } },
  );
  server.on("fault", () => {});
  const calls = createRange(20).map(() => probe.ECHO_ALL(createBlobs(1000), { priority: 1 }));
  expect(await expectRpcError(calls[19])).toMatchObject({ code: "BUSY", mayHaveRun: false });
  expect(server.stats().usage.decodedBytes).toBeLessThanOrEqual(MiB);
  gate.resolve([]);
  await Promise.allSettled(calls);
  expect(await probe.ECHO_ALL(createBlobs(1000), { priority: 1 })).toEqual([]);
});

test("clients that never read stay within maxUnwrittenBytes and are disconnected, while another client is served", async () => {
  const limits = { maxUnwrittenBytes: 8 * MiB, maxStallMs: 1000 };
  let peakBytes = 0;
  const readBlock = () => {
    peakBytes = Math.max(peakBytes, server.stats().usage.unwrittenBytes);
    return nextTurn(new Uint8Array(MiB));
  };
  const { server, address, probe } = await startPair({ ECHO: readBlock }, { listen: [ONC], limits });
  const reasons: string[] = [];
  server.on("fault", ({ error }) => reasons.push(error));
  for (const _ of createRange(12))
    (await connectTcpClient(address)).send(...createRange(200).map((xid) => createCall(xid, ECHO, [0])));
  await waitUntil(() => server.stats().usage.unwrittenBytes >= 8 * MiB);
  expect([await probe.ADD(1, 2), (await probe.ECHO(new Uint8Array())).length]).toEqual([3, MiB]);
  await waitUntil(() => reasons.length === 12 && server.stats().usage.unwrittenBytes === 0);
  expect(reasons.every((reason) => /read none of its replies .*limits.maxStallMs = 1000/.test(reason))).toBe(
    true,
  );
  expect(peakBytes).toBeLessThanOrEqual(24 * MiB);
  expect(server.stats().usage).toMatchObject({ ...IDLE, stalledConnections: 12 });
});

test("a connection that stalls inside a record is dropped, and an idle or throttled one is not", async () => {
  const { server, address } = await startPair({}, { listen: [ONC], limits: { maxStallMs: 200 } });
  const fault = waitForEvent(server, "fault");
  const [idle, stalled] = [await connectTcpClient(address), await connectTcpClient(address)];
  stalled.socket.resume().write(encodeWords([LAST_FRAGMENT + 100_000, 1, 0]));
  await stalled.closed;
  expect((await fault).error).toContain("limits.maxStallMs = 200");
  server.throttle(7);
  const whole = encodeRecord(createCall(2, 0));
  idle.socket.write(whole.subarray(0, 20));
  const next = await connectTcpClient(address);
  next.socket.resume().write(encodeWords([LAST_FRAGMENT + 100_000, 1, 0]));
  await next.closed;
  server.resume(7);
  idle.socket.write(whole.subarray(20));
  expect((await idle.readWords())[0]).toBe(2);
  expect(server.stats().usage).toMatchObject({ ...IDLE, stalledConnections: 2 });
});

test("records that were read before a client closed its connection still run, however long they wait", async () => {
  const gate = Promise.withResolvers();
  const sizes: number[] = [];
  const STORE = (blob) => sizes.push(blob.length) && gate.promise;
  const { server, address } = await startPair({ STORE }, { listen: [ONC], limits: { maxHeldBytes: 1000 } });
  for (const words of [2000, 3000]) {
    const peer = await connectTcpClient(address);
    peer.socket.end(
      Buffer.concat(
        createRange(3).map((n) => encodeRecord(createCall(n, 11, [4 * words, ...createRange(words)]))),
      ),
    );
    await waitUntil(() => sizes.length === 1 && (words === 2000 || server.stats().usage.partialBytes > 0));
  }
  gate.resolve();
  await waitUntil(() => sizes.length === 6);
  expect(sizes.toSorted((one, other) => one - other)).toEqual([8000, 8000, 8000, 12_000, 12_000, 12_000]);
});

test.each([
  ["call", { limits: { maxMessageBytes: 1000 } }, {}, "SYSTEM_ERR"],
  ["reply", {}, { limits: { maxMessageBytes: 1000 } }, "TOO_LARGE"],
])(
  "an oversized ONC RPC %s fails no other call on its connection",
  async (side, serverOptions, appOptions, code) => {
    const gate = Promise.withResolvers<number>();
    const { server, probe } = await startPair(
      { WORK: () => gate.promise, ECHO: () => new Uint8Array(300_000) },
      { listen: [ONC], ...serverOptions },
      appOptions,
    );
    server.on("fault", () => {});
    const other = probe.WORK(0);
    expect((await expectRpcError(probe.ECHO(new Uint8Array(side === "call" ? 300_000 : 0)))).code).toBe(code);
    gate.resolve(7);
    expect(await other).toBe(7);
  },
);

test("a large call does not starve while smaller calls keep the decoded heap full", async () => {
  const { address, probe } = await startPair(
    { ECHO_ALL: () => nextTurn([]) },
    { limits: { maxDecodedBytes: 16 * MiB } },
  );
  let isDone = false;
  const loops = createRange(100).map(async () => {
    while (!isDone) await probe.ECHO_ALL(createBlobs(1000));
  });
  await probe.ADD(0, 0);
  const result = await (await startNode()).client(PROBE_V1, address).ECHO(new Uint8Array(MiB));
  isDone = true;
  await Promise.all(loops);
  expect(result.length).toBe(MiB);
});

test("handlers that forward their arguments to the next priority stay within maxDecodedBytes", async () => {
  const forwardBlobs = async (blobs, { priority }) => {
    await nextTurn();
    return priority === 0 ? probe.ECHO_ALL(blobs) : nextTurn([]);
  };
  const { probe } = await startPair({ ECHO_ALL: forwardBlobs }, { limits: { maxDecodedBytes: 16 * MiB } });
  expect(await Promise.all(createRange(100).map(() => probe.ECHO_ALL(createBlobs(1000))))).toHaveLength(100);
});

test("long polls all start, even if their procedure has returned a large result before", async () => {
  const gate = Promise.withResolvers<Uint8Array>();
  const { probe } = await startPair(
    { ECHO: (blob) => (blob.length > 0 ? blob : gate.promise), TOUCH: () => gate.resolve(new Uint8Array()) },
    { limits: { maxUnwrittenBytes: 4 * MiB } },
  );
  await probe.ECHO(new Uint8Array(MiB));
  expect(
    await Promise.all([...createRange(10).map(() => probe.ECHO(new Uint8Array())), probe.TOUCH()]),
  ).toHaveLength(11);
});

test.each([false, true])(
  "one client's backlog does not delay another's large result (gateway: %s)",
  async (isRelayed) => {
    const gate = Promise.withResolvers<Uint8Array>();
    const limits = { maxUnwrittenBytes: 4 * MiB };
    const { server, app, address } = await startPair(
      { ECHO: (blob) => (blob.length > 0 ? blob : gate.promise) },
      { listen: [ONC], limits },
    );
    const front = isRelayed ? await startNode({ listen: [ONC], limits }) : server;
    if (isRelayed) front.forward(address);
    const probe = app.client(PROBE_V1, front.addresses[0]);
    await probe.ECHO(new Uint8Array(1));
    (await connectTcpClient(front.addresses[0])).send(
      ...createRange(40).map((xid) => createCall(xid, ECHO, [0])),
    );
    // A call that is still queued when the first large result is sent would wait for `maxUnwrittenBytes`.
    await waitUntil(() => server.stats().channels.some((channel) => channel.running === 40));
    gate.resolve(new Uint8Array(MiB));
    await waitUntil(() => front.stats().usage.unwrittenBytes > 20 * MiB);
    expect((await probe.ECHO(new Uint8Array(MiB))).length).toBe(MiB);
    expect(front.stats().usage.stalledConnections).toBe(0);
  },
);

test("close() serves the ONC RPC calls that wait for maxHeldBytes", async () => {
  const gate = Promise.withResolvers();
  const { server, address } = await startPair(
    { ECHO: (blob) => gate.promise.then(() => blob.slice(-1)) },
    { listen: [ONC], limits: { maxHeldBytes: 1000, drainMs: 30_000 } },
  );
  const senders = await Promise.all(createRange(3).map(() => startNode()));
  const results = senders.map((node, n) =>
    node.client(PROBE_V1, address).ECHO(new Uint8Array(10_000).fill(n)),
  );
  await waitUntil(() => server.stats().usage.partialBytes > 20_000);
  const closed = server.close();
  setTimeout(gate.resolve, 50);
  expect((await Promise.all(results)).map(([n]) => n)).toEqual(createRange(3));
  await closed;
});
