import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { ics_getpriority, ics_setpriority } from "../ics/index.ts";
import { createRange, expectRpcError, startPair, waitUntil } from "../testing/nodes.ts";
import { startRecursivePair } from "./testing/recursive-pair.ts";

const LONG_TIMEOUT = { timeout: 60_000 };

test("calls nested beyond priority 4 stay at priority 4, and do not deadlock", LONG_TIMEOUT, async () => {
  const clients = await startRecursivePair(undefined, { limits: { maxDaemons: 4, reservedDaemons: 2 } });
  const chains = await Promise.all(clients.flatMap((client) => createRange(200).map(() => client.BOUNCE(8))));
  expect(new Set(chains.map(String))).toEqual(new Set(["0,1,2,3,4,4,4,4,4"]));
});

test("ics_setpriority applies to its own async context, and the priority option overrides it", async () => {
  const { probe } = await startPair({ WORK: (_n, { priority }) => priority });
  const runFlow = async () => {
    await nextTurn();
    ics_setpriority(2);
    return [await probe.WORK(0), await probe.WORK(0), await probe.WORK(0, { priority: 0 })];
  };
  expect(await runFlow()).toEqual([2, 2, 0]);
  expect(await probe.WORK(0)).toBe(0);
  expect(() => ics_setpriority(5)).toThrow(/0 to 4/);
});

test("each handler starts from its own call's priority, and a timer that outlives it inherits none", async () => {
  const later = Promise.withResolvers<number>();
  const { probe } = await startPair({
    WORK: () => {
      const inherited = ics_getpriority();
      ics_setpriority(4);
      setTimeout(() => later.resolve(ics_getpriority()));
      return inherited;
    },
  });
  expect(await Promise.all([0, 0, 2, 2].map((priority) => probe.WORK(0, { priority })))).toEqual([
    1, 1, 3, 3,
  ]);
  expect(await later.promise).toBe(0);
});

test("above maxHandles a priority RPC fails with BUSY without running, and a priority message waits", async () => {
  const gate = Promise.withResolvers<number>();
  const received: number[] = [];
  let started = 0;
  const WORK = () => {
    started++;
    return gate.promise;
  };
  const NOTE = (n: number) => WORK().then(() => received.push(n));
  const { probe } = await startPair({ WORK, NOTE }, { limits: { maxHandles: 8, maxQueuedCalls: 16 } });
  const pendingCalls = createRange(8).map(() => probe.WORK(0, { priority: 1 }));
  expect(await expectRpcError(probe.WORK(0, { priority: 1 }))).toMatchObject({
    code: "BUSY",
    mayHaveRun: false,
  });
  expect(started).toBe(8);
  const messages = createRange(100).map((n) => probe.NOTE.message(n, { priority: 1 }));
  const last = await expectRpcError(probe.NOTE.message(-1, { priority: 1, timeoutMs: 100 }));
  expect(last).toMatchObject({ code: "TIMEOUT", mayHaveRun: false });
  gate.resolve(0);
  await Promise.all([...pendingCalls, ...messages]);
  await waitUntil(() => received.length === 100);
  expect(received).toEqual(createRange(100));
});
