import { expect, test } from "vitest";
import { formatPrometheus } from "../../../inspection/prometheus.ts";
import { createRange, startNode, startPair, waitUntil } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import {
  ADD,
  createCall,
  createSuccessReply,
  createUdpPeer,
  ECHO,
  NOTE,
  UDP,
  WORK,
} from "../testing/wire.ts";
import { decryptXid, encryptXid } from "./xid.ts";

test("xids do not repeat, and the difference between two does not predict the next", () => {
  const xids = createRange(100_000).map((index) => (2 ** 31 - 50_000 + index) | 0);
  const encrypted = xids.map(encryptXid);
  expect(encrypted.map(decryptXid)).toEqual(xids);
  expect(new Set(encrypted.slice(1).map((xid, index) => (xid - encrypted[index]) | 0)).size).toBeGreaterThan(
    99_900,
  );
});

test("a client's xids are not consecutive, and it ignores a reply from another port", async () => {
  const peer = await createUdpPeer();
  const probe = (await startNode()).client(PROBE_V1, peer.address);
  const sums = Promise.all([probe.ADD(1, 1), probe.ADD(2, 2)]);
  const [[first], [second]] = [await peer.readWords(), await peer.readWords()];
  expect(second).not.toBe(first + 1);
  (await createUdpPeer(peer.getRemoteAddress())).send(createSuccessReply(first, 666));
  await peer.readWords();
  peer.send(createSuccessReply(first, 2), createSuccessReply(second, 4));
  expect(await sums).toEqual([2, 4]);
});

test("a resend whose reply was evicted gets SYSTEM_ERR, and another client's gets its reply", async () => {
  let runCount = 0;
  const block = new Uint8Array(64_000);
  const { address } = await startPair({ WORK: () => ++runCount, ECHO: () => block }, UDP);
  const [light, heavy] = [await createUdpPeer(address), await createUdpPeer(address)];
  const sendCall = (peer, words) => {
    peer.send(words);
    return peer.readWords();
  };
  for (const peer of [light, heavy]) await sendCall(peer, createCall(0, WORK, [0]));
  for (const index of createRange(1100)) await sendCall(heavy, createCall(1 + index, ECHO, [0]));
  expect(await sendCall(light, createCall(0, WORK, [0]))).toEqual(createSuccessReply(0, 1));
  expect(await sendCall(heavy, createCall(0, WORK, [0]))).toEqual([0, 1, 0, 0, 0, 5]);
  expect(runCount).toBe(2);
});

async function startServer(limits = {}) {
  const server = await startNode({ ...UDP, limits });
  const faults: string[] = [];
  server.on("fault", ({ error }) => faults.push(String(error)));
  const getDiscardCount = () => server.stats().usage.discardedMessages;
  return { server, faults, getDiscardCount, peer: await createUdpPeer(server.addresses[0]) };
}

test("a throttled listener counts the messages that it discards, reports them in batches, and answers resends", async () => {
  const { server, faults, getDiscardCount, peer } = await startServer();
  server.serve(PROBE_V1, { ADD: (a, b) => a + b, NOTE() {} });
  peer.send(createCall(100, NOTE, [0]), createCall(101, ADD, [1, 2]));
  await peer.readWords();
  server.ics.server.setChannelStopped(server.stats().channels[0].channel, true);
  peer.send(...createRange(50).map((xid) => createCall(xid, NOTE, [0])));
  peer.send(createCall(100, NOTE, [0]), createCall(102, ADD, [0, 0]), createCall(101, ADD, [1, 2]));
  expect(await peer.readWords()).toEqual(createSuccessReply(101, 3));
  expect(getDiscardCount()).toBe(50);
  expect(formatPrometheus(server.stats())).toContain("ics_discarded_messages_total 50");
  await waitUntil(() => faults.length === 2);
  expect(faults).toEqual(
    [1, 49].map((count) => `${count} one-way message(s) were discarded: the listener is throttled`),
  );
});

test("a starting node counts the messages beyond maxQueuedCalls, once its services are registered", async () => {
  const { server, faults, getDiscardCount, peer } = await startServer({ maxQueuedCalls: 4 });
  const finishStartup = server.ics.pauseIncomingCalls();
  peer.send(...createRange(10).map((xid) => createCall(xid, NOTE, [0])), createCall(10, ADD, [0, 0]));
  // The node and the peer share an event loop, so this round trip follows the datagrams above.
  await (await startPair({}, UDP)).probe.ADD(0, 0);
  let runCount = 0;
  server.serve(PROBE_V1, { NOTE: () => void runCount++ });
  finishStartup();
  await waitUntil(() => runCount === 4 && faults.length > 0);
  expect(getDiscardCount()).toBe(6);
  expect(faults[0]).toMatch(/^6 one-way .* starting \(limits.maxQueuedCalls = 4\)/);
});

test("a closing node counts the queued messages that never ran", async () => {
  const { server, faults, getDiscardCount, peer } = await startServer({ maxDaemons: 1, drainMs: 50 });
  server.serve(PROBE_V1, { NOTE: () => new Promise(() => {}) });
  peer.send(...createRange(5).map((xid) => createCall(xid, NOTE, [0])));
  await waitUntil(() => server.stats().server.messagesReceived === 5);
  await server.close();
  expect(getDiscardCount()).toBe(4);
  expect(faults.join()).toMatch(/4 one-way message\(s\) never ran/);
});
