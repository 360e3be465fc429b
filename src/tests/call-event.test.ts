import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import type { Node, NodeEvents } from "../index.ts";
import {
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  startPair,
  waitForAbort,
  waitForEvent,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../testing/probe.gen.ts";

/** Returns a function that closes `node`, checks its statistics against its events, and returns the events. */
function collectCalls(node: Node) {
  const events: NodeEvents["call"][] = [];
  node.on("call", (event) => events.push(event)).on("fault", () => {});
  return async () => {
    await node.close();
    const { calls } = node.stats();
    expect(calls.reduce((sum, row) => sum + row.rpcs + row.messages, 0)).toBe(events.length);
    const codes = calls.flatMap((row) => row.errors.flatMap(({ code, count }) => Array(count).fill(code)));
    expect(codes.sort()).toEqual(events.flatMap(({ code }) => code ?? []).sort());
    return events;
  };
}

const formatCalls = (events: NodeEvents["call"][]) =>
  events.map(({ side, service, procedure, code }) => `${side} ${service}.${procedure} ${code ?? "OK"}`);

function throwError(): never {
  throw new Error("handler failure");
}

/** Returns `PROBE_V1` with the stubs of `WORK`, under the number of procedure `name`. */
function createMismatchedService(name: keyof typeof PROBE_V1.procedures) {
  const { procedures } = PROBE_V1;
  return { ...PROBE_V1, procedures: { [name]: { ...procedures.WORK, number: procedures[name].number } } };
}

describe.each(["ics", "tcp", "udp"])("over %s", (scheme) => {
  const listen = [`${scheme}://127.0.0.1:0`];

  test("both sides report each success, failure and rejection once", async () => {
    const { server, app, address, probe } = await startPair(
      { WORK: throwError, READ: (_value, context) => context.refuseAuth() ?? 0, TOUCH: () => {} },
      { listen },
    );
    const [getServerCalls, getClientCalls] = [collectCalls(server), collectCalls(app)];
    await probe.ADD(1, 2);
    await expectRpcError(probe.WORK(1));
    await expectRpcError(probe.READ(1));
    await expectRpcError(probe.COMMIT(1));
    await expectRpcError(app.client(createMismatchedService("ADD"), address).ADD(1));
    await expectRpcError(app.client(createMismatchedService("TOUCH"), address).TOUCH(1));
    await expectRpcError(app.client(SIDE_V2, address).WORK(1));
    const common = [
      "ADD OK",
      "WORK SYSTEM_ERR",
      "READ AUTH_ERROR",
      "COMMIT PROC_UNAVAIL",
      "ADD GARBAGE_ARGS",
    ];
    const clientCalls = await getClientCalls();
    expect(formatCalls(clientCalls)).toEqual([
      ...[...common, "TOUCH GARBAGE_REPLY"].map((text) => `client PROBE_V1.${text}`),
      "client SIDE_V2.WORK PROG_UNAVAIL",
    ]);
    expect(clientCalls[0].peer.address).toBe(address);
    expect(formatCalls(await getServerCalls())).toEqual([
      ...[...common, "TOUCH OK"].map((text) => `server PROBE_V1.${text}`),
      "server unserved.1 PROG_UNAVAIL",
    ]);
  });

  test("a one-way message is reported with the outcome of its asynchronous handler", async () => {
    const { server, app, probe } = await startPair(
      { NOTE: (value) => sleep(20).then(() => value === 2 && throwError()) },
      { listen },
    );
    const [getServerCalls, getClientCalls] = [collectCalls(server), collectCalls(app)];
    await probe.NOTE(1);
    await probe.NOTE(2);
    await probe.ADD(1, 2);
    const getMessages = (events: NodeEvents["call"][]) => events.filter(({ oneway }) => oneway);
    expect(getMessages(await getClientCalls()).map(({ code }) => code)).toEqual([undefined, undefined]);
    const messages = getMessages(await getServerCalls());
    expect(messages.map(({ code }) => code)).toEqual([undefined, "SYSTEM_ERR"]);
    expect(messages[0].durationMs).toBeGreaterThan(15);
  });

  test("a result that is too large to send is a failure on the server too", async () => {
    const { server, probe } = await startPair(
      { ECHO: () => new Uint8Array(8192) },
      { listen, limits: { maxMessageBytes: 4096 } },
    );
    const getCalls = collectCalls(server);
    const { code } = await expectRpcError(probe.ECHO(new Uint8Array(1)));
    expect(formatCalls(await getCalls())).toEqual([`server PROBE_V1.ECHO ${code}`]);
  });
});

test("a cancelled call is CANCELLED on both sides, whether it was running or queued", async () => {
  const { server, app, probe } = await startPair(
    { WORK: (_value, { signal }) => waitForAbort(signal).then((reason) => Promise.reject(reason)) },
    { limits: { maxDaemons: 1 } },
  );
  const [getServerCalls, getClientCalls] = [collectCalls(server), collectCalls(app)];
  const controller = new AbortController();
  const calls = [1, 2].map((value) => expectRpcError(probe.WORK(value, { signal: controller.signal })));
  await waitUntil(() => server.stats().channels.some(({ queuedCalls }) => queuedCalls === 1));
  controller.abort();
  await Promise.all(calls);
  await waitUntil(() => server.stats().calls[0]?.rpcs === 2);
  expect(formatCalls(await getClientCalls())).toEqual(Array(2).fill("client PROBE_V1.WORK CANCELLED"));
  expect(formatCalls(await getServerCalls())).toEqual(Array(2).fill("server PROBE_V1.WORK CANCELLED"));
});

test("a timeout is reported with its duration, in the event and in the histogram", async () => {
  const { app, probe } = await startPair({ WORK: (value) => sleep(120, value) });
  const getCalls = collectCalls(app);
  await expectRpcError(probe.WORK(1, { timeoutMs: 60 }));
  const [{ code, durationMs }] = await getCalls();
  expect(code).toBe("TIMEOUT");
  expect(durationMs).toBeGreaterThanOrEqual(60);
  const [{ totalMs, durations }] = app.stats().calls;
  expect(totalMs).toBe(durationMs);
  for (const { maxMs, count } of durations) expect(count).toBe(Number(durationMs <= maxMs));
});

test("a gateway reports a relayed call on both sides", async () => {
  const { app, address } = await startPair({ WORK: throwError, NOTE: () => {} }).then((pair) => {
    pair.server.on("fault", () => {});
    return pair;
  });
  const gateway = await startNode({ listen: [ICS_LOOPBACK] });
  gateway.forward(PROBE_V1, address);
  const getCalls = collectCalls(gateway);
  const probe = app.client(PROBE_V1, gateway.addresses[0]);
  await probe.NOTE(1);
  await probe.ADD(1, 2);
  await expectRpcError(probe.WORK(1));
  expect(formatCalls(await getCalls()).sort()).toEqual(
    ["client", "server"].flatMap((side) =>
      ["ADD OK", "NOTE OK", "WORK SYSTEM_ERR"].map((text) => `${side} PROBE_V1.${text}`),
    ),
  );
});

test("a listener that is added after removeAllListeners receives events", async () => {
  const { app, probe } = await startPair({});
  const event = waitForEvent(app.removeAllListeners(), "call");
  await probe.ADD(1, 2);
  expect(await event).toMatchObject({ procedure: "ADD", code: undefined });
});

test("a call to a node with no address names that node", async () => {
  const app = await startNode();
  const event = waitForEvent(app, "call");
  await expectRpcError(app.client(PROBE_V1, 9).ADD(1, 2));
  expect(await event).toMatchObject({ side: "client", code: "NODE_DOWN", peer: { id: 9 } });
});

test("unavailable procedures share one row, and at most 256 undeclared ones have their own", async () => {
  const createService = (count: number, offset: number) => ({
    ...SIDE_V2,
    procedures: Object.fromEntries(
      createRange(count).map((index) => [
        `P${index}`,
        { ...SIDE_V2.procedures.WORK, number: offset + index },
      ]),
    ),
  });
  const { server, app, address } = await startPair({});
  const service = createService(300, 1);
  server.serve(service, Object.fromEntries(Object.keys(service.procedures).map((name) => [name, () => 0])));
  const gateway = await startNode({ listen: [ICS_LOOPBACK] });
  gateway.forward(address);
  const callAll = (target: typeof service) =>
    Promise.allSettled(Object.values(app.client(target, gateway.addresses[0])).map((stub) => stub(1)));
  const getRows = () => gateway.stats().calls.filter(({ side }) => side === "server");
  await callAll(createService(300, 1000));
  expect(getRows()).toMatchObject([{ service: "other", errors: [{ code: "PROC_UNAVAIL", count: 300 }] }]);
  await callAll(service);
  expect(getRows()).toHaveLength(257);
  expect(getRows().find((row) => row.service === "other")?.rpcs).toBe(300 + 44);
});

test("a peer is connecting, then up, and down after its node closes", async () => {
  const { server, app, address, probe } = await startPair({});
  const call = probe.ADD(1, 2);
  expect(app.stats().peers).toEqual([{ id: null, address, state: "connecting", callsPending: 1 }]);
  await call;
  expect(app.stats().peers).toMatchObject([{ state: "up", callsPending: 0 }]);
  await Promise.all([waitForEvent(app, "down"), server.close()]);
  expect(app.stats().peers).toMatchObject([{ state: "down" }]);
});

test("peers lists at most 256 addresses, and every node number", async () => {
  const app = await startNode();
  await Promise.allSettled(
    createRange(300).map((index) => app.client(PROBE_V1, `memory://absent-${index}`).ADD(1, 2)),
  );
  app.ics.setNodeAddress(7, "memory://absent");
  const { peers } = app.stats();
  expect(peers).toHaveLength(257);
  expect(peers.at(-1)).toMatchObject({ id: 7, state: "idle" });
});

test("a client that lists no callbacks reports the callback that it rejects", async () => {
  const WORK = async (_n, { connection }) => {
    await expectRpcError(server.client(PROBE_V1, connection).ADD(1, 2));
    return 0;
  };
  const { server, app, address, probe } = await startPair({ WORK }, { listen: ["tcp://127.0.0.1:0"] });
  app.serve(PROBE_V1, { ADD: (a, b) => a + b });
  const getEvents = collectCalls(app);
  await probe.WORK(1);
  const events = await getEvents();
  expect(formatCalls(events)).toEqual(["server PROBE_V1.ADD PROG_UNAVAIL", "client PROBE_V1.WORK OK"]);
  expect(events[0].peer).toEqual({ address });
});

test("calls whose handlers outlast close() are reported once, when it stops waiting", async () => {
  const gate = Promise.withResolvers<number>();
  const handlers = { WORK: () => gate.promise, NOTE: () => gate.promise };
  const { server, app, probe } = await startPair(handlers, { limits: { drainMs: 20 } });
  app.on("lost", () => {});
  const getEvents = collectCalls(server);
  const failure = expectRpcError(probe.WORK(1));
  await probe.NOTE(1);
  await probe.ADD(1, 2);
  const expected = [
    "server PROBE_V1.ADD OK",
    "server PROBE_V1.WORK NODE_DOWN",
    "server PROBE_V1.NOTE CLOSED",
  ];
  expect(formatCalls(await getEvents())).toEqual(expected);
  gate.resolve(1);
  await failure;
  expect(formatCalls(await getEvents())).toEqual(expected);
});
