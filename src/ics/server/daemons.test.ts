import { expect, test } from "vitest";
import type { Context } from "../../index.ts";
import { createRange, startPair, waitUntil } from "../../testing/nodes.ts";

test("daemons limit concurrent handlers, and each priority has reserved daemons", async () => {
  const gate = Promise.withResolvers<number>();
  const running = [0, 0, 0];
  const WORK = (_n: number, { priority }: Context) => {
    running[priority]++;
    return gate.promise;
  };
  const limits = { maxDaemons: 5, reservedDaemons: 2, idleLowWater: 2, idleHighWater: 3 };
  const { server, probe } = await startPair({ WORK }, { limits });
  const { dispatcher, buffers } = server.ics.server;
  const calls: Promise<number>[] = [];
  for (const priority of createRange(3)) {
    calls.push(...createRange(20).map(() => probe.WORK(0, { priority })));
    await waitUntil(() => dispatcher.queuedCallCount + running[0] + running[1] + running[2] === calls.length);
  }
  expect(running).toEqual([5, 2, 2]);
  expect(dispatcher.daemons.pool.idleCount).toBe(2);
  gate.resolve(1);
  await Promise.all(calls);
  expect([running, dispatcher.daemons.pool.liveCount, buffers.liveCount]).toEqual([[20, 20, 20], 3, 3]);
});

test("a handler that returns no promise releases its daemon synchronously", async () => {
  const queued = new Set<number>();
  const { server, probe } = await startPair(
    { NOTE: () => queued.add(server.ics.server.dispatcher.queuedCallCount) },
    { limits: { maxDaemons: 1 } },
  );
  // The messages arrive in one read, and are too few to exhaust the channel's time slice.
  await Promise.all(createRange(10).map((n) => probe.NOTE.message(n)));
  await probe.ADD(0, 0);
  expect(queued).toEqual(new Set([0]));
});

test.for([0, 1, 4])(
  "maxHeldBytes bounds the arguments of running one-way handlers at priority %i",
  async (priority) => {
    const gate = Promise.withResolvers();
    let startedCount = 0;
    const STORE = () => {
      startedCount++;
      return gate.promise;
    };
    const { server, probe } = await startPair({ STORE }, { limits: { maxHeldBytes: 4 * 2 ** 20 } });
    const blob = new Uint8Array(2 ** 20);
    const sent = Promise.all(createRange(50).map(() => probe.STORE.message(blob, { priority })));
    await waitUntil(() => server.ics.server.throttledQueues.size + server.ics.usage.waiters.size > 0);
    await probe.ADD(0, 0, { priority: 2 });
    expect(startedCount).toBeLessThanOrEqual(priority === 0 ? 5 : 10);
    gate.resolve();
    await sent;
    await waitUntil(() => startedCount === 50);
  },
);

test("a retained context and retained arguments never expose a later call's data", async () => {
  const retained: [Uint8Array, Context][] = [];
  const { probe } = await startPair({
    ECHO: (blob, context) => blob.subarray(0, retained.push([blob, context])),
  });
  for (const n of createRange(8))
    await probe.ECHO(new Uint8Array(8 ** n).fill(n), { auth: { uid: n }, priority: n % 5 });
  const observed = retained.map(([blob, { auth, priority, signal }]) => [
    blob[0],
    blob.at(-1),
    auth?.uid,
    priority,
    signal.aborted,
  ]);
  expect(observed).toEqual(createRange(8).map((n) => [n, n, n, n % 5, false]));
});
