import { expect, test } from "vitest";
import {
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  startPair,
  waitForAbort,
  waitForEvent,
} from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { ics_geticsinfo, ics_nodedown, ics_nodeup, ics_seticsinfo } from "./index.ts";

test("a booting node receives priority calls, and other calls wait for ics_nodeup", async () => {
  const { app, address } = await startPair({}, { id: 2 }, { id: 1 });
  const probe = app.client(PROBE_V1, 2);
  expect(await expectRpcError(probe.ADD(1, 1))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
  ics_seticsinfo(app.ics, 2, address);
  const waiting = probe.ADD(2, 3);
  expect(await probe.ADD(1, 1, { priority: 1 })).toBe(2);
  expect((await expectRpcError(probe.ADD(1, 1, { timeoutMs: 50 }))).message).toMatch(/ics_nodeup/);
  expect(ics_geticsinfo(app.ics, 2)).toEqual({ address, state: "booting", connected: true });
  ics_nodeup(app.ics, 2);
  expect(await waiting).toBe(5);
});

async function startConnectedNodes(handlers = {}) {
  const nodes = await Promise.all(createRange(2).map((id) => startNode({ id, listen: [ICS_LOOPBACK] })));
  const clients = nodes.map((node, id) => {
    node.serve(PROBE_V1, { READ: () => id, ...handlers });
    ics_seticsinfo(node.ics, 1 - id, nodes[1 - id].addresses[0]);
    ics_nodeup(node.ics, 1 - id);
    return node.client(PROBE_V1, 1 - id);
  });
  return { nodes, clients };
}

test("two nodes may dial each other at once, and each may call itself", async () => {
  const { nodes, clients } = await startConnectedNodes();
  const all = [...clients, nodes[0].client(PROBE_V1, 0)];
  expect(await Promise.all(all.map((client) => client.READ(0)))).toEqual([1, 0, 0]);
});

test("ics_nodedown fails the calls to a node and aborts the handlers that serve it", async () => {
  const started = createRange(2).map(() => Promise.withResolvers<AbortSignal>());
  const { nodes, clients } = await startConnectedNodes({
    WORK: (n: number, { signal }: { signal: AbortSignal }) => {
      started[n].resolve(signal);
      return waitForAbort(signal).then(() => 0);
    },
  });
  const calls = Promise.all(clients.map((client, n) => expectRpcError(client.WORK(n))));
  const signals = await Promise.all(started.map(({ promise }) => promise));
  const down = waitForEvent(nodes[0], "down");
  ics_nodedown(nodes[0].ics, 1);
  for (const error of [...(await calls), ...(await Promise.all(signals.map(waitForAbort)))]) {
    expect(error).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
  }
  expect((await down).peer.id).toBe(1);
  expect(await expectRpcError(clients[0].READ(0))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
  ics_nodeup(nodes[0].ics, 1);
  expect(await clients[0].READ(0)).toBe(1);
});

test("a watched node that restarts is reported with a new incarnation, and no reply from the previous one is delivered", async () => {
  const [started, gate] = [Promise.withResolvers(), Promise.withResolvers<number>()];
  const WORK = () => {
    started.resolve();
    return gate.promise;
  };
  const { server, app, address } = await startPair({ WORK }, { id: 2, limits: { drainMs: 1 } }, { id: 1 });
  const firstUp = waitForEvent(app, "up");
  ics_seticsinfo(app.ics, 2, address);
  ics_nodeup(app.ics, 2);
  const probe = app.client(PROBE_V1, 2);
  const staleCall = expectRpcError(probe.WORK(0));
  await started.promise;
  const secondUp = waitForEvent(app, "up");
  await server.close();
  expect((await staleCall).code).toBe("NODE_DOWN");
  (await startNode({ id: 2, listen: [address] })).serve(PROBE_V1, { WORK: () => gate.promise.then(() => 2) });
  expect((await secondUp).peer).not.toEqual((await firstUp).peer);
  const newCall = probe.WORK(0);
  gate.resolve(1);
  expect(await newCall).toBe(2);
});

test("a call fails if the node at the address has a different node number", async () => {
  const { app, address } = await startPair({}, { id: 3 });
  ics_seticsinfo(app.ics, 2, address);
  ics_nodeup(app.ics, 2);
  expect((await expectRpcError(app.client(PROBE_V1, 2).ADD(1, 1))).message).toMatch(/is node 3/);
});
