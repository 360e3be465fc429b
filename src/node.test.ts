import { expect, test } from "vitest";
import { createTempFile } from "./cli/testing/icsctl.ts";
import { ics_geticsinfo, ics_nodedown, ics_nodeup, ics_seticsinfo } from "./ics/index.ts";
import { createNode, XdrError } from "./index.ts";
import {
  createMemoryAddress,
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  startPair,
  waitForEvent,
  waitUntil,
} from "./testing/nodes.ts";
import { PROBE_V1 } from "./testing/probe.gen.ts";

function writeClustertab(addresses: string[]) {
  return createTempFile(
    "clustertab",
    addresses.map((address, index) => `${index + 1} ${address}\n`).join(""),
  );
}

async function startMember(id: number, clustertab: string) {
  const node = await startNode({ id, clustertab });
  node.serve(PROBE_V1, { WORK: (n) => n * id, READ: (_n, { peer }) => peer.id ?? -1, NOTE: () => {} });
  return node;
}

test("the nodes of a clustertab call each other by node number, in both directions", async () => {
  const placeholders = await Promise.all([
    startNode({ listen: [ICS_LOOPBACK] }),
    startNode({ listen: [ICS_LOOPBACK] }),
  ]);
  await Promise.all(placeholders.map((placeholder) => placeholder.close()));
  const addresses = placeholders.flatMap((placeholder) => placeholder.addresses);
  const clustertab = writeClustertab(addresses);
  const firstNode = await startMember(1, clustertab);
  const up = waitForEvent(firstNode, "up");
  const secondNode = await startMember(2, clustertab);
  expect((await up).peer).toMatchObject({ id: 2, address: addresses[1] });
  expect([firstNode.addresses, firstNode.members]).toEqual([[addresses[0]], [1, 2]]);
  expect([await firstNode.client(PROBE_V1, 2).READ(0), await secondNode.client(PROBE_V1, 1).READ(0)]).toEqual(
    [1, 2],
  );
  const nonMember = await startNode({ clustertab });
  expect([nonMember.addresses, await nonMember.client(PROBE_V1, 2).WORK(21)]).toEqual([[], 42]);
  expect((await expectRpcError(firstNode.client(PROBE_V1, 3).WORK(1))).code).toBe("NODE_DOWN");
});

test("a node that its clustertab does not list is rejected", async () => {
  const clustertab = writeClustertab([createMemoryAddress()]);
  await expect(createNode({ id: 2, clustertab })).rejects.toThrow(
    `${clustertab}: the clustertab does not list node 2`,
  );
});

test("a node calls its own number, with no address, and nested calls rise in priority", async () => {
  const node = await startNode({ id: 9 });
  const self = node.client(PROBE_V1, 9);
  node.serve(PROBE_V1, {
    BOUNCE: async (depth, { priority }) => [priority, ...(depth > 0 ? await self.BOUNCE(depth - 1) : [])],
  });
  expect(await self.BOUNCE(5)).toEqual([0, 1, 2, 3, 4, 4]);
  expect([node.addresses, ics_geticsinfo(node.ics, 9)?.state]).toEqual([[], "up"]);
});

test("a call that arrives during startup reaches the services that are added immediately after createNode", async () => {
  const address = createMemoryAddress();
  const probe = (await startNode()).client(PROBE_V1, address);
  const starting = startNode({ listen: [address, ...createRange(40).map(() => "ics://localhost:0")] });
  await new Promise(setImmediate);
  const sum = probe.ADD(1, 2);
  (await starting).serve(PROBE_V1, { ADD: (a, b) => a + b });
  expect(await sum).toBe(3);
});

test("a broadcast returns each target's result or error, in each call style", async () => {
  const clustertab = writeClustertab(createRange(3).map(createMemoryAddress));
  const [firstNode] = await Promise.all([startMember(1, clustertab), startMember(2, clustertab)]);
  const all = firstNode.broadcast(PROBE_V1);
  const expected = [
    { target: 1, ok: true, result: 7 },
    { target: 2, ok: true, result: 14 },
    { target: 3, ok: false, error: expect.objectContaining({ code: "NODE_DOWN", mayHaveRun: false }) },
  ];
  expect(await all.WORK(7)).toEqual(expected);
  expect(await all.WORK.send(7).wait()).toEqual(expected);
  expect((await all.NOTE.message(7)).map(({ ok }) => ok)).toEqual([true, true, false]);
  expect(await firstNode.broadcast(PROBE_V1, [2, firstNode.addresses[0]]).WORK(1)).toMatchObject([
    { result: 2 },
    { result: 1 },
  ]);
  await expect(all.WORK(0.5)).rejects.toThrow(XdrError);
  ics_nodedown(firstNode.ics, 3);
  expect(await all.WORK(7)).toEqual(expected.slice(0, 2));
});

test("the statistics count each side, channel and procedure, and show a throttled queue", async () => {
  const { server, app, probe } = await startPair({ NOTE: () => {} });
  await Promise.all([
    probe.ADD(1, 1),
    probe.NOTE.message(1),
    probe.ADD(1, 1),
    probe.ADD(1, 1, { priority: 2 }),
  ]);
  const counts = { service: "PROBE_V1", rpcsReceived: 0, messagesReceived: 0 };
  expect(app.stats().operations).toEqual([
    { ...counts, channel: 2, procedure: "ADD", rpcsSent: 1, messagesSent: 0 },
    { ...counts, channel: 7, procedure: "ADD", rpcsSent: 2, messagesSent: 0 },
    { ...counts, channel: 7, procedure: "NOTE", rpcsSent: 0, messagesSent: 1 },
  ]);
  expect(server.stats().server).toMatchObject({ rpcsReceived: 3, messagesReceived: 1 });

  server.throttle(7);
  const throttledCalls = Promise.all(createRange(10_000).map((n) => probe.ADD(n, 0)));
  const getChannelStats = (node: typeof app) => node.stats().channels.find(({ channel }) => channel === 7);
  await waitUntil(
    () => (getChannelStats(server)?.throttledMs ?? 0) > 0 && (getChannelStats(app)?.unsentMs ?? 0) > 0,
  );
  expect(getChannelStats(server)).toMatchObject({ throttled: true, running: 0 });
  expect(getChannelStats(app)?.unsentCalls).toBeGreaterThanOrEqual(10_000 - 4096);
  expect(app.stats().client.callsPending).toBe(10_000);
  expect(app.stats().client.handlesPresent).toBeGreaterThanOrEqual(10_000);
  server.resume(7);
  expect(await throttledCalls).toEqual(createRange(10_000));
  expect(app.stats().client.handlesPresent).toBeLessThanOrEqual(1024);
  expect(getChannelStats(server)).toMatchObject({ throttled: false, queuedCalls: 0, queuedBytes: 0 });
});

test("a call reaches a node that started after the previous connection attempt began", async () => {
  const node = await startNode();
  const address = createMemoryAddress();
  ics_seticsinfo(node.ics, 2, address);
  ics_nodeup(node.ics, 2);
  (await startNode({ id: 2, listen: [address] })).serve(PROBE_V1, { ADD: (a, b) => a + b });
  expect(await node.client(PROBE_V1, 2).ADD(1, 2)).toBe(3);
});
