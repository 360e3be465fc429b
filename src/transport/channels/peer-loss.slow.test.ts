import { expect, test } from "vitest";
import {
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  startPair,
  waitForAbort,
  waitForEvent,
} from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { startChild } from "../../testing/processes.ts";

async function startServer(options = {}) {
  const server = startChild("server", ICS_LOOPBACK);
  const address = await server.readJsonLine();
  const app = await startNode(options);
  return { server, address, app, probe: app.client(PROBE_V1, address) };
}

test("calls to a killed peer fail with the correct mayHaveRun, and succeed after it restarts", async () => {
  const { server, address, app, probe } = await startServer();
  const [up, down, lost] = [waitForEvent(app, "up"), waitForEvent(app, "down"), waitForEvent(app, "lost")];
  const running = expectRpcError(probe.WORK(1));
  await server.readJsonLine();
  // Exceeds `maxDaemons` plus the send window, so the next call remains in the send queue.
  const messages = Promise.allSettled(createRange(8000).map((n) => probe.NOTE.message(n)));
  const unsent = expectRpcError(probe.WORK(2));
  server.child.kill("SIGKILL");
  expect(await running).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
  expect(await unsent).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
  expect((await down).peer).toEqual((await up).peer);
  const accepted = (await messages).filter(({ status }) => status === "fulfilled").length;
  expect((await lost).messages).toBeGreaterThanOrEqual(accepted - 1024);
  expect((await lost).messages).toBeLessThanOrEqual(accepted);

  await startChild("server", address).readJsonLine();
  expect(await probe.ADD(2, 3)).toBe(5);
});

test("the heartbeat detects a suspended peer, and calls succeed after it resumes", async () => {
  const { server, probe } = await startServer({ limits: { heartbeatMs: 500 } });
  const running = expectRpcError(probe.WORK(1));
  await server.readJsonLine();
  server.child.kill("SIGSTOP");
  const error = await running;
  expect(error).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
  expect(error.message).toMatch(/heartbeat/);
  server.child.kill("SIGCONT");
  expect(await probe.ADD(2, 3)).toBe(5);
});

test("a stall of the local event loop does not mark the peer as down", async () => {
  const { app, probe } = await startServer({ limits: { heartbeatMs: 200 } });
  const downEvents: unknown[] = [];
  app.on("down", (event) => downEvents.push(event));
  await probe.ADD(0, 0);
  const call = probe.ADD(2, 3, { timeoutMs: 1000 });
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1300);
  expect([await call, await probe.ADD(1, 1), downEvents]).toEqual([5, 2, []]);
});

test("a killed caller aborts its handler", async () => {
  const started = Promise.withResolvers<AbortSignal>();
  const { address } = await startPair({
    WORK: (_n, { signal }) => {
      started.resolve(signal);
      return waitForAbort(signal).then(() => 0);
    },
  });
  const { child } = startChild("caller", address);
  const signal = await started.promise;
  child.kill("SIGKILL");
  expect((await waitForAbort(signal)).code).toBe("NODE_DOWN");
});
