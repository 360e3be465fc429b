import { expect, test } from "vitest";
import { createRange, startNode, startPair, waitUntil } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { startChild } from "../../../testing/processes.ts";
import { startRole } from "../testing/processes.ts";
import {
  connectTcpClient,
  createCall,
  createSuccessReply,
  createUdpPeer,
  encodeRecord,
  TCP,
  WORK,
} from "../testing/wire.ts";

test("a client that half-closes receives every reply, of running and of queued calls", async () => {
  const echoAsync = (n: number) => new Promise<number>((resolve) => setImmediate(resolve, n));
  const { address } = await startPair({ WORK: echoAsync }, { ...TCP, limits: { maxDaemons: 1 } });
  const peer = await connectTcpClient(address);
  peer.socket.end(Buffer.concat(createRange(100).map((n) => encodeRecord(createCall(n, WORK, [n])))));
  for (const n of createRange(100)) expect(await peer.readWords()).toEqual(createSuccessReply(n, n));
  peer.socket.resume();
  await peer.closed;
});

test("TCP messages are delivered when the sender exits without close()", async () => {
  const seen: number[] = [];
  const { address } = await startPair({ NOTE: (n) => seen.push(n) }, TCP);
  expect(await startChild("messenger", address).exitCode).toBe(0);
  await waitUntil(() => seen.length === 20_000);
  expect(seen).toEqual(createRange(20_000));
});

test("UDP messages are delivered when the sender exits without close()", async () => {
  const peer = await createUdpPeer();
  expect(await startRole("fewMessages", peer.address).exitCode).toBe(0);
  for (const n of createRange(50)) expect((await peer.readWords()).at(-1)).toBe(n);
});

test("close() during a handler still sends its reply, and the process exits despite an idle client", async () => {
  const server = startChild("server", TCP.listen[0]);
  const address = await server.readJsonLine();
  (await connectTcpClient(address)).socket.allowHalfOpen = true;
  expect(await (await startNode()).client(PROBE_V1, address).COMMIT(6)).toBe(6);
  expect(await server.exitCode).toBe(0);
});
