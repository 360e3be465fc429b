import { expect, test } from "vitest";
import type { Context } from "../index.ts";
import {
  createMemoryAddress,
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  startPair,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import type { CallChannel } from "../transport/channels/call-channel.ts";

const ECHO_METADATA = { GREET: (_name, { metadata }: Context) => JSON.stringify(metadata ?? null) };
/** The count, two lengths and the padded key take 16 bytes. */
const createMetadata = (encodedBytes: number) => ({ key: "x".repeat(encodedBytes - 16) });

test.each([ICS_LOOPBACK, createMemoryAddress()])(
  "a handler gets the metadata of its own call only (%#)",
  async (address) => {
    const { probe } = await startPair(ECHO_METADATA, { listen: [address] });
    const metadata = JSON.parse('{"tenant":"7","Tenant":"é\\n\\u0000😀","":"","__proto__":"p"}');
    const results = await Promise.all([
      probe.GREET("", { metadata }),
      probe.GREET(""),
      probe.GREET.send("", { metadata, auth: { uid: 1 } }).wait(),
      probe.GREET("", { metadata: {} }),
    ]);
    expect(results).toEqual([JSON.stringify(metadata), "null", JSON.stringify(metadata), "null"]);
  },
);

test("the largest metadata accompanies the largest arguments and a credential", async () => {
  const contexts: Context[] = [];
  const limits = { maxMessageBytes: 100_000 };
  const { probe } = await startPair(
    { ECHO: (blob, context) => contexts.push(context) && blob },
    { limits },
    { limits },
  );
  const blob = Uint8Array.from({ length: 99_996 }, (_, index) => index);
  const metadata = createMetadata(16_384);
  const auth = { uid: 7, machinename: "m".repeat(255), gids: createRange(16) };
  expect(Buffer.compare(await probe.ECHO(blob, { metadata, auth }), blob)).toBe(0);
  expect(contexts[0].metadata).toEqual(metadata);
  expect(contexts[0].auth).toMatchObject(auth);
});

test.each([[[]], [[async (_call, next) => next(await undefined)]]])(
  "a call's entries override its client's, and are read before the stub returns (interceptors: %#)",
  async (interceptors) => {
    const { app, address } = await startPair(ECHO_METADATA, {}, { interceptors });
    const probe = app.client(PROBE_V1, address, { metadata: { a: "1", b: "1" } });
    const metadata = { b: "2" };
    const calls = [
      probe.GREET("", { metadata }),
      app.client(PROBE_V1, address).GREET("", { metadata }),
      probe.GREET(""),
    ];
    metadata.b = "3";
    expect(await Promise.all(calls)).toEqual(['{"a":"1","b":"2"}', '{"b":"2"}', '{"a":"1","b":"1"}']);
  },
);

test.each([
  ["tenant", TypeError, "plain object"],
  [null, TypeError, "plain object"],
  [new Map([["a", "b"]]), TypeError, "plain object"],
  [Promise.resolve({ a: "b" }), TypeError, "not an instance of Promise"],
  [new Date(0), TypeError, "not an instance of Date"],
  [{ tenant: 7 }, TypeError, 'metadata["tenant"] must be a string'],
  [{ tenant: "\ud800" }, TypeError, "lone surrogate"],
  [createMetadata(16_385), RangeError, "16388 bytes when encoded, which exceeds the maximum of 16384"],
  [Object.fromEntries(createRange(129).map((n) => [n, ""])), RangeError, "129 entries"],
])("invalid metadata is rejected (%#)", async (metadata: never, type, message) => {
  const { app, address, probe } = await startPair({});
  await expect(probe.ADD(1, 2, { metadata })).rejects.toThrow(type);
  expect(() => app.client(PROBE_V1, address, { metadata })).toThrow(message);
});

test("metadata passes two gateways and a group that fails over, in RPCs and messages", async () => {
  const received = [];
  const { app, address } = await startPair({
    ...ECHO_METADATA,
    NOTE: (n, { metadata }) => received.push([n, metadata.n]),
  });
  const [outer, inner] = [
    await startNode({ listen: [ICS_LOOPBACK] }),
    await startNode({ listen: [ICS_LOOPBACK] }),
  ];
  outer.forward(inner.addresses[0]);
  inner.forward(PROBE_V1, [createMemoryAddress(), address]);
  const probe = app.client(PROBE_V1, [createMemoryAddress(), outer.addresses[0]]);
  // More calls than a send queue holds before it compacts them.
  const numbers = createRange(200);
  const results = await Promise.all(numbers.map((n) => probe.GREET("", { metadata: { n: `${n}` } })));
  expect(results).toEqual(numbers.map((n) => `{"n":"${n}"}`));
  for (const n of numbers) await probe.NOTE(n, { metadata: { n: `${n}` } });
  await waitUntil(() => received.length === numbers.length);
  expect(received).toEqual(numbers.map((n) => [n, `${n}`]));
});

test("a resent idempotent call keeps its metadata", async () => {
  let attemptCount = 0;
  const { server, probe } = await startPair({
    READ(_n, { metadata }) {
      if (attemptCount++ > 0) return Number(metadata.tenant);
      for (const queue of server.ics.server.receiveQueues)
        (queue.source as CallChannel).connection.destroy("planned");
      return new Promise<number>((resolve) => setImmediate(resolve, 0));
    },
  });
  expect(await probe.READ(0, { metadata: { tenant: "7" } })).toBe(7);
  expect(attemptCount).toBe(2);
});

test("a broadcast sends it to each ICS target, and an ONC RPC target gets the call without it", async () => {
  const addresses = [ICS_LOOPBACK, createMemoryAddress(), "tcp://127.0.0.1:0", "udp://127.0.0.1:0"];
  const { app, server } = await startPair(ECHO_METADATA, { listen: addresses });
  const results = await app.broadcast(PROBE_V1, server.addresses).GREET("", { metadata: { a: "1" } });
  expect(results).toMatchObject(['{"a":"1"}', '{"a":"1"}', "null", "null"].map((result) => ({ result })));
});

test("a nested call does not inherit it, even from its parent", async () => {
  const backend = await startPair(ECHO_METADATA);
  const { probe } = await startPair({ GREET: (name, parent) => backend.probe.GREET(name, { parent }) });
  expect(await probe.GREET("", { metadata: { a: "1" } })).toBe("null");
});

test("it counts against maxUnsentBytes", async () => {
  const { probe } = await startPair({}, {}, { limits: { maxUnsentBytes: 15_000 } });
  const options = { metadata: createMetadata(10_000) };
  const [first, second, third] = createRange(3).map(() => probe.ADD(1, 2, options));
  expect((await expectRpcError(third)).message).toContain("20016 bytes (limits.maxUnsentBytes = 15000)");
  expect([await first, await second]).toEqual([3, 3]);
});

test("it counts against maxHeldBytes while its handler runs", async () => {
  const release = Promise.withResolvers<number>();
  const { server, probe } = await startPair(
    { WORK: () => release.promise },
    { limits: { maxHeldBytes: 10_000 } },
  );
  const options = { metadata: createMetadata(10_000), priority: 1 };
  const [first, second, third] = createRange(3).map(() => probe.WORK(1, options));
  expect((await expectRpcError(third)).code).toBe("BUSY");
  expect(server.ics.server.usage.heldBytes).toBe(20_008);
  release.resolve(0);
  await Promise.all([first, second]);
  expect(server.ics.server.usage.heldBytes).toBe(0);
});

test("it counts against the window of a channel, which is replenished", async () => {
  const release = Promise.withResolvers<void>();
  let startedCount = 0;
  let maxHeldBytes = 0;
  const { server, probe } = await startPair(
    {
      NOTE() {
        startedCount++;
        maxHeldBytes = Math.max(maxHeldBytes, server.ics.server.usage.heldBytes);
        return release.promise;
      },
    },
    { limits: { maxQueuedBytes: 50_000, maxDaemons: 1 } },
  );
  const messages = createRange(200).map((n) => probe.NOTE(n, { metadata: createMetadata(10_000) }));
  await waitUntil(() => server.ics.server.usage.heldBytes >= 50_000);
  release.resolve();
  await Promise.all(messages);
  await waitUntil(() => startedCount === 200);
  expect(maxHeldBytes).toBeLessThan(80_000);
});

test("a gateway releases it with the arguments, once the relayed call is sent", async () => {
  const [started, release] = [Promise.withResolvers<void>(), Promise.withResolvers<number>()];
  const { app, address } = await startPair({
    WORK() {
      started.resolve();
      return release.promise;
    },
  });
  const gateway = await startNode({ listen: [ICS_LOOPBACK] });
  gateway.forward(address);
  const handles = [];
  gateway.ics.client.tracer = {
    startClientCall: (call) => handles.push(call, call.scope),
    endClientCall() {},
  };
  const result = app.client(PROBE_V1, gateway.addresses[0]).WORK(1, { metadata: createMetadata(10_000) });
  await started.promise;
  expect(gateway.ics.server.usage.heldBytes).toBe(0);
  expect(handles.map((handle) => handle.encodedMetadata)).toEqual([undefined, undefined]);
  release.resolve(0);
  await result;
});
