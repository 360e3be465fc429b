import { expect, test } from "vitest";
import { createRange, expectRpcError, startPair } from "../../../testing/nodes.ts";
import {
  connectTcpClient,
  createCall,
  ECHO,
  encodeWords,
  LAST_FRAGMENT,
  startTcpServer,
  TCP,
} from "../testing/wire.ts";

const MiB = 2 ** 20;
const getAllocatedBytes = () => process.memoryUsage().arrayBuffers;

test("memory use is proportional to the bytes received, not the declared record length", async () => {
  const { address, probe } = await startPair({}, TCP);
  const before = getAllocatedBytes();
  for (const _ of createRange(50))
    (await connectTcpClient(address)).socket.write(
      encodeWords([LAST_FRAGMENT + 60 * MiB, ...createRange(100)]),
    );
  await probe.ADD(0, 0);
  expect(getAllocatedBytes() - before).toBeLessThan(8 * MiB);
});

test("a client that reads no replies is not served until it does, and does not block other clients", async () => {
  let servedCount = 0;
  const blob = new Uint8Array(MiB / 4);
  const returnBlob = () => {
    servedCount++;
    return blob;
  };
  const { address, probe } = await startPair({ ECHO: returnBlob }, TCP);
  const peer = await connectTcpClient(address);
  peer.send(...createRange(400).map((xid) => createCall(xid, ECHO, [0])));
  for (const n of createRange(200)) expect(await probe.ADD(n, 0)).toBe(n);
  expect(servedCount).toBeLessThan(200);
  for (const xid of createRange(400)) expect((await peer.readRecord()).readUInt32BE()).toBe(xid);
});

test("calls to a peer that never reads leave the queue as they time out", async () => {
  const { app, probe, accept } = await startTcpServer();
  await probe.NOTE.message(0);
  await accept();
  app.on("lost", () => {});
  const blob = new Uint8Array(64 * 1024);
  const before = getAllocatedBytes();
  const errors = [];
  for (const _ of createRange(20))
    errors.push(
      ...(await Promise.all(createRange(500).map(() => expectRpcError(probe.ECHO(blob, { timeoutMs: 10 }))))),
    );
  expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(["TIMEOUT"]));
  expect(errors.filter(({ mayHaveRun }) => mayHaveRun).length).toBeLessThan(1000);
  expect(app.ics.client.remotes.all.map(({ pendingCallCount: calls }) => calls)).toEqual([0]);
  expect(getAllocatedBytes() - before).toBeLessThan(128 * MiB);
});
