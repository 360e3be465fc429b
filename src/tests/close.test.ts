import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { createRange, expectRpcError, startPair, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";

const LONG_TIMEOUT = { timeout: 60_000 };
const LONG_DRAIN = { limits: { drainMs: 30_000 } };

test.for(["app", "server"] as const)(
  "closing the %s loses no accepted message",
  LONG_TIMEOUT,
  async (side) => {
    const received: number[] = [];
    const pair = await startPair({ NOTE: (n) => nextTurn(received.push(n)) }, LONG_DRAIN, LONG_DRAIN);
    const outcomes = Promise.allSettled(createRange(20_000).map((n) => pair.probe.NOTE.message(n)));
    await waitUntil(() => received.length > 0);
    await pair[side].close();
    const accepted = (await outcomes).filter(({ status }) => status === "fulfilled").length;
    await pair.server.close();
    expect(received).toEqual(createRange(side === "app" ? 20_000 : accepted));
  },
);

test.for(["app", "server"] as const)(
  "closing the %s loses no reply, even if the shutdown message overtakes the replies",
  LONG_TIMEOUT,
  async (side) => {
    let started = 0;
    const ECHO = () => sleep(20, new Uint8Array(2 ** 20).fill(++started));
    const pair = await startPair({ ECHO }, LONG_DRAIN, LONG_DRAIN);
    const replies = Promise.all(createRange(40).map(() => pair.probe.ECHO(new Uint8Array(1))));
    await waitUntil(() => started > 0);
    await pair[side].close();
    expect((await replies).map((reply) => reply.at(-1))).toEqual(createRange(40).map((n) => n + 1));
  },
);

test("close() stops waiting for a handler after drainMs, and the call fails with NODE_DOWN", async () => {
  const started = Promise.withResolvers();
  const { server, probe } = await startPair({ WORK: () => new Promise(() => started.resolve()) });
  const failure = expectRpcError(probe.WORK(1));
  await started.promise;
  await server.close();
  expect(await failure).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
});

test("a message that a handler sends while its node closes is delivered", async () => {
  const received: number[] = [];
  const started = Promise.withResolvers();
  const sink = await startPair({ NOTE: (n) => received.push(n) });
  const WORK = async (n: number): Promise<number> => {
    started.resolve();
    await sleep(20);
    server.client(PROBE_V1, sink.address).NOTE.message(n);
    return n;
  };
  const { server, probe } = await startPair({ WORK }, LONG_DRAIN);
  const call = probe.WORK(7);
  await started.promise;
  await server.close();
  expect([await call, received]).toEqual([7, [7]]);
});

test.for([
  ["no call is pending", 30_000, () => 1, "this node closed"],
  ["a call is pending", 50, () => new Promise(() => {}), "this node closed, after waiting 50 ms"],
] as const)("the close reason mentions drainMs only if it elapsed: %s", async ([, drainMs, WORK, reason]) => {
  const { app, probe } = await startPair({ WORK, ADD: () => 0 }, {}, { limits: { drainMs } });
  probe.WORK.send(1);
  await probe.ADD(0, 0);
  const destroy = vi.spyOn(app.ics.client.remotes.all[0].link, "destroy");
  await app.close();
  expect(destroy).toHaveBeenLastCalledWith(reason);
});

test.for(["ics", "tcp", "udp"])("on %s a handler may return its own node's close()", async (scheme) => {
  const options = { listen: [`${scheme}://127.0.0.1:0`], limits: { drainMs: 600_000 } };
  const { server, probe } = await startPair({ TOUCH: () => server.close() }, options);
  expect(await probe.TOUCH()).toBeUndefined();
  await server.close();
});

test("close() in a handler resolves after the other calls have been answered", async () => {
  const events: string[] = [];
  const [started, gate] = [Promise.withResolvers(), Promise.withResolvers()];
  const WORK = () => gate.promise.then(() => events.push("other call"));
  const TOUCH = async () => {
    started.resolve();
    await server.close();
    events.push("closed");
  };
  const { server, probe } = await startPair({ WORK, TOUCH }, LONG_DRAIN);
  const calls = Promise.all([probe.WORK(0), probe.TOUCH()]);
  await started.promise;
  setTimeout(gate.resolve, 30);
  await calls;
  expect(events).toEqual(["other call", "closed"]);
});
