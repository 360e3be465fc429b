import { Socket } from "node:dgram";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { createRange, expectRpcError, startNode, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import {
  createSuccessReply,
  createUdpPeer,
  getPort,
  startTcpServer,
  TCP,
} from "../transport/onc/testing/wire.ts";

const LONG_TIMEOUT = { timeoutMs: 600_000 };

/** Fakes the timers and clocks until the test ends. Sockets remain real. */
function useFakeClock() {
  vi.useFakeTimers({
    toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date"],
    now: 0,
  });
  vi.spyOn(performance, "now").mockImplementation(() => Date.now());
  onTestFinished(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
  });
}

async function expectToSettleAt(ms, promise) {
  const settled = vi.fn();
  promise.then(settled);
  const isSettledAfter = async (step) => {
    await vi.advanceTimersByTimeAsync(step);
    for (const _ of createRange(50)) await nextTurn();
    return settled.mock.calls.length > 0;
  };
  expect([await isSettledAfter(ms - 1), await isSettledAfter(1)]).toEqual([false, true]);
  return promise;
}

test.each([
  ["one rpcbind request", 25_000, 100_000],
  ["a whole port lookup", 3000, 3000],
])("%s times out after %i ms", async (_, ms, timeoutMs) => {
  const { address, accept } = await startTcpServer();
  const app = await startNode({ rpcbindPort: getPort(address), limits: { timeoutMs } });
  useFakeClock();
  const failure = expectRpcError(app.client(PROBE_V1, "tcp://127.0.0.1").ADD(1, 2, LONG_TIMEOUT));
  await (await accept()).readWords();
  expect(await expectToSettleAt(ms, failure)).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
});

test("a group waits 10 s for the reply to a probe, and then probes again", async () => {
  const { app, address, accept } = await startTcpServer();
  useFakeClock();
  const sum = app.client(PROBE_V1, [address]).ADD(1, 2, LONG_TIMEOUT);
  const peer = await accept();
  await peer.readWords();
  const [xid, , , , , procedure] = await expectToSettleAt(10_000, peer.readWords());
  expect(procedure).toBe(0);
  peer.send(createSuccessReply(xid));
  peer.send(createSuccessReply((await peer.readWords())[0], 3));
  expect(await sum).toBe(3);
});

test("registering and unregistering each time out after 5 s", async () => {
  const { address, accept } = await startTcpServer();
  const node = await startNode({ ...TCP, rpcbindPort: getPort(address), limits: { drainMs: 30_000 } });
  const fault = vi.fn();
  node.on("fault", fault).serve(PROBE_V1, {});
  useFakeClock();
  const failure = expectRpcError(node.register());
  await (await accept()).readWords();
  expect((await expectToSettleAt(5000, failure)).code).toBe("TIMEOUT");
  const closed = node.close();
  await (await accept()).readWords();
  await expectToSettleAt(5000, closed);
  expect(fault).toHaveBeenCalledOnce();
});

test("the UDP retransmission interval doubles from 0.5 s to a maximum of 8 s", async () => {
  const { address } = await createUdpPeer();
  const app = await startNode({ limits: { drainMs: 1 } });
  useFakeClock();
  vi.spyOn(Math, "random").mockReturnValue(0.5);
  const times = [];
  vi.spyOn(Socket.prototype, "send").mockImplementation((_, sent) => {
    times.push(Date.now());
    queueMicrotask(sent);
  });
  expectRpcError(app.client(PROBE_V1, address).ADD(1, 2));
  await waitUntil(() => times.length === 1);
  await vi.advanceTimersByTimeAsync(24_000);
  expect(times.slice(1).map((time, n) => time - times[n])).toEqual([500, 1000, 2000, 4000, 8000, 8000]);
});
