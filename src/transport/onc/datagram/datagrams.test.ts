import { expect, test, vi } from "vitest";
import { createRange, expectRpcError, startNode, startPair, waitForEvent } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { ADD, createCall, createSuccessReply, createUdpPeer, UDP, WORK } from "../testing/wire.ts";

test("a call is resent unchanged, with exponential backoff, until a reply arrives", async () => {
  const peer = await createUdpPeer();
  const sum = (await startNode()).client(PROBE_V1, peer.address).ADD(2, 3);
  const started = performance.now();
  const first = await peer.readWords();
  // Neither a truncated reply nor an echo of the call completes the call.
  peer.send([first[0], 1], first);
  for (const earliestMs of [450, 1200]) {
    expect(await peer.readWords()).toEqual(first);
    expect(performance.now() - started).toBeGreaterThan(earliestMs);
  }
  peer.send(createSuccessReply(first[0], 5));
  expect(await sum).toBe(5);
});

test("a duplicate call runs once, whether it is still running or finished", async () => {
  const result = Promise.withResolvers<number>();
  const work = vi.fn(() => result.promise);
  const peer = await createUdpPeer((await startPair({ WORK: work }, UDP)).address);
  peer.send(createCall(1, WORK, [0]), createCall(1, WORK, [0]), createCall(2, 0));
  expect(await peer.readWords()).toEqual(createSuccessReply(2));
  result.resolve(9);
  expect(await peer.readWords()).toEqual(createSuccessReply(1, 9));
  peer.send(createCall(1, WORK, [0]));
  expect(await peer.readWords()).toEqual(createSuccessReply(1, 9));
  expect(work).toHaveBeenCalledOnce();
});

test("the same xid from another port, or with other arguments, is not a duplicate", async () => {
  let runCount = 0;
  const { address } = await startPair({ WORK: () => ++runCount }, UDP);
  const [one, other] = [await createUdpPeer(address), await createUdpPeer(address)];
  for (const [peer, argument, run] of [
    [one, 0, 1],
    [other, 0, 2],
    [one, 1, 3],
  ] as const) {
    peer.send(createCall(1, WORK, [argument]));
    expect(await peer.readWords()).toEqual(createSuccessReply(1, run));
  }
});

test("new clients start at different xids", async () => {
  const peer = await createUdpPeer();
  for (const _ of createRange(2)) await (await startNode()).client(PROBE_V1, peer.address).NOTE.message(0);
  expect((await peer.readWords())[0]).not.toBe((await peer.readWords())[0]);
});

test("a closed port fails a call before its timeout, and messages to it are reported lost", async () => {
  const { server, app, probe } = await startPair({}, UDP);
  await server.close();
  expect((await expectRpcError(probe.ADD(1, 1))).message).toMatch(/ECONNREFUSED.*NODE_DOWN/);
  const lost = waitForEvent(app, "lost");
  await probe.NOTE.message(1);
  expect((await lost).messages).toBe(1);
});

test("a malformed datagram is dropped, and one over the size limit is rejected", async () => {
  const { address } = await startPair({}, { ...UDP, limits: { maxMessageBytes: 100 } });
  const peer = await createUdpPeer(address);
  peer.send(
    [],
    [1, 0, 2],
    createSuccessReply(1),
    createCall(2, ADD, createRange(26)),
    createCall(3, ADD, createRange(25)),
  );
  expect([await peer.readWords(), await peer.readWords()]).toEqual([
    [2, 1, 0, 0, 0, 5],
    createSuccessReply(3, 1),
  ]);
});

test("a call or a result that exceeds the datagram size is rejected", async () => {
  const { server, probe } = await startPair({ ECHO: () => new Uint8Array(65_500) }, UDP);
  const fault = waitForEvent(server, "fault");
  expect((await expectRpcError(probe.ECHO(new Uint8Array(65_461)))).code).toBe("TOO_LARGE");
  expect((await expectRpcError(probe.ECHO(new Uint8Array(65_460)))).code).toBe("SYSTEM_ERR");
  expect(String((await fault).error)).toMatch(/the limit of 65483 bytes/);
});
