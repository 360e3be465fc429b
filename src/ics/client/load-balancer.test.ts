import { expect, test } from "vitest";
import { createTempFile } from "../../cli/testing/icsctl.ts";
import type { Handlers } from "../../index.ts";
import {
  createMemoryAddress,
  createRange,
  expectRpcError,
  startNode,
  waitUntil,
} from "../../testing/nodes.ts";
import { PROBE_V1, SIDE_V2, SIDE_V3 } from "../../testing/probe.gen.ts";

async function startServers(
  targetCount: number,
  createHandlers: (index: number) => Handlers<typeof PROBE_V1> = () => ({}),
) {
  const servers = await Promise.all(createRange(targetCount).map(() => startNode({ listen: ["ics://"] })));
  for (const [index, server] of servers.entries()) {
    server.serve(PROBE_V1, { WORK: () => index, ...createHandlers(index) });
  }
  const app = await startNode();
  const addresses = servers.flatMap((server) => server.addresses);
  return { servers, app, addresses, group: app.client(PROBE_V1, addresses) };
}

const waitForAllTargets = async (callTarget: () => Promise<number>, targetCount: number) => {
  for (const seen = new Set(); seen.size < targetCount;) seen.add(await callTarget());
};

test("calls are distributed evenly", async () => {
  const { group } = await startServers(3);
  await waitForAllTargets(() => group.WORK(0), 3);
  const results = await Promise.all(createRange(300).map(() => group.WORK(0)));
  expect(createRange(3).map((index) => results.filter((result) => result === index).length)).toEqual([
    100, 100, 100,
  ]);
});

test("no call fails while a target closes, and a restarted target is used again", async () => {
  const { servers, addresses, group } = await startServers(2);
  await waitForAllTargets(() => group.WORK(0), 2);
  let isClosed = false;
  const traffic = createRange(8).map(async () => {
    while (!isClosed) await group.WORK(0);
  });
  await servers[0].close();
  isClosed = true;
  await Promise.all(traffic);
  expect(await Promise.all(createRange(4).map(() => group.WORK(0)))).toEqual([1, 1, 1, 1]);
  (await startNode({ listen: [addresses[0]] })).serve(PROBE_V1, { WORK: () => 7 });
  await waitForAllTargets(() => group.WORK(0), 2);
});

test("after a lost link, only an idempotent call is resent, and to another target", async () => {
  const started: string[] = [];
  const createBlockingHandler = (name: string, index: number) => () =>
    started.push(`${name} ${index}`) > 2 ? index : new Promise<number>(() => {});
  const { app, group } = await startServers(2, (index) => ({
    COMMIT: createBlockingHandler("COMMIT", index),
    READ: createBlockingHandler("READ", index),
  }));
  await waitForAllTargets(() => group.WORK(0), 2);
  const commit = expectRpcError(group.COMMIT(0));
  await group.WORK(0);
  const read = group.READ(0);
  await waitUntil(() => started.length === 2);
  const disconnectedIndex = Number(started[0].at(-1));
  app.ics.client.remotes.all
    .find((remote) => remote.pendingCallCount === 2)
    ?.link.destroy("destroyed by the test");
  expect(await commit).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
  expect(await read).toBe(1 - disconnectedIndex);
  expect(started).toEqual([
    `COMMIT ${disconnectedIndex}`,
    `READ ${disconnectedIndex}`,
    `READ ${1 - disconnectedIndex}`,
  ]);
});

test("a target that has stalled gets few calls", async () => {
  let stalledCallCount = 0;
  const { group } = await startServers(2, (index) => ({
    COMMIT: () => (index === 0 ? new Promise<number>(() => stalledCallCount++) : 1),
  }));
  await waitForAllTargets(() => group.WORK(0), 2);
  for (const _ of createRange(50)) await Promise.race([group.COMMIT.send(0).wait(), group.WORK(0)]);
  expect(stalledCallCount).toBeLessThan(10);
});

test("the target 'members' selects the nodes that serve the program, for one-way messages too", async () => {
  const clustertab = createTempFile(
    "clustertab",
    createRange(4)
      .map((id) => `${id} ${createMemoryAddress()}\n`)
      .join(""),
  );
  const nodes = await Promise.all(createRange(3).map((id) => startNode({ id, clustertab })));
  const notes: number[] = [];
  for (const id of [1, 2]) nodes[id].serve(PROBE_V1, { NOTE: (n) => notes.push(n) });
  const members = nodes[0].client(PROBE_V1, "members");
  await Promise.all(createRange(100).map((n) => members.NOTE.message(n)));
  await waitUntil(() => notes.length === 100);
  expect(notes.sort((a, b) => a - b)).toEqual(createRange(100));
});

test("when no target is available, the call fails as not run, with a target's cause", async () => {
  const { servers, app, addresses, group } = await startServers(2);
  servers[1].serve(SIDE_V2, {});
  const mismatch = await expectRpcError(app.client(SIDE_V3, addresses).WORK(0));
  expect(mismatch).toMatchObject({ code: "PROG_MISMATCH", low: 2, high: 2, mayHaveRun: false });
  expect((await expectRpcError(app.client(PROBE_V1, "members").WORK(0))).message).toContain(
    "the group has no target",
  );
  await group.WORK(0);
  await Promise.all(servers.map((server) => server.close()));
  expect(await expectRpcError(group.WORK(0))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
  expect(() => app.client(PROBE_V1, [])).toThrow("a group requires at least one target");
});

test("a gateway sends a client's batched calls and the final RPC to one target", async () => {
  const notes: number[][] = [[], []];
  const { app, addresses } = await startServers(2, (index) => ({
    NOTE: (n) => notes[index].push(n),
    READ: () => notes[index].splice(0).length,
  }));
  const gateway = await startNode({ listen: ["tcp://"] });
  gateway.forward(PROBE_V1, addresses);
  const legacy = app.client(PROBE_V1, gateway.addresses[0]);
  await waitForAllTargets(() => legacy.WORK(0), 2);
  for (const _ of createRange(4)) {
    for (const n of createRange(100)) await legacy.NOTE.message(n);
    expect(await legacy.READ(0)).toBe(100);
  }
});

test("gateways that are members do not relay to one another", async () => {
  const clustertab = createTempFile(
    "clustertab",
    createRange(3)
      .map((id) => `${id} memory://gateways-${id}\n`)
      .join(""),
  );
  const startMember = (id: number) =>
    startNode({ id, clustertab, listen: [`memory://gateways-${id}`, "tcp://"] });
  const [server, ...gateways] = await Promise.all(createRange(3).map(startMember));
  server.serve(PROBE_V1, { WORK: (_n, { peer }) => peer.id ?? -1 });
  for (const gateway of gateways) gateway.forward("members");
  const legacy = server.client(PROBE_V1, gateways[0].addresses[1]);
  expect(await Promise.all(createRange(6).map(() => legacy.WORK(0)))).toEqual(createRange(6).map(() => 1));
});
