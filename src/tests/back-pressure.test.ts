import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import * as ics from "../ics/index.ts";
import { createRange, expectRpcError, startPair, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../testing/probe.gen.ts";

test("wouldthrottle and waitforthrottle reflect node.throttle, which affects only one channel", async () => {
  const { server, app, address, probe } = await startPair({});
  server.serve(SIDE_V2, { WORK: (n) => n });
  const handle = ics.icscli_handle_get(app.ics, address, PROBE_V1, 1);
  await ics.icscli_waitforthrottle(handle);
  expect(ics.icscli_wouldthrottle(handle)).toBe(false);
  server.throttle(7);
  await waitUntil(() => ics.icscli_wouldthrottle(handle));
  const [throttledCall, waited] = [probe.ADD(1, 1), ics.icscli_waitforthrottle(handle)];
  expect([await app.client(SIDE_V2, address).WORK(1), await probe.ADD(1, 2, { priority: 1 })]).toEqual([
    1, 3,
  ]);
  expect(await Promise.race([throttledCall, waited, nextTurn("waiting")])).toBe("waiting");
  server.resume(7);
  await waited;
  expect([ics.icscli_wouldthrottle(handle), await throttledCall]).toEqual([false, 2]);
  for (const channel of [0, 1, 5, 6, 64]) expect(() => server.throttle(channel)).toThrow(/7 to 63/);
});

test("a message is accepted immediately exactly when wouldthrottle is false", async () => {
  const gate = Promise.withResolvers();
  const { app, address } = await startPair(
    { NOTE: () => gate.promise },
    { limits: { maxQueuedCalls: 8, maxDaemons: 2 } },
  );
  const createHandle = () => ics.icscli_handle_get(app.ics, address, PROBE_V1, 5);
  await ics.icscli_waitforthrottle(createHandle());
  const pairs = createRange(30).map((n) => {
    const handle = createHandle();
    ics.icscli_encode_int(handle, n);
    const wouldThrottle = ics.icscli_wouldthrottle(handle);
    ics.icscli_send(handle);
    return `${wouldThrottle} ${ics.icscli_get_status(handle)}`;
  });
  gate.resolve();
  expect(new Set(pairs)).toEqual(new Set(["false OK", "true PENDING"]));
});

test("waitforthrottle resolves when the call's signal aborts", async () => {
  const { server, app, address, probe } = await startPair({});
  await probe.ADD(0, 0);
  server.throttle(7);
  const controller = new AbortController();
  const handle = ics.icscli_handle_get(app.ics, address, PROBE_V1, 1, { signal: controller.signal });
  await waitUntil(() => ics.icscli_wouldthrottle(handle));
  const waited = ics.icscli_waitforthrottle(handle);
  controller.abort();
  await waited;
  ics.icscli_send(handle);
  expect(ics.icscli_get_status(handle)).toBe("CANCELLED");
});

test("a throttled channel does not cause a heartbeat timeout", async () => {
  const options = { limits: { heartbeatMs: 100 } };
  const { server, probe } = await startPair({}, options, options);
  server.throttle(7);
  const call = probe.ADD(2, 3);
  await sleep(800);
  server.resume(7);
  expect(await call).toBe(5);
});

test("a borrowed buffer may be changed once its call has settled, including by timeout", async () => {
  const received: number[] = [];
  const STORE = (blob: Uint8Array) => received.push(Math.max(blob[0], blob[blob.length - 1]));
  const { server, probe } = await startPair({ STORE });
  await probe.ADD(0, 0);
  server.throttle(7);
  const blob = new Uint8Array(16 * 2 ** 20).fill(1);
  await probe.STORE.message(blob);
  const unsent = expectRpcError(probe.STORE.message(blob.fill(2), { timeoutMs: 20 }));
  expect(await unsent).toMatchObject({ code: "TIMEOUT", mayHaveRun: false });
  blob.fill(3);
  server.resume(7);
  await probe.ADD(0, 0);
  expect(received).toEqual([1]);
});

test("a full send queue rejects the next call with BUSY", async () => {
  const { probe } = await startPair({}, {}, { limits: { maxUnsentCalls: 2 } });
  const queued = [probe.ADD(1, 1), probe.ADD(2, 2)];
  expect(await expectRpcError(probe.ADD(3, 3))).toMatchObject({ code: "BUSY", mayHaveRun: false });
  expect(await Promise.all(queued)).toEqual([2, 4]);
});
