import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import type { Context } from "../index.ts";
import { createRange, expectRpcError, startPair, waitForAbort, waitUntil } from "../testing/nodes.ts";

test("named signals arrive in order, even those that overtake their call, and the call stays pending", async () => {
  const ECHO = (_blob: Uint8Array, context: Context) =>
    new Promise<Uint8Array>((resolve) => {
      const names: string[] = [];
      context.onSignal((name) => names.push(name) === 2 && resolve(Buffer.from(names.join())));
    });
  const { probe } = await startPair({ ECHO });
  for (const size of [1, 1, 32 * 2 ** 20]) {
    const ticket = probe.ECHO.send(new Uint8Array(size));
    ticket.signal("SIGSTOP");
    ticket.signal("SIGCONT");
    expect(Buffer.from(await ticket.wait()).toString()).toBe("SIGSTOP,SIGCONT");
  }
});

test("a cancellation that overtakes its call prevents the handler from starting", async () => {
  let ran = false;
  const ECHO = (blob: Uint8Array) => {
    ran = true;
    return blob;
  };
  const { probe } = await startPair({ ECHO });
  await probe.ADD(0, 0);
  const controller = new AbortController();
  const failure = expectRpcError(probe.ECHO(new Uint8Array(32 * 2 ** 20), { signal: controller.signal }));
  controller.abort();
  await probe.ADD(0, 0);
  expect([(await failure).code, ran]).toEqual(["CANCELLED", false]);
});

test("a queued RPC that is cancelled never starts, but a message and a nosignal call do", async () => {
  const gate = Promise.withResolvers<number>();
  const received: number[] = [];
  const recordCall = (n: number, { signal }: Context) => {
    received.push(signal.aborted ? -1 : n);
    return gate.promise;
  };
  const { server, probe } = await startPair(
    { WORK: recordCall, NOTE: recordCall, COMMIT: recordCall },
    { limits: { maxDaemons: 1 } },
  );
  const controller = new AbortController();
  const { signal } = controller;
  const calls = Promise.allSettled([
    probe.WORK(0),
    probe.WORK(1, { signal }),
    probe.NOTE(2, { signal }),
    probe.COMMIT(3, { signal }),
  ]);
  await waitUntil(() => server.ics.server.dispatcher.queuedCallCount === 3);
  controller.abort();
  await waitUntil(() => server.ics.server.dispatcher.queuedCallCount === 2);
  gate.resolve(0);
  await Promise.all([calls, probe.ADD(0, 0)]);
  expect(received).toEqual([0, 2, 3]);
});

test("calls that time out on a throttled channel never start, and release their queue capacity", async () => {
  let ran = 0;
  const { server, probe } = await startPair({ WORK: () => ++ran }, { limits: { maxQueuedCalls: 8 } });
  for (const _round of createRange(3)) {
    await probe.ADD(0, 0);
    server.throttle(7);
    await Promise.all(createRange(20).map(() => expectRpcError(probe.WORK(0, { timeoutMs: 20 }))));
    await sleep(50);
    server.resume(7);
  }
  expect([await probe.ADD(2, 3), ran]).toEqual([5, 0]);
});

test("a timeout aborts the handler's signal", async () => {
  const reason = Promise.withResolvers<string>();
  const { probe } = await startPair({
    WORK: (_n, { signal }) =>
      waitForAbort(signal)
        .then(({ code }) => reason.resolve(code))
        .then(() => 0),
  });
  await probe.ADD(0, 0);
  await probe.WORK(0, { timeoutMs: 300 }).catch(() => {});
  expect(await reason.promise).toMatch(/TIMEOUT|CANCELLED/);
});

test("a nested call with parent inherits the parent's deadline, and any other call has its own timeout", async () => {
  const later = Promise.withResolvers<number>();
  const { probe } = await startPair({
    READ: (_n, { deadline }) => (deadline as number) - Date.now(),
    WORK: (timeoutMs, parent): Promise<number> => probe.READ(0, timeoutMs ? { timeoutMs } : { parent }),
    TOUCH: () => void setTimeout(() => probe.READ(0).then(later.resolve)),
  });
  const options = { timeoutMs: 4000 };
  expect(await probe.WORK(0, options)).toBeLessThan(5000);
  expect(await probe.WORK(60_000, options)).toBeGreaterThan(50_000);
  await probe.TOUCH(options);
  expect(await later.promise).toBeGreaterThan(15_000);
});
