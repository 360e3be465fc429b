import { AsyncLocalStorage } from "node:async_hooks";
import { execFile } from "node:child_process";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import {
  createMemoryAddress,
  createRange,
  expectRpcError,
  startPair,
  waitForAbort,
  waitUntil,
} from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import * as ics from "../index.ts";

test("a handler's call context persists across await, and ends with the handler", async () => {
  const later = Promise.withResolvers<number>();
  const WORK = async () => {
    await nextTurn();
    setImmediate(() => later.resolve(ics.ics_getpriority()));
    return ics.ics_getpriority();
  };
  const { probe } = await startPair({ WORK, READ: ics.ics_getpriority });
  expect([await probe.READ(0), await probe.WORK(0), await later.promise]).toEqual([1, 1, 0]);
  expect(ics.ics_getpriority()).toBe(0);
});

test("handlers that start inside another call context preserve it, whether they return, await or throw", async () => {
  const { server, probe } = await startPair({
    READ: ics.ics_getpriority,
    WORK: () => nextTurn().then(ics.ics_getpriority),
    COMMIT: () => expect.unreachable(),
  });
  server.on("fault", () => {});
  await probe.ADD(0, 0);
  // The throttle stops calls from being read, so they are queued behind a paused dispatcher instead.
  server.ics.server.dispatcher.setLeaseExpiry(0);
  const results = Promise.all([probe.READ(0), probe.WORK(0), expectRpcError(probe.COMMIT(0))]);
  await waitUntil(() => server.ics.server.dispatcher.queuedCallCount === 3);
  ics.ics_setpriority(3);
  server.ics.server.dispatcher.setLeaseExpiry(Infinity);
  expect(ics.ics_getpriority()).toBe(3);
  expect(await results).toMatchObject([1, 1, { code: "SYSTEM_ERR" }]);
});

test("a thenable that a handler returns runs in the handler's call context", async () => {
  // biome-ignore lint/suspicious/noThenProperty: query builders are lazy thenables
  const thenable = { then: (resolve: (priority: number) => void) => resolve(ics.ics_getpriority()) };
  const { probe } = await startPair({ WORK: () => thenable as PromiseLike<number> });
  expect(await probe.WORK(0)).toBe(1);
});

test.each(["ics://127.0.0.1:0", "tcp://127.0.0.1:0", "udp://127.0.0.1:0", createMemoryAddress()])(
  "on %s a handler sees no store of another handler, or of the code that opened the socket",
  async (address) => {
    const storage = new AsyncLocalStorage();
    const stores = new Set();
    const enterStore = (n) => {
      stores.add(storage.getStore());
      storage.enterWith(n);
      return n;
    };
    const handlers = { READ: enterStore, WORK: (n) => nextTurn(enterStore(n)) };
    await storage.run("opener", async () => {
      const { probe } = await startPair(handlers, { listen: [address], limits: { maxDaemons: 4 } });
      await Promise.all(createRange(60).map((n) => (n % 2 ? probe.READ : probe.WORK)(n)));
    });
    expect(stores).toEqual(new Set([undefined]));
  },
);

test("a handler sees no store of the code that first imported the package", async () => {
  const script = `
    const storage = new async_hooks.AsyncLocalStorage();
    storage.run("importer", async () => {
      const { createNode } = await import("${new URL("../../index.ts", import.meta.url)}");
      const { PROBE_V1 } = await import("${new URL("../../testing/probe.gen.ts", import.meta.url)}");
      await using node = await createNode({ listen: ["memory://server"] });
      node.serve(PROBE_V1, { GREET: () => String(storage.getStore()) });
      console.log(await node.client(PROBE_V1, "memory://server").GREET(""));
    });`;
  expect((await promisify(execFile)(process.execPath, ["-e", script])).stdout).toBe("undefined\n");
});

test("a raw callback runs in the async context that registered it", async () => {
  const storage = new AsyncLocalStorage();
  const { app, address } = await startPair({ TOUCH: () => {} });
  const getCallbackStore = () =>
    new Promise((resolve) => {
      const handle = ics.icscli_handle_get(app.ics, address, PROBE_V1, PROBE_V1.procedures.TOUCH.number);
      ics.icscli_send(handle);
      ics.icscli_wait_callback(handle, () => resolve(storage.getStore()), undefined);
    });
  expect(await Promise.all(["a", "b"].map((store) => storage.run(store, getCallbackStore)))).toEqual([
    "a",
    "b",
  ]);
});

test("a flow that has sent a message keeps its priority after its handler, so that its calls stay in order", async () => {
  const priorities: number[] = [];
  const recordPriority = (_n, { priority }) => priorities.push(priority);
  const backend = await startPair({ NOTE: recordPriority, READ: recordPriority });
  const handlerEnded = Promise.withResolvers();
  let flow: Promise<unknown>;
  const { probe } = await startPair({
    TOUCH() {
      flow = backend.probe.NOTE.message(0)
        .then(() => handlerEnded.promise)
        .then(() => backend.probe.NOTE.message(1))
        .then(() => backend.probe.READ(2));
    },
  });
  await probe.TOUCH();
  handlerEnded.resolve();
  await flow;
  expect(priorities).toEqual([1, 1, 1]);
});

test("a call in a handler gets the handler's remaining time only with parent", async () => {
  const backend = await startPair({
    READ: (_n, { deadline }) => Math.round((deadline - Date.now()) / 5000) * 5,
  });
  const { probe } = await startPair({
    WORK: (mode, parent) => backend.probe.READ(0, [{}, { parent }, { parent, timeoutMs: 5000 }][mode]),
  });
  const getSeconds = (timeoutMs) =>
    Promise.all(createRange(3).map((mode) => probe.WORK(mode, { timeoutMs })));
  expect([await getSeconds(10_000), await getSeconds(60_000)]).toEqual([
    [25, 10, 5],
    [25, 60, 5],
  ]);
});

test("a call with parent is cancelled with its parent, and one without continues", async () => {
  const signals: AbortSignal[] = [];
  const gate = Promise.withResolvers<number>();
  const backend = await startPair({ READ: (_n, { signal }) => signals.push(signal) && gate.promise });
  let nested: Promise<unknown>[];
  const { probe } = await startPair({
    WORK: (_n, parent) => {
      nested = [expectRpcError(backend.probe.READ(0, { parent })), backend.probe.READ(1)];
      return gate.promise;
    },
  });
  const controller = new AbortController();
  probe.WORK.send(0, { signal: controller.signal });
  await waitUntil(() => signals.length === 2);
  controller.abort();
  expect(await nested[0]).toMatchObject({ code: "CANCELLED" });
  await waitForAbort(signals[0]);
  gate.resolve(7);
  expect([await nested[1], signals[1].aborted]).toEqual([7, false]);
});

test("the parent option must be a handler's context", async () => {
  const { probe } = await startPair({});
  await expect(probe.ADD(1, 1, { parent: {} })).rejects.toThrow("parent must be a handler's context");
});
