import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  createMemoryAddress,
  createRange,
  ICS_LOOPBACK,
  startNode,
  waitForEvent,
  waitUntil,
} from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { ics_nodeup, ics_seticsinfo, icscli_handle_get, icscli_send, icscli_wait } from "../index.ts";

async function startServers(createAddress, addressCount, handlers = {}) {
  const server = await startNode({ listen: createRange(addressCount).map(createAddress) });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b, ...handlers });
  const app = await startNode({ limits: { maxIdleLinks: 2 }, reservedPort: false });
  const [downEvents, lostEvents] = [[], []];
  app.on("down", (event) => downEvents.push(event));
  app.on("lost", (event) => lostEvents.push(event));
  const clients = server.addresses.map((address) => app.client(PROBE_V1, address));
  return { server, app, clients, downs: downEvents, losses: lostEvents };
}

describe.each([
  ["ics", () => ICS_LOOPBACK],
  ["memory", createMemoryAddress],
  ["tcp", () => "tcp://127.0.0.1:0"],
  ["udp", () => "udp://127.0.0.1:0"],
  ["unix", () => `unix://${join(tmpdir(), `${randomUUID()}.sock`)}`],
])("over %s", (scheme, createAddress) => {
  test("the least recently used idle link is closed, and reopened by its next call", async () => {
    const { server, app, clients, downs: downEvents } = await startServers(createAddress, 3);
    for (const index of [0, 1, 0, 2]) await clients[index].ADD(1, 1);
    await waitUntil(() => downEvents.length > 0);
    expect(downEvents.map(({ peer }) => peer.address)).toEqual([server.addresses[1]]);
    expect(downEvents[0].reason).toContain("limits.maxIdleLinks = 2");
    expect(app.ics.client.remotes.idleLinkCount).toBe(2);
    expect(await clients[1].ADD(2, 3)).toBe(5);
  });

  test("links are closed after a concurrent burst, and none while its call runs", async () => {
    const finish = Promise.withResolvers();
    const {
      app,
      clients,
      downs: downEvents,
    } = await startServers(createAddress, 8, { WORK: () => finish.promise });
    const slowCall = clients[0].WORK(0);
    await Promise.all(clients.slice(1).map((client) => client.ADD(1, 1)));
    await waitUntil(() => downEvents.length === 5);
    finish.resolve(7);
    expect(await slowCall).toBe(7);
    await waitUntil(() => downEvents.length === 6);
    expect(app.ics.client.remotes.idleLinkCount).toBe(2);
  });

  test("no message is lost or reordered", async () => {
    const received = [];
    const {
      app,
      clients,
      downs: downEvents,
      losses: lostEvents,
    } = await startServers(createAddress, 6, {
      NOTE: (n) => void received.push(n),
    });
    for (const n of createRange(60)) {
      await clients[n % 6].NOTE.message(n);
      app.ics.client.remotes.all[(n + 5) % 6]?.link.closeIdle("closed by the test");
    }
    await waitUntil(() => received.length === 60 && app.ics.client.remotes.idleLinkCount <= 2);
    expect(Object.groupBy(received, (n) => n % 6)).toEqual(Object.groupBy(createRange(60), (n) => n % 6));
    expect(downEvents.length).toBeGreaterThanOrEqual(4);
    expect(lostEvents).toEqual([]);
  });

  test.skipIf(scheme === "udp")("a link stays open until its messages have started", async () => {
    const { app, clients, downs: downEvents } = await startServers(createAddress, 1, { NOTE: () => {} });
    await clients[0].NOTE.message(1);
    const { link } = app.ics.client.remotes.all[0];
    link.closeIdle("closed by the test");
    expect(app.ics.client.remotes.idleLinkCount).toBe(1);
    await waitUntil(() => {
      link.closeIdle("closed by the test");
      return downEvents.length === 1;
    });
  });
});

test("links to node numbers stay open", async () => {
  const { app, clients, downs: downEvents } = await startServers(() => ICS_LOOPBACK, 3);
  const member = await startNode({ id: 2, listen: [ICS_LOOPBACK] });
  member.serve(PROBE_V1, { ADD: (a, b) => a + b });
  ics_seticsinfo(app.ics, 2, member.addresses[0]);
  ics_nodeup(app.ics, 2);
  await app.client(PROBE_V1, 2).ADD(1, 1);
  for (const client of clients) await client.ADD(1, 1);
  await waitUntil(() => downEvents.length > 0);
  expect(downEvents.map(({ peer }) => peer.id)).toEqual([undefined]);
});

test("a handle that outlives its address's entry in the remote table shares the replacement link", async () => {
  const { server, app, clients } = await startServers(() => ICS_LOOPBACK, 1);
  const { remotes } = app.ics.client;
  const handle = icscli_handle_get(app.ics, server.addresses[0], PROBE_V1, 0);
  await clients[0].ADD(1, 1);
  const down = waitForEvent(app, "down");
  remotes.all[0].link.closeIdle("closed by the test");
  await down;
  for (const index of createRange(1024)) remotes.findRemote(`memory://unused-${index}`, PROBE_V1);
  expect(remotes.all).not.toContain(handle.destination);
  icscli_send(handle);
  expect(await icscli_wait(handle)).toBe("OK");
  await clients[0].ADD(1, 1);
  expect(remotes.idleLinkCount).toBe(1);
});
